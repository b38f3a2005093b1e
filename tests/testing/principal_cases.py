"""Tests as an app's author writes them. `test_principals.py` runs them inside an app with `auth`."""

import pytest

from b4c.testing import script
from b4run import Principal, ThreadAccess, deny, permit

MIA = Principal("mia", ["manager"])
BODY = {"route": "/desk#agent", "input": {"messages": [{"role": "user", "content": "Refund"}]}}


def refunding():
    return script().user("Refund").calls_tool("refund", {"cents": 500}).replies("Done.")


def test_only_a_manager_answers_and_the_run_stays_the_requesters(agent_harness):
    chat = agent_harness("/desk", refunding(), principal=Principal("ann", ["manager"]))
    assert chat.run("Refund", middleware={"shop": "north"}).interrupts[0].detail["by"] == ["manager"]
    assert chat.resume("once").exception.reason == "approver_required"
    assert chat.resume("once", principal="bob").exception.reason == "approver_required"
    assert chat.run("Well?").exception.reason == "approval_pending"
    assert chat.resume("always", principal=MIA).exception.status == 400
    assert chat.resume({"decision": "once", "input": {"cents": "x"}}, principal=MIA).exception.status == 400
    done = chat.resume({"decision": "once", "input": {"cents": 300}}, principal=MIA)
    assert done.tool_results[0].content == "300 to ann of north"
    assert [each["answered_by"] for each in chat.approvals()] == ["mia"]
    assert chat.run("Hi", principal="bob").exception.reason == "thread_access_denied"


def test_a_reason_reaches_the_model(agent_harness):
    chat = agent_harness("/desk", refunding())
    chat.run("Refund", principal="ann")
    done = chat.resume({"decision": "deny", "reason": "Too late."}, principal=MIA)
    assert "Too late." in done.tool_errors[0].content


def test_two_people_answer_one_pause(agent_harness):
    calls = [{"name": "refund", "arguments": {"cents": 5}}, {"name": "note", "arguments": {}}]
    fixtures = [
        {"match": {"hasToolResult": False}, "response": {"toolCalls": calls}},
        {"match": {"hasToolResult": True}, "response": {"content": "Done."}},
    ]
    chat = agent_harness("/desk", fixtures, principal="ann")
    ids = {each.detail["toolName"]: each.id for each in chat.run("Both").interrupts}
    assert chat.answer(ids["note"], "once", principal=MIA).exception.reason == "thread_access_denied"
    assert [each.id for each in chat.answer(ids["refund"], "once", principal=MIA).interrupts] == [ids["note"]]
    assert "No prompt with this id" in str(chat.answer("perm-mistyped", "once", principal=MIA).exception)
    done = chat.answer(ids["note"], "once")
    assert (done.final_message, len(done.tool_results), done.tool_errors) == ("Done.", 2, [])


def test_the_real_exception_is_shown(agent_harness):
    failed = agent_harness("/div").run({"n": 0}, principal="ann")
    assert isinstance(failed.exception, ZeroDivisionError) and "division by zero" in failed.error
    assert "division" not in str(failed.events[-1].data)


def test_a_principals_files_are_their_own(agent_harness, b4_app):
    assert agent_harness("/save").run({}, principal="ann").error is None
    assert (b4_app.workspace_of("ann") / "a.txt").read_text() == "ann"
    assert not any((each / "a.txt").exists() for each in (b4_app.workspace, b4_app.workspace_of("bob")))


def test_with_auth_the_middleware_names_nobody(agent_harness):
    assert agent_harness("/who").run({}, middleware={"user": "ann"}).output == {"id": None}


@pytest.mark.parametrize("name", ["protocol_client", "subprocess_app"])
def test_over_http(request, name):
    server = request.getfixturevalue(name)
    server.add_fixtures(refunding())
    ann, bob, mia = (server.acting_as(each) for each in ("ann", "bob", MIA))
    assert ann.post("/threads/t/runs/wait", json=BODY).status_code == 200
    assert bob.get("/threads/t").status_code == 404
    assert getattr(server, "client", server).get("/threads/t").status_code == 401
    [waiting] = mia.get("/b4/approvals").json()["approvals"]
    assert mia.post(f"/b4/approvals/{waiting['interruptId']}", json={"payload": "once"}).status_code == 202
    if name == "protocol_client":
        assert "500 to ann" in ann.get("/threads/t/state").text


def test_single_parts(tool_harness, thread_access_harness, b4_app):
    assert tool_harness("refund", principal="ann").invoke(cents=1) == "1 to ann of None"
    refund = b4_app.module("src/app/desk/tools/refund.py").refund
    assert tool_harness(refund, middleware={"user": "bob"}).invoke(cents=1) == "1 to bob of None"
    policy = thread_access_harness(
        ThreadAccess(fallback=lambda req: permit() if req.thread.owner == req.principal.id else deny())
    )
    thread = policy.thread(owner="ann")
    assert policy.check("read", thread, principal="ann") and not policy.check("read", thread, principal=MIA)
