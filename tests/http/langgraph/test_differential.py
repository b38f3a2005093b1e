"""One script, against LangGraph's own server and against b4c."""

import json
import textwrap

from tests.http.langgraph.conftest import TALK
from tests.support.hosts import LangGraphServer
from tests.support.server import user

# Each server's own bookkeeping, and what differs between any two runs.
OWN = {"metadata", "config", "host", "flags"}
VARYING = {"id", "run_id", "thread_id", "assistant_id", "graph_id", "checkpoint_id", "parent_checkpoint_id"}
VARYING |= {"created_at", "updated_at", "state_updated_at"}


def shape(value):
    if isinstance(value, list | tuple):
        return [shape(each) for each in value]
    if not isinstance(value, dict):
        return value
    return {
        name: type(each).__name__ if name in OWN | VARYING else shape(each)
        for name, each in value.items()
        if name != "response_schema"
    }


def script(client):
    def stream(said, *modes):
        parts = client.runs.stream(thread, "talk", input=user(said), stream_mode=modes)
        return [
            (event, data[0] if event == "messages" else len(data) if event == "messages/metadata" else data)
            for event, data, _ in parts
        ]

    def record():
        whole = client.threads.get(thread)
        waiting = list(whole["interrupts"].values())
        return [whole["status"], whole["values"], waiting, whole["metadata"].get("topic")]

    yield "assistant", client.assistants.search(graph_id="talk")[0] | {"name": ""}
    thread = client.threads.create()["thread_id"]
    yield "no state", client.threads.get_state(thread)
    yield "stream", stream("hi", "values", "updates", "custom", "messages-tuple")
    yield "state", (first := client.threads.get_state(thread))
    yield "partial messages", stream("again", "messages")
    yield "pause", stream("ask", "values", "updates")
    yield "paused state", client.threads.get_state(thread)
    client.threads.update(thread, metadata={"topic": "x"})
    yield "paused thread", record()
    yield "resume", client.runs.wait(thread, "talk", command={"resume": "this"})
    yield "history", (history := client.threads.get_history(thread, limit=2))
    (older,) = client.threads.get_history(thread, limit=1, before={"configurable": history[-1]["checkpoint"]})
    yield "older", older | {"tasks": len(older["tasks"])}  # their result is the input, which b4c has parsed
    yield "fork", client.runs.wait(thread, "talk", input=user("other"), checkpoint=first["checkpoint"])
    yield "replay", client.runs.wait(thread, "talk", checkpoint=first["parent_checkpoint"])
    yield "update", client.threads.update_state(thread, user("noted"))
    yield "updated", client.threads.get_state(thread)["values"]
    yield "failure", stream("fail", "updates")
    yield "failed wait", client.runs.wait(thread, "talk", input=user("fail"), raise_error=False)
    yield "failed thread", record()[0]
    yield "stateless", client.runs.wait(None, "talk", input=user("hi"))
    client.store.put_item(["a", "b"], "k", {"v": 1})
    yield "item", [client.store.get_item(["a", "b"], key) for key in ("k", "none")]
    yield "items", [client.store.search_items(["a"], filter={"v": 1}), client.store.list_namespaces(["a"])]
    client.store.delete_item(["a", "b"], "k")
    yield "no items", client.store.search_items(["a"])


def test_the_same_script_gives_the_same_answers(client, tmp_path):
    (tmp_path / "talk.py").write_text(textwrap.dedent(TALK))
    config = {"dependencies": ["."], "graphs": {"talk": "./talk.py:graph"}}
    (tmp_path / "langgraph.json").write_text(json.dumps(config))
    with LangGraphServer(tmp_path, {}) as theirs:
        expected = shape(dict(script(theirs.client())))
    assert shape(dict(script(client))) == expected
