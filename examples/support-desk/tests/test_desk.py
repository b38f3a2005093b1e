"""The model is scripted. The tools, the database, memory and approvals are the real ones."""

import pytest
from b4c.testing import script
from b4run import Principal

from lib.orders import query

MANAGER = Principal("meg", roles=["manager"])


def asks_for_a_refund(order_id):
    arguments = {"order_id": order_id, "reason": "It came broken."}
    return script().user("Refund").calls_tool("refund", arguments).replies("I have an answer for you.")


def refunded():
    return [each["id"] for each in query("SELECT id FROM orders WHERE status = 'refunded'")]


def test_a_customer_sees_only_their_own_orders(agent_harness):
    model = script().user("My orders").calls_tool("list_orders", {}).replies("Here they are.")
    listed = agent_harness("/support", principal="bob").run("My orders?", model).tool_results[0].content
    assert "lamp" in listed and "teapot" not in listed


def test_the_desk_reads_an_uploaded_receipt(agent_harness):
    chat = agent_harness("/support", principal="ann")
    chat.upload_file("receipt.txt", "Order A1: one teapot, 35.00")
    parts = [{"type": "text", "text": "Here is my receipt."}, {"type": "b4_file", "name": "receipt.txt"}]
    model = script().user("one teapot, 35.00").replies("It matches your order.")
    result = chat.run({"messages": [{"role": "user", "content": parts}]}, model)
    assert result.final_message == "It matches your order."


@pytest.mark.parametrize(("answer", "paid_back"), [("once", ["A1"]), ("deny", [])])
def test_a_manager_decides_on_a_refund(agent_harness, answer, paid_back):
    chat = agent_harness("/support", principal="ann")
    assert chat.run("Refund A1", asks_for_a_refund("A1")).interrupts
    assert refunded() == []

    chat.resume(answer, principal=MANAGER)
    assert refunded() == paid_back


@pytest.mark.parametrize("order_id", ["A1", "B1"], ids=["refunded already", "another customer's"])
def test_an_approved_refund_must_still_be_due(agent_harness, order_id):
    query("UPDATE orders SET status = 'refunded' WHERE id = 'A1'")
    chat = agent_harness("/support", principal="ann")
    chat.run("Refund it", asks_for_a_refund(order_id))

    (result,) = chat.resume("once", principal=MANAGER).tool_results
    assert result.is_error and "no paid order" in result.content
    assert refunded() == ["A1"]


def test_a_preference_is_remembered_for_its_customer_alone(agent_harness):
    note = {"data": {"topic": "delivery", "value": "back door"}, "content": "Deliver to the back door."}
    model = script().user("Use the back door").calls_tool("remember", note).replies("Noted.")
    agent_harness("/support", principal="ann").run("Use the back door", model)

    hello = script().user("Hello").replies("Hello!")
    assert "back door" in agent_harness("/support", principal="ann").run("Hello", hello).system_prompt
    assert "back door" not in agent_harness("/support", principal="bob").run("Hello", hello).system_prompt


def test_over_http_a_customer_signs_in_and_cannot_approve(protocol_client):
    body = {"route": "/support#agent", "input": {"messages": [{"role": "user", "content": "Refund A1"}]}}
    assert protocol_client.post("/threads/t1/runs/wait", json=body).status_code == 401

    protocol_client.add_fixtures(asks_for_a_refund("A1"))
    ann, manager = protocol_client.acting_as("ann"), protocol_client.acting_as(MANAGER)
    ann.post("/threads/t1/runs/wait", json=body).raise_for_status()
    (waiting,) = manager.get("/b4/approvals").json()["approvals"]
    assert ann.post(f"/b4/approvals/{waiting['interruptId']}", json={"payload": "once"}).status_code == 403


def test_over_mcp_a_refund_waits_for_a_manager(protocol_client):
    protocol_client.add_fixtures(asks_for_a_refund("A1"))
    params = {"name": "support", "arguments": {"message": "Refund A1"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    assert "waits for an approver (manager)" in protocol_client.acting_as("ann").post("/mcp", json=body).text
    assert refunded() == []
