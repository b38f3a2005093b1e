"""A process dies at each point of a background run, and another goes on from what is stored."""

import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from b4run.runs import Caller, Runner, jobs
from b4run.runs.planning import Options
from b4run.spec import AppSpec, RouteSpec
from b4run.stores import Thread

ROUTE = "/g#graph"


class State(TypedDict):
    log: Annotated[list[str], operator.add]


class Crash(BaseException):
    pass


def app(calls, asks=False, nested=False, **options):
    def one(state):
        calls.append("one")
        return {"log": ["one"]}

    def two(state):
        return {"log": [interrupt("first?"), interrupt("second?")] if asks else ["two"]}

    graph = StateGraph(State).add_sequence([one, two]).add_edge(START, "one").compile(**options)
    if nested:
        graph = StateGraph(State).add_node("inner", graph).add_edge(START, "inner").compile()
    return AppSpec(name="app", routes=[RouteSpec(id="/g", kind="graph", source="g/index.py", entry=graph)])


@pytest.fixture(autouse=True)
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path))


async def attempt(spec, run_id, input=None, answers=None, checkpoints=None, ends=True):
    """One try in a new runner. It stores only so many checkpoints, and records its end only if it `ends`."""
    runner = Runner(spec)
    store = await runner.store()
    put, saved = store.checkpointer.aput, []

    async def put_or_crash(*arguments):
        if len(saved) == checkpoints:
            raise Crash
        saved.append(await put(*arguments))
        return saved[-1]

    async def settle(result):
        return ends

    store.checkpointer.aput = put_or_crash
    stored = await store.get("t")
    thread = jobs.before_first_try(stored or Thread("t"), run_id)
    options = Options(job=jobs.RunJob(run_id, settle))
    try:
        if answers:
            run = await runner.resume(thread, answers, Caller(), options=options)
        else:
            run = await runner.start(thread, ROUTE, input, Caller(), stored is None, options=options)
        result = await run.result()
        assert jobs.has_ended(await store.get("t"), run_id) == ends
        return result
    finally:
        await runner.close()


@pytest.mark.parametrize("checkpoints", range(5))
def test_input_is_applied_once_wherever_the_crash_is(checkpoints):
    calls = []
    spec = app(calls)
    asyncio.run(attempt(spec, "a", {"log": ["a"]}))
    asyncio.run(attempt(spec, "b", {"log": ["b"]}, checkpoints=checkpoints, ends=False))
    result = asyncio.run(attempt(spec, "b", {"log": ["b"]}))
    assert result.output == {"log": ["a", "one", "two", "b", "one", "two"]}
    assert calls == ["one", "one"]


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize("stop", [{"interrupt_before": ["two"]}, {"interrupt_after": ["one"]}])
def test_a_second_try_stops_at_the_breakpoint_that_the_first_reached(stop, nested):
    spec = app([], nested=nested, **stop)
    first = asyncio.run(attempt(spec, "a", {"log": []}, ends=False))
    second = asyncio.run(attempt(spec, "a", {"log": []}))
    assert (second.paused, second.output) == (True, first.output)
    # The next run passes that breakpoint, even if it crashes before it has stored a step.
    asyncio.run(attempt(spec, "b", checkpoints=0, ends=False))
    last = asyncio.run(attempt(spec, "b"))
    assert (last.paused, last.output) == (False, {"log": ["one", "two"]})


@pytest.mark.parametrize("checkpoints", range(4))
def test_a_breakpoint_after_every_node_stops_once_wherever_the_crash_is(checkpoints):
    spec = app([], interrupt_after="*")
    asyncio.run(attempt(spec, "a", {"log": []}, checkpoints=checkpoints, ends=False))
    result = asyncio.run(attempt(spec, "a", {"log": []}))
    assert (result.paused, result.output) == (True, {"log": ["one"]})


@pytest.mark.parametrize(("has_acted", "question"), [(False, "second?"), (True, "first?")])
def test_a_second_try_repeats_an_answer_only_if_nothing_acted_on_it(monkeypatch, has_acted, question):
    spec = app([], asks=True)
    [first] = asyncio.run(attempt(spec, "a", {"log": []})).interrupts
    answers = [(first["interruptId"], "yes")]

    def crash(value):
        raise RuntimeError

    with monkeypatch.context() as patch:
        if has_acted:
            patch.setitem(globals(), "interrupt", crash)
        else:
            patch.setattr(jobs.SpentMark, "save", crash)
        asyncio.run(attempt(spec, "b", answers=answers, ends=False))
    [second] = asyncio.run(attempt(spec, "b", answers=answers)).interrupts
    assert second["value"] == question


def test_a_second_try_does_not_give_its_answer_to_the_next_question():
    spec = app([], asks=True)
    [first] = asyncio.run(attempt(spec, "a", {"log": []})).interrupts
    answers = [(first["interruptId"], "yes")]
    asyncio.run(attempt(spec, "b", answers=answers, ends=False))
    [second] = asyncio.run(attempt(spec, "b", answers=answers)).interrupts
    assert second["value"] == "second?"
    result = asyncio.run(attempt(spec, "c", answers=[(second["interruptId"], "no")]))
    assert result.output == {"log": ["one", "yes", "no"]}
