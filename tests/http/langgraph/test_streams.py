import json
import subprocess
from pathlib import Path

import pytest

from tests.support.apps import REPOSITORY, clean_environment
from tests.support.model import calls, says
from tests.support.programs import missing, program
from tests.support.server import until, user

MODULES = REPOSITORY / ".venv/node/node_modules"
SLOW = says("word " * 200, pause=0.05)


def text(parts, event="messages"):
    return "".join(part.data[0]["content"] for part in parts if part.event.partition(":")[0] == event)


def test_a_subagents_words_come_under_its_namespace(client, model):
    def stream(**options):
        model.plays(calls("task", subagent="clerk", input="x"), says("inner"), says("outer"))
        return list(client.runs.stream(None, "a", input=user(), stream_mode="messages-tuple", **options))

    threads = client.threads.count()
    assert {part.event for part in stream()} == {"metadata", "messages"}
    parts = stream(stream_subgraphs=True)
    assert (text(parts, "messages|tools"), text(parts)) == (
        "inner",
        "innerouter",
    )  # the result, then the answer
    assert client.threads.count() == threads


def test_a_client_that_left_joins_where_it_stopped(client, model, thread):
    model.plays(says("one two three", pause=0.03))
    parts = client.runs.stream(thread, "a", input=user(), stream_mode="messages-tuple", stream_resumable=True)
    run, first = next(parts).data["run_id"], next(parts)
    parts.close()
    assert text([first, *client.runs.join_stream(thread, run, last_event_id=first.id)]) == "one two three"
    assert client.runs.join(thread, run)["messages"][-1]["id"] == first.data[0]["id"]
    assert client.runs.get(thread, run)["status"] == "success"


@pytest.mark.parametrize("way", ["cancel", "disconnect", "interrupt"])
def test_a_run_is_stopped(client, model, thread, way):
    model.plays(SLOW)
    parts = client.runs.stream(
        thread, "a", input=user(), stream_mode="messages-tuple", on_disconnect="cancel"
    )
    run, _ = next(parts).data["run_id"], next(parts)
    if way == "cancel":
        client.runs.cancel(thread, run, wait=True)
    elif way == "interrupt":
        client.runs.wait(thread, "a", input=user(), multitask_strategy="interrupt")
    parts.close()
    assert until(lambda: {client.runs.get(thread, run)["status"]} - {"running"}) == {"interrupted"}


def test_a_run_of_the_main_wire_can_be_joined(server, client, model, thread):
    model.plays(says("one two three", pause=0.1))
    server.http.headers.update({"authorization": "Bearer key", "x-user": "ann"})
    try:
        server.begin("/a#agent", user(), thread, "chunk")
    finally:
        del server.http.headers["authorization"]
    (run,) = client.runs.list(thread, status="running")
    assert (
        list(client.runs.join_stream(thread, run["run_id"]))[-1].data["messages"][-1]["content"]
        == "one two three"
    )


def test_the_use_stream_hook(url, model):
    if not (MODULES / "@langchain/langgraph-sdk").exists():
        missing("@langchain/langgraph-sdk")
    model.plays(says("one two"), calls("refund", order="A"), says("Refunded"), says("Again"), says("Edited"))
    done = subprocess.run(
        [program("node"), Path(__file__).with_name("use_stream.cjs"), url],
        env=clean_environment(NODE_PATH=str(MODULES)),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {
        "first": ["Hi", "one two"],
        "asked": {"order": "A"},
        "resumed": ["Hi", "one two", "Refund", "", "refund 1", "Refunded"],
        "regenerated": ["Hi", "one two", "Refund", "", "refund 1", "Again"],
        "edited": ["Hi", "one two", "Other", "Edited"],
        "branches": 2,
        "listed": ["Hi"],
    }
