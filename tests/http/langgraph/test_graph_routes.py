"""What the teams that bring their own graphs expect."""

import pytest
from langgraph_sdk import get_sync_client

from tests.http.langgraph.conftest import TALK
from tests.http.langgraph.test_gates import status
from tests.support.server import Server, user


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


@pytest.mark.parametrize("route", ["talk", "a"])
def test_an_update_adds_one_checkpoint_and_starts_no_node(client, route):
    thread = client.threads.create(graph_id=route)["thread_id"]
    first, _ = (client.threads.update_state(thread, user(text)) for text in "ab")
    client.threads.update_state(thread, user("c"), checkpoint=first["checkpoint"])
    history = client.threads.get_history(thread)
    said = ["".join(message["content"] for message in each["values"]["messages"]) for each in history]
    assert (said, [each["next"] for each in history]) == (["ac", "ab", "a"], [[]] * 3)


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


def test_the_last_changed_thread_is_first_in_a_store_that_lacks_that_order(make_app):
    config = """
        from b4run import Config
        from b4run.stores.in_memory import EphemeralStore

        del EphemeralStore.search_by_change
        config = Config(store=EphemeralStore)
    """
    with (
        Server(make_app({"src/app/talk/index.py": TALK, "b4_config.py": config}).build()) as server,
        get_sync_client(url=str(server.http.base_url.join("/langgraph")), api_key=None) as client,
    ):
        for id in "abc":
            client.threads.create(thread_id=id)
        client.runs.wait("a", "talk", input=user())
        for options, ids in [
            ({}, "acb"),
            ({"offset": 1, "limit": 1}, "c"),
            ({"sort_by": "created_at"}, "cba"),
        ]:
            assert "".join(each["thread_id"] for each in client.threads.search(**options)) == ids
