"""What the teams that bring their own graphs expect."""

import pytest

from tests.http.langgraph.test_gates import status
from tests.support.server import user


def test_a_paused_graph_is_edited_and_resumed(client, thread):
    waiting = client.runs.wait(thread, "draft", input={"text": "a"})["__interrupt__"]
    assert status(client.threads.update_state, thread, {"sent": "forged"}) == 400
    client.threads.update_state(thread, {"text": "b", **user("one")})
    client.threads.update_state(thread, user("two"))
    assert status(client.threads.update_state, thread, {"text": "c"}) == 409
    state = client.threads.get_state(thread)
    assert waiting[0].pop("response_schema") is None
    assert (state["values"]["text"], state["next"], state["interrupts"]) == ("b", ["review"], waiting)
    values = client.runs.wait(thread, "draft", command={"resume": {waiting[0]["id"]: "yes"}})
    assert [each["content"] for each in values["messages"]] == ["one", "two", "yes"]
    assert (values["text"], values["messages"][:2]) == ("b", state["values"]["messages"])
    client.threads.update_state(thread, {"text": "d"})  # at the static breakpoint
    assert client.runs.wait(thread, "draft")["sent"] == "d"


@pytest.mark.parametrize(("asked", "held"), [(2, 2), (50, 5)])
def test_a_client_can_only_lower_the_recursion_limit(client, asked, held):
    with pytest.raises(Exception, match=f"limit of {held} "):
        client.runs.wait(None, "spin", input=user(), config={"recursion_limit": asked})
    assert status(client.runs.wait, None, "spin", input=user(), config={"recursion_limit": 0}) == 400


def test_another_route_follows_a_paused_factory_that_needs_context(client, thread):
    client.runs.wait(thread, "made", input=user(), context={"tone": "warm"})
    assert client.threads.get_state(thread)["next"] == ["speak"]
    assert client.runs.wait(thread, "talk", input=user())["messages"][-1]["content"] == "one two"


def test_schemas_and_drawings_are_for_those_admitted(client):
    assert client.assistants.get_schemas("draft")["input_schema"]["properties"].keys() == {"messages", "text"}
    assert {"source": "review", "target": "send"} in client.assistants.get_graph("draft", xray=True)["edges"]
    assert "sent" in client.assistants.get_schemas("draft")["state_schema"]["properties"]
    for name in ("a", "t/[tenant]"):
        assert client.assistants.get_schemas(name)["input_schema"]
        assert client.assistants.get_graph(name)["nodes"]
    for read in (client.assistants.get_schemas, client.assistants.get_graph):
        assert [status(read, name) for name in ("staff", "nobody", "made")] == [404, 404, 501]
