"""A sandbox's life, through the runner, with a provider that records what it is asked."""

import asyncio
import re
import threading

import pytest

from b4run import Config
from b4run.api.config_rules import check_config
from b4run.errors import B4Error
from b4run.runs import Caller, Runner
from b4run.sandbox import Preflight
from b4run.sandbox.manager import SandboxManager, sandbox_name
from b4run.sandbox.policy import policy_of
from b4run.sandbox.testing import FakeSandbox
from b4run.spec import AppSpec, RouteSpec
from b4run.stores import Thread

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Recorded(FakeSandbox):
    def __init__(self):
        super().__init__()
        self.asked, self.broken = [], set()

    async def note(self, what):
        self.asked.append(what)
        await asyncio.sleep(0)
        if what in self.broken:
            raise RuntimeError("the engine is down")

    async def acquire(self, name, policy):
        await self.note("acquire")
        return await super().acquire(name, policy)

    async def release(self, name):
        await self.note("release")
        await super().release(name)

    async def destroy(self, name):
        await self.note("destroy")
        await super().destroy(name)

    async def preflight(self, policy):
        return Preflight("preflight" not in self.broken, "No engine.", ["cpus is not enforced"])


@pytest.fixture
def provider():
    return Recorded()


@pytest.fixture
def replica(provider, tmp_path, monkeypatch):
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path / "data"))

    async def workflow(state, ctx):
        if name := state.get("write"):
            await asyncio.gather(ctx.fs.write_file(name, "x"), ctx.fs.list_dir(), ctx.fs.list_dir())
        # From a loop of its own, as a sync tool does.
        return {"names": await asyncio.to_thread(asyncio.run, ctx.fs.list_dir())}

    route = RouteSpec(id="/w", kind="workflow", source="w.py", entry=workflow)
    return lambda: Runner(AppSpec(name="shop", routes=[route], config=Config(sandbox={"provider": provider})))


async def run(runner, **input):
    found = await runner.find("t")
    started = await runner.start(found or Thread("t"), "/w#workflow", input, Caller(), not found)
    return await started.result()


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.005)


async def test_parallel_calls_acquire_once_and_files_outlive_a_shutdown(replica, provider, caplog):
    first, second = replica(), replica()
    await run(first, write="a")
    await first.close()
    assert provider.asked == ["acquire", "release"]
    assert caplog.text.count("cpus is not enforced") == 1
    assert (await run(second, write="b")).output["names"] == ["a", "b"]
    await second.close()


async def test_another_replica_destroys_it(replica, provider):
    first, second = replica(), replica()
    await run(first, write="a")
    await second.delete(await second.find("t"))
    assert provider.files == {}
    await first.close()
    await second.close()


async def test_a_failed_destroy_leaks_nothing_and_is_tried_again(replica, provider, caplog):
    runner = replica()
    await run(runner, write="secret")
    [old] = provider.files
    provider.broken = {"destroy"}
    await runner.delete(await runner.find("t"))
    assert old in caplog.text
    assert (await run(runner)).output["names"] == []
    provider.broken = set()
    await runner.close()
    assert old not in provider.files


async def test_a_failure_never_reaches_the_host(replica, provider, tmp_path):
    runner = replica()
    provider.broken = {"preflight"}
    with pytest.raises(B4Error, match=r"B4_E2002.*No engine"):
        await runner.open()
    provider.broken = {"acquire"}
    assert re.match("B4_E2001.*the engine is down", str((await run(runner, write="mine")).error))
    assert not list(tmp_path.rglob("mine"))
    provider.broken = set()
    assert (await run(runner, write="b")).output["names"] == ["b"]
    await runner.close()


async def test_idle_release_waits_for_calls_and_for_other_replicas(provider):
    manager = SandboxManager("shop", {"provider": provider, "idle_timeout_seconds": 0.001})
    thread, this_run, answers = Thread("t"), threading.Event(), [False, True, True]

    async def is_busy_elsewhere():
        return answers.pop()

    async def slow(handle):
        await manager.use(this_run, "t", lambda handle: asyncio.sleep(0))
        await asyncio.sleep(0.03)
        assert len(answers) == 3

    manager.admit(thread, this_run, is_busy_elsewhere)
    await manager.use(this_run, "t", slow)
    await until(lambda: not provider.running)
    assert (answers, provider.asked) == ([], ["acquire", "release"])
    await manager.thread_deleted(thread)
    with pytest.raises(B4Error, match="was deleted"):  # a tool that outlives its run
        await manager.use(this_run, "t", slow)


def test_names_tell_apps_and_threads_apart():
    pairs = [("a", "b.c"), ("a", "B-c"), ("b", "b.c"), ("ab", ".c"), ("a", "é" * 200)]
    names = {sandbox_name(app, Thread(id, created_at="now")) for app, id in pairs}
    assert len(names) == len(pairs)
    assert all(re.fullmatch("b4-[0-9a-f]{40}", name) for name in names)


def test_an_allowlist_and_a_user_reach_the_policy():
    listed = ("192.0.2.0/24", "2001:db8::1", "*.Shop.test")
    settings = {
        "provider": FakeSandbox(),
        "network": {"mode": "deny", "allowlist": listed},
        "security": {"run_as_non_root": {"uid": 7, "gid": 8}},
    }
    assert check_config({"sandbox": settings}) == []
    assert (policy_of(settings).allowlist, policy_of(settings).user) == (listed, (7, 8))


@pytest.mark.parametrize(
    "wrong",
    [
        {"provider": FakeSandbox},
        {"provider": "docker"},
        {"network": {"denylist": "example.com"}},
        {"network": {"denylist": ["192.0.2.1"]}},
        {"network": {"mode": "deny", "allowlist": ["192.0.2.0/24"], "denylist": ["192.0.2.1"]}},
        {"network": {"mode": "allow", "allowlist": []}},
        {"network": {"mode": "allow", "allowlist": ["192.0.2.1"]}},
        *(
            {"network": {"mode": "deny", "allowlist": [entry]}}
            for entry in ("192.0.2.1/24", "192.0.2.300", "https://a.test", "a.test:443", "fe80::1%lo", "", 1)
        ),
        *(
            {"security": {"run_as_non_root": user}}
            for user in (1000, {}, {"uid": 7}, {"uid": 0, "gid": 7}, {"uid": 7, "gid": True})
        ),
        {"env": {"A=B": "x"}},
        {"resources": {"cpus": True}},
        {"resources": {"timeout_seconds": 0}},
        {"security": {"pid_limit": 1}},
        {"idle_timeout_seconds": float("nan")},
    ],
)
def test_wrong_settings(wrong):
    assert [each.code for each in check_config({"sandbox": {"provider": FakeSandbox(), **wrong}})] == [
        "B4_E1002"
    ]
