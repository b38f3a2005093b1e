import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime

import httpx
import pytest
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

from b4run import Config
from b4run.api.thread_index import EXPIRES
from b4run.background import BackgroundService
from b4run.errors import RequestError, StoreError
from b4run.http.app import create_app
from b4run.runs import Caller, Runner, retention
from b4run.runs.files import ThreadFiles
from b4run.runs.histories import copy_history
from b4run.runs.planning import Options
from b4run.runs.retention import Retention
from b4run.spec import AppSpec, RouteSpec
from b4run.stores import Thread
from b4run.stores.conformance.samples import appending, on
from b4run.stores.in_memory import EphemeralStore
from b4run.stores.postgres import PostgresStore, Settings
from b4run.stores.sqlite import SqliteStore
from tests.support.compiler import WORKFLOW
from tests.support.server import Server, until

pytestmark = pytest.mark.anyio

TTL = 1000


@pytest.fixture(params=["memory", "sqlite", "postgres"])
async def store(request, tmp_path, monkeypatch):
    monkeypatch.setattr(retention, "_PAGE", 3)
    if request.param == "postgres":
        url = request.getfixturevalue("postgres").url
        store = await PostgresStore.open(Settings(url, schema=f"s{Thread('').revision}"))
    else:
        store = EphemeralStore() if request.param == "memory" else SqliteStore(tmp_path)
    yield store
    await store.close()


def runner_on(store):
    return Runner(AppSpec(name="app", routes=[], config=Config(store=lambda: store)))


async def old(store, name, **fields):
    then = time.time() - 2 * TTL
    moment = datetime.fromtimestamp(then, UTC).isoformat()
    thread = replace(Thread(name, created_at=moment, updated_at=moment, serial=int(then * 1e9)), **fields)
    assert await store.save(thread, None)
    return thread


async def names(store):
    return {each.thread_id for each in await store.search({}, None, 100, None)}


async def test_replicas_delete_what_is_idle_and_nothing_else(store):
    running = await old(store, "idle", status="busy")
    await appending(store).ainvoke({"rows": []}, on("idle"))
    await store.save(replace(running, status="idle", revision="ended"), running)
    await old(store, "cancelled", status="interrupted", unfinished=True)
    await old(store, "busy", status="busy")
    await old(store, "parked", status="interrupted", interrupts=[{"interruptId": "1"}])
    await old(store, "used", updated_at=Thread("").updated_at)
    await store.save(Thread("new"), None)
    for number in range(7):
        await old(store, f"t{number}")
    assert await store.checkpointer.aget_tuple(on("idle"))

    counts = await asyncio.gather(*(Retention(runner_on(store), TTL).sweep() for _ in range(2)))
    assert sum(counts) == 9
    assert await names(store) == {"busy", "parked", "used", "new"}
    assert await store.checkpointer.aget_tuple(on("idle")) is None


@pytest.mark.parametrize("is_own", [False, True])
async def test_a_change_to_its_files_renews_a_thread(store, is_own):
    config = Config(store=lambda: store, server={} if is_own else {"thread_ttl_seconds": TTL})
    app = create_app(AppSpec(name="app", routes=[], config=config))
    ttl = {"ttl": {"seconds": TTL, "strategy": "delete"}} if is_own else {}
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as http:
        for method in ("PUT", "DELETE", "GET"):
            thread = await old(store, method, **ttl, metadata={EXPIRES: True} if is_own else {})
            await ThreadFiles(store, thread).write("a.txt", b"old")
            (await http.request(method, f"/threads/{method}/files/a.txt", content="new")).raise_for_status()
    sweeps = Retention(runner_on(store), TTL)
    await (sweeps.sweep_own() if is_own else sweeps.sweep())
    assert await names(store) == {"PUT", "DELETE"}


async def test_a_thread_at_a_breakpoint_stays(store):
    has_begun = asyncio.Event()

    async def send(state):
        if state["messages"][-1].content == "ask":
            interrupt("Sure?")
        has_begun.set()
        await asyncio.Event().wait()

    builder = StateGraph(MessagesState).add_node(send).add_edge(START, "send")
    graphs = {"/stops": builder.compile(interrupt_before=["send"]), "/plain": builder.compile()}
    routes = [RouteSpec(id=id, kind="graph", entry=each, source="index.py") for id, each in graphs.items()]
    runner = Runner(AppSpec(name="app", routes=routes, config=Config(store=lambda: store)))

    async def start(name, route, text="hello", **options):
        input = {"messages": [{"role": "user", "content": text}]}
        return await runner.start(Thread(name), route, input, Caller(), True, {}, Options(**options))

    await (await start("own", "/stops#graph")).result()
    await (await start("clients", "/plain#graph", breakpoints={"interrupt_before": ["send"]})).result()
    await store.save(copy := Thread("unrecorded"), None)
    await copy_history(store, await store.get("own"), copy, Caller())
    await (await start("withdrawn", "/plain#graph", "ask")).result()
    await runner.withdraw_prompts(await store.get("withdrawn"), Caller())
    await (await start("cancelled", "/stops#graph")).result()
    run = await runner.start(await store.get("cancelled"), "/stops#graph", None, Caller())
    await has_begun.wait()
    run.cancel()
    await run.result()

    assert await Retention(runner, -1).sweep() == 2
    assert await names(store) == {"own", "clients", "unrecorded"}


async def test_a_thread_that_is_used_during_the_sweep_stays(store):
    class Racing(Runner):
        async def delete(self, thread, **options):
            if thread.thread_id == "faulty":
                raise RuntimeError("no")
            if thread.thread_id == "touched":
                await store.save(thread.changed(), thread)
            await super().delete(thread, **options)

    for name in ("idle", "touched", "faulty"):
        await old(store, name)
    runner = Racing(AppSpec(name="app", routes=[], config=Config(store=lambda: store)))
    assert await Retention(runner, TTL).sweep() == 1
    assert await names(store) == {"touched", "faulty"}


async def ending(queue, thread, run):
    async with asyncio.timeout(60):
        while not run.has_ended:
            await asyncio.sleep(0.02)
            [run] = await queue.find(thread, [run.run_id])
    return run.status


async def test_a_thread_with_a_pending_run_stays(tmp_path, monkeypatch):
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path))  # for the queue, which another process must not share
    store, may_run = SqliteStore(tmp_path), asyncio.Event()

    async def workflow(state: dict):
        await may_run.wait()

    route = RouteSpec(id="/w", kind="workflow", entry=workflow, source="index.py")
    config = Config(store=lambda: store, background={"concurrency": 1}, server={"thread_ttl_seconds": TTL})
    runner = Runner(AppSpec(name="app", routes=[route], config=config), make_queue=BackgroundService)
    background = runner.background
    try:
        other = await background.submit(first := Thread("first"), route.key, {}, Caller(), True)
        run = await background.submit(thread := await old(store, "waits"), route.key, {}, Caller())
        with pytest.raises(RequestError):  # as a sweep would that had read it just before
            await runner.delete(thread, if_unchanged=True)
        assert await Retention(runner, -1).sweep() == 0
        may_run.set()
        assert await ending(background, thread, run) == "success"
        await ending(background, first, other)  # the runs of two threads go in either order
        while runner.live_run("first") or runner.live_run("waits"):  # a run ends, and then frees its thread
            await asyncio.sleep(0.01)
        assert await Retention(runner, -1).sweep() == 2
        assert await background.find(thread, [run.run_id]) == []
        assert await (await runner.run_table()).get(run.run_id) is None
    finally:
        await runner.close()


async def test_young_threads_are_not_read(store, monkeypatch):
    for number in range(7):
        await store.save(Thread(f"t{number}"), None)
    search, pages = store.search, []

    async def counted(*arguments):
        pages.append(await search(*arguments))
        return pages[-1]

    monkeypatch.setattr(store, "search", counted)
    await Retention(runner_on(store), TTL).sweep()
    assert pages == [[]]


async def test_sweeping_goes_on_after_an_outage(monkeypatch):
    class Flaky(EphemeralStore):
        is_down = True

        async def search(self, *arguments):
            if self.is_down:
                self.is_down = False
                raise StoreError("down")
            return await super().search(*arguments)

    monkeypatch.setattr(retention, "_LONGEST_WAIT", 0.01)
    await old(store := Flaky(), "idle")
    async with asyncio.timeout(30), Retention(runner_on(store), TTL).running():
        while await store.get("idle"):
            await asyncio.sleep(0.01)
    assert not store.is_down


def test_a_server_sweeps(make_app):
    config = 'from b4run import Config\nconfig = Config(server={"thread_ttl_seconds": 0.3})'
    with Server(make_app({"b4_config.py": config, "src/app/w/index.py": WORKFLOW}).build()) as server:
        assert server.wait("/w#workflow", {"a": 1}, "t") == {"a": 1}
        until(lambda: server.http.get("/threads/t").status_code == 404)
        assert server.http.get("/threads/t/state").status_code == 404


async def test_a_thread_expires_by_its_own_ttl_in_an_app_with_none(store):
    for name, seconds, strategy in [
        ("gone", TTL, "delete"),
        ("young", 3 * TTL, "delete"),
        ("cut", TTL, "keep_latest"),
    ]:
        running = await old(store, name, status="busy", ttl={"seconds": seconds, "strategy": strategy})
        for _ in range(2):
            await appending(store).ainvoke({"rows": []}, on(name))
        await store.save(replace(running, status="idle", revision="ended").indexed(), running)
    await old(store, "plain")
    values = (await appending(store).aget_state(on("cut"))).values

    assert await Retention(runner_on(store), None).sweep_own() == 1
    assert await names(store) == {"young", "cut", "plain"}
    assert [each.values async for each in appending(store).aget_state_history(on("cut"))] == [values]
    assert (await store.get("cut")).ttl == {}


async def test_delayed_runs_keep_their_thread_and_leave_room_for_other_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path))
    store, later = SqliteStore(tmp_path), Options(after_seconds=3600)
    route = RouteSpec(id="/w", kind="workflow", entry=lambda state: {}, source="index.py")
    config = Config(store=lambda: store, background={"max_pending": 1})
    runner = Runner(AppSpec(name="app", routes=[route], config=config), make_queue=BackgroundService)
    submit = runner.background.submit
    try:
        await submit(await old(store, "waits"), route.key, {}, Caller(), options=later)
        assert await Retention(runner, -1).sweep() == 0
        with pytest.raises(RequestError, match="max_pending"):
            await submit(Thread("second"), route.key, {}, Caller(), True, options=later)
        run = await submit(now := Thread("now"), route.key, {}, Caller(), True)
        assert await ending(runner.background, now, run) == "success"
    finally:
        await runner.close()
