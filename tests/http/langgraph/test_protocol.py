"""`threads.stream()` and `@langchain/react`, with the real clients."""

import asyncio
import json
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
from langgraph_sdk import get_client

from tests.support.apps import REPOSITORY, App, agent, clean_environment
from tests.support.model import calls, says
from tests.support.postgres import Postgres
from tests.support.programs import missing, program
from tests.support.server import Server, read_events, user

MODULES = REPOSITORY / ".venv/node/node_modules"
CHANNELS = ["values", "updates", "messages", "tools", "lifecycle", "input", "checkpoints", "tasks", "custom"]
pytestmark = pytest.mark.filterwarnings("ignore:.*threads.stream.*is deprecated")
DELEGATES = calls("task", subagent="clerk", input="File it")
SLOW = says("word " * 400, pause=0.05)
FILES = {
    "src/app/a/index.py": agent(),
    "src/app/think/index.py": """
        import os
        from b4run import Agent

        options = {"base_url": os.environ["OPENAI_BASE_URL"], "api_key": "scripted-key"}
        agent = Agent(model="grok-3-mini", model_options=options)
    """,
    "src/app/broken/index.py": "def workflow(state):\n    raise ValueError('secret')\n",
    "src/app/pair/index.py": """
        from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.types import interrupt

        def asking(name):
            def ask(state):
                return {"messages": [GenericFakeChatModel(messages=iter([interrupt(name)])).invoke("")]}

            return StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()

        builder = StateGraph(MessagesState)
        for name in ("left", "right"):
            builder.add_node(name, asking(name)).add_edge(START, name)
        graph = builder.compile()
    """,
    "src/app/big/index.py": """
        from langgraph.config import get_stream_writer

        def workflow(state):
            for _ in range(50):
                get_stream_writer()("x" * 100_000)
            return {"done": True}
    """,
    "b4_config.py": """
        import os

        from b4run import Config, Principal

        def auth(request):
            name = request.headers.get("x-user")
            is_revoked = os.path.exists(f"{os.environ['REVOKED']}/{name}")
            return None if is_revoked else Principal(id=name.removesuffix("-old"))

        config = Config(auth=auth)
    """,
}


class Wire:
    """One caller's requests about one thread."""

    def __init__(self, server, thread, name="ann"):
        self.http, self.path = server.http, f"/langgraph/threads/{thread}"
        self.headers = {"x-user": name, "x-api-key": "key"}

    def post(self, path, **body):
        return self.http.post(self.path + path, json=body, headers=self.headers)

    def command(self, method, **params):
        return self.post("/commands", id=1, method=method, params=params).json()

    def start(self, route, input=None, **params):
        return self.command("run.start", assistant_id=route, input=input or user(), **params)

    @contextmanager
    def events(self, channels=CHANNELS, **body):
        path, body = f"{self.path}/stream/events", {"channels": channels, **body}
        with self.http.stream("POST", path, json=body, headers=self.headers) as response:
            assert response.status_code == 200, response.read()
            yield (data for _, data in read_events(response.iter_lines()))

    def run(self, **body):
        with self.events(**body) as events:
            return to_end(events)


def to_end(events):
    found = []
    for each in events:
        found.append(each)
        if data([each], "lifecycle") and each["params"]["data"]["event"] != "running":
            return found
    raise AssertionError(f"the stream ended after {found}")


def data(events, method):
    """Of the root graph's events."""
    return [e["params"]["data"] for e in events if e["method"] == method and not e["params"]["namespace"]]


def last_texts(events):
    return [each["content"] for each in data(events, "values")[-1]["messages"]]


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, scripted):
    folder = tmp_path_factory.mktemp("replicas")
    bundle = App(folder / "root", FILES).build()
    with Postgres() as postgres:
        env = scripted.env | {"B4_DATABASE_URL": postgres.url, "REVOKED": str(folder)}
        with Server(bundle, env) as one, Server(bundle, env) as two:
            yield one, two


def node(scenario, url):
    if not (MODULES / "@langchain/react").exists():
        missing("@langchain/react")
    done = subprocess.run(
        [program("node"), Path(__file__).with_name("thread_stream.cjs"), scenario, url],
        env=clean_environment(NODE_PATH=str(MODULES)),
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_javascript_sdk_streams_a_subagent(url, model):
    model.plays(DELEGATES, says("Filed"), says("All done"))
    assert node("sdk", url) == {
        "messages": [[0, ""], [1, "Filed"], [0, "All done"]],
        "subagents": [["clerk", "File it", "Filed"]],
        "output": ["Hi", "", "Filed", "All done"],
    }


def test_react_approves_in_a_second_tab_and_regenerates(url, model):
    model.plays(says("one two"), calls("refund", order="A"), says("Refunded"), says("Again"))
    seen = node("chat", url)
    before = ["Hi", "one two", "Refund", "", seen["resumed"][4]]
    assert before[4].startswith("refund ")
    assert seen == {
        "first": ["Hi", "one two"],
        "asked": {"order": "A"},
        "resumed": [*before, "Refunded"],
        "firstTab": [*before, "Refunded"],
        "calls": [["refund", "finished"]],
        "regenerated": [*before, "Again"],
    }


def test_react_queues_edits_and_shows_a_subagent(url, model):
    model.plays(*map(says, ["one", "two", "three", "four"]), DELEGATES, says("Filed"), says("Done"))
    assert node("edit", url) == {
        "queued": ["Hi", "one", "Typo", "two", "Queued", "three"],
        "edited": ["Hi", "one", "Typo", "two", "Edited", "four"],
        "delegated": ["Delegate", "", "Filed", "Done"],
        "subagents": [["clerk", "complete"]],
    }


def test_react_reloads_mid_run_stops_and_shows_an_error(url, model):
    model.plays(SLOW)
    seen = node("reload", url)
    question, answer = seen.pop("midRun")
    assert (question, answer[:4]) == ("Hi", "word")
    assert seen == {"status": "interrupted", "error": "ValueError: no"}


def test_the_python_sdk_over_two_turns(replicas, model):
    url = str(replicas[0].http.base_url.join("/langgraph"))

    async def turn(client, id):
        async with client.threads.stream(id, assistant_id="think") as thread:
            await thread.run.start(input=user())
            streams = [each async for each in thread.messages]
            message = await streams[-1].output
            return message.content_blocks, len((await thread.output)["messages"])

    async def main():
        async with get_client(url=url, api_key="key", headers={"x-user": "ann"}) as client:
            id = str(uuid.uuid4())
            return [await turn(client, id), await turn(client, id)]

    model.plays(says("one two", reasoning="hm"), says("three four", pause=0.1))
    turns = asyncio.run(asyncio.wait_for(main(), 60))
    assert [([each[each["type"]] for each in blocks], count) for blocks, count in turns] == [
        (["hm", "one two"], 2),
        (["three four"], 4),
    ]


def test_the_python_sdk_answers_an_interrupt(url, model):
    async def main():
        client = get_client(url=url, api_key="key", headers={"x-user": "ann"})
        async with client, client.threads.stream(assistant_id="talk") as thread:
            await thread.run.start(input=user("ask"))
            while not thread.interrupts:
                await asyncio.sleep(0.01)
            asked = thread.interrupts[0]["value"]
            await thread.run.respond("this one")
            return asked, (await thread.output)["messages"][-1]["content"]

    assert asyncio.run(asyncio.wait_for(main(), 60)) == ("Which?", "this one")


def test_a_stream_opens_before_its_thread_and_replays_from_a_number(server, thread):
    wire = Wire(server, id := uuid.uuid4())
    with wire.events() as events:
        wire.start("talk")
        whole = to_end(events)
    assert {each["method"] for each in whole} == {*CHANNELS} - {"tools", "input"}
    assert data(whole, "custom") == [{"payload": {"heard": "Hello"}}]
    assert [each["seq"] for each in whole] == sorted({each["seq"] for each in whole})
    assert Wire(server, id).run(since=whole[3]["seq"]) == whole[4:]


def test_a_call_streams_as_a_block_and_waits_for_its_approval(server, model, thread):
    model.plays(calls("refund", order="A"))
    (wire := Wire(server, thread)).start("a")
    events = wire.run()
    (call,) = (
        each["content"] for each in data(events, "messages") if each["event"] == "content-block-finish"
    )
    assert (call["type"], call["name"], call["args"]) == ("tool_call", "refund", {"order": "A"})
    assert [each["event"] for each in data(events, "tools")] == ["tool-started"]
    assert wire.command("input.respond", interrupt_id="x", response="once")["error"] == "no_such_interrupt"
    id = data(events, "input.requested")[0]["interrupt_id"]
    assert "type" not in Wire(server, thread, "bob").command(
        "input.respond", interrupt_id=id, response="once"
    )
    assert wire.http.get(wire.path, headers=wire.headers).json()["status"] == "interrupted"


@pytest.mark.parametrize("strategy", [None, "interrupt", "reject"])
def test_a_second_run_on_a_busy_thread(server, model, thread, strategy):
    model.plays(SLOW if strategy else says("one two", pause=0.1), says("second"))
    wire = Wire(server, thread)
    with wire.events(["messages"]) as events:
        first = wire.start("a")["result"]["run_id"]
        next(events)
    answer = wire.start("a", multitask_strategy=strategy)
    if strategy == "reject":
        assert "run in flight" in answer["message"]
        assert wire.post(f"/runs/{first}/cancel").is_success
    else:
        texts = last_texts(wire.run(since=answer["meta"]["applied_through_seq"]))
        assert texts == ["Hello", *([] if strategy else ["one two"]), "Hello", "second"]


def test_bad_requests_and_gates(server, thread):
    wire = Wire(server, thread)
    assert wire.command("state.fork")["error"] == "unknown_command"
    assert wire.start("nope")["error"] == "invalid_argument"
    assert wire.start("a", config={"configurable": {"model": "x"}})["error"] == "invalid_argument"
    assert wire.start("a", config={"configurable": {"checkpoint_id": "x"}})["error"] == "no_such_checkpoint"
    assert wire.start("staff") == {"message": "Staff only"}
    for body in ({}, {"channels": ["all"]}, {"channels": ["values"], "namespaces": ["a"]}):
        assert wire.post("/stream/events", **body).status_code == 400
    assert (
        httpx.post(server.http.base_url.join(f"{wire.path}/stream/events"), trust_env=False).status_code
        == 401
    )


def test_a_stream_shows_nothing_of_a_thread_that_another_makes(replicas):
    ann, bob = (Wire(replicas[0], "contested", name) for name in ("ann", "bob"))
    with bob.events() as early:
        ann.start("broken", {"a": 1})
        error = data(ann.run(), "lifecycle")[-1]["error"]
        assert "secret" not in json.dumps(ann.run(since=1)) and "Something went wrong" in error
        with bob.events() as late:
            ann.http.delete(ann.path, headers=ann.headers).raise_for_status()
            id = bob.start("a")["result"]["run_id"]
            assert all(id in each["event_id"] for events in (early, late) for each in to_end(events))


def test_a_stream_ends_once_its_caller_is_signed_out(replicas, model):
    wire = Wire(replicas[0], "revoked", "ann-old")
    with wire.events() as events:
        wire.start("a")
        to_end(events)
        Path(replicas[0].env["REVOKED"], "ann-old").touch()
        Wire(replicas[0], "revoked", "ann").start("a")
        assert list(events) == []


def test_subgraphs_ask_and_are_answered_one_at_a_time(replicas):
    here, there = (Wire(each, "pair") for each in replicas)
    here.start("pair")
    asked = data(there.run(), "input.requested")
    assert asked == data(here.run(), "input.requested") and len(asked) == 2
    for each in asked:
        answer = here.command("input.respond", interrupt_id=each["interrupt_id"], response=each["payload"])
    since = answer["meta"]["applied_through_seq"]
    assert last_texts(there.run(since=since)) == ["Hello", "left", "right"]
    events = here.run(since=since, namespaces=[["left"], []], depth=0)
    inner = [each["params"] for each in events if each["params"]["namespace"]]
    assert {each["namespace"][0].partition(":")[0] for each in inner} == {"left"}
    assert [inner[0]["data"]["event"], inner[-1]["data"]["event"]] == ["started", "completed"]
    assert {"type": "text-delta", "text": "left"} in [each["data"].get("delta") for each in inner]


def test_another_replica_tells_how_each_run_ended(replicas, model):
    here, there = (Wire(each, "far") for each in replicas)
    model.plays(says("one two", pause=0.3))
    with there.events() as events:
        here.start("a")
        assert last_texts(to_end(events)) == ["Hello", "one two"]
        here.start("broken", {"a": 1})
        assert data(to_end(events), "lifecycle")[-1]["event"] == "failed"


def test_a_late_stream_gets_the_end_of_a_long_run(replicas):
    wire = Wire(replicas[0], "big")
    with wire.events(["lifecycle"]) as events:
        wire.start("big", {"a": 1})
        to_end(events)
    events = wire.run()
    assert [each["event"] for each in data(events, "lifecycle")] == ["running", "completed"]
    assert 0 < len(data(events, "custom")) < 25 and data(events, "values")[-1]["done"]
