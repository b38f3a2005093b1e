"""What every sandbox provider must do. Each of `CHECKS` takes a provider, and raises `AssertionError`.

A check destroys the sandboxes that it made. None uses the network.
"""

import asyncio
import contextlib
import os
import secrets
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from ..api.backends import BackendContext, CommandResult
from ..api.sandbox_provider import SandboxHandle, SandboxPolicy, SandboxProvider
from ..errors import B4Error
from ..support.assertions import refused, same

__all__ = ["CHECKS"]

_TICKER = "(i=0; while [ $((i += 1)) -lt 600 ]; do echo >>ticks; sleep 0.05; done) & wait"


class _Box:
    handle: SandboxHandle
    ctx: BackendContext

    def __init__(self, provider: SandboxProvider, policy: SandboxPolicy) -> None:
        self.name = f"b4-{secrets.token_hex(20)}"
        self._provider = provider
        self._policy = policy

    async def acquire(self) -> None:
        self.handle = await self._provider.acquire(self.name, self._policy)
        self.ctx = BackendContext(self.handle.workspace_root, "conformance", threading.Event())

    def path(self, name: str) -> str:
        return f"{self.handle.workspace_root}/{name}"

    async def run(self, command: str) -> CommandResult:
        return await self.handle.exec.run_command(command, self.ctx)

    async def read(self, name: str, max_bytes: float | None = None) -> str:
        return await self.handle.filesystem.read_file(self.path(name), self.ctx, max_bytes=max_bytes)

    async def write(self, name: str, content: str) -> None:
        await self.handle.filesystem.write_file(self.path(name), content, self.ctx)

    async def names(self, folder: str = ".") -> list[str]:
        return sorted(await self.handle.filesystem.list_dir(self.path(folder), self.ctx))

    async def start_ticking(self) -> "asyncio.Task[CommandResult]":
        task = asyncio.create_task(self.run(_TICKER))
        while "ticks" not in await self.names():
            same(task.done() and task.result(), False, "a command that should still run")
            await asyncio.sleep(0.05)
        return task

    async def require_still(self) -> None:
        for _ in range(5):  # a remote kill takes a moment
            before = await self.read("ticks")
            await asyncio.sleep(0.3)
            if await self.read("ticks") == before:
                return
        raise AssertionError("A child of the command is still running.")


@contextlib.asynccontextmanager
async def _box(provider: SandboxProvider, **policy: Any) -> AsyncIterator[_Box]:
    box = _Box(provider, SandboxPolicy(network="deny", **policy))
    try:
        await box.acquire()
        yield box
    finally:
        await provider.destroy(box.name)


async def preflight_passes(provider: SandboxProvider) -> None:
    result = await provider.preflight(SandboxPolicy(network="deny"))
    same(result.ok, True, f"preflight ({result.detail})")


async def files_last_until_destroy(provider: SandboxProvider) -> None:
    async with _box(provider) as box:
        await box.write("kept", "one")
        await box.acquire()
        same(await box.read("kept"), "one", "after a second acquire")
        for _ in range(2):
            await provider.release(box.name)
        await box.acquire()
        same(await box.read("kept"), "one", "after release")
        for _ in range(2):
            await provider.destroy(box.name)
        await provider.release(box.name)
        await box.acquire()
        same("kept" in await box.names(), False, "a file is there after destroy")


async def sandboxes_are_apart(provider: SandboxProvider) -> None:
    async with _box(provider) as one, _box(provider) as other:
        await one.write("mine", "one")
        await refused(other.read("mine"), FileNotFoundError, "another sandbox's file")
        await provider.destroy(other.name)
        same(await one.read("mine"), "one", "after another sandbox was destroyed")


async def commands_report_and_share_the_files(provider: SandboxProvider) -> None:
    async with _box(provider) as box:
        await box.write("in", "héllo")
        done = await box.run("cat; cat in; echo bad >&2; echo made >out; exit 7")
        same(done, {"stdout": "héllo", "stderr": "bad\n", "exit_code": 7}, "a command's result")
        same(await box.read("out"), "made\n", "a file that a command wrote")


async def only_the_policy_gives_variables(provider: SandboxProvider) -> None:
    host = f"B4_CONFORMANCE_{secrets.token_hex(4)}"
    os.environ[host] = "leaked"
    try:
        async with _box(provider, env={"GIVEN": "a 'b' $c"}) as box:
            done = await box.run(f'echo "$GIVEN|${host}"')
            same(done["stdout"], "a 'b' $c|\n", "the policy's variable, and not the server's")
    finally:
        del os.environ[host]


async def names_and_content_stay_text(provider: SandboxProvider) -> None:
    names = ["-rf", "a b'\"$(echo c)`;", "*", "..é\\n", "line\nbreak\n"]
    async with _box(provider) as box:
        for name in names:
            await box.write(f"new/folder/{name}", f"{name}\0\r\n")
            same(await box.read(f"new/folder/{name}"), f"{name}\0\r\n", f"the file {name!r}")
        same(await box.names("new/folder"), sorted(names), "a listing")
        for content in ("0123456789" * 100_000, ""):
            await box.write("sized", content)
            same(await box.read("sized", len(content)), content, f"a file of {len(content)} bytes")


async def bad_reads_are_errors(provider: SandboxProvider) -> None:
    async with _box(provider) as box:
        await box.write("folder/file", "12345")
        await refused(box.read("missing"), FileNotFoundError, "reading a missing file")
        await refused(box.names("missing"), FileNotFoundError, "listing a missing folder")
        await refused(box.read("folder"), IsADirectoryError, "reading a folder")
        await refused(box.read("folder/file", 4), B4Error, "reading past the limit")


async def links_are_resolved(provider: SandboxProvider) -> None:
    async with _box(provider) as box:
        await box.run("mkdir -p a/b && ln -s a/b near && ln -s /nowhere/x far")
        for name, real in (("near/../new", box.path("a/new")), ("far/y", "/nowhere/x/y")):
            same(await box.handle.filesystem.real_path(box.path(name), box.ctx), real, name)


async def output_is_capped(provider: SandboxProvider) -> None:
    async with _box(provider) as box:
        done = await box.run("yes | head -c 2000000")
        same(0 < len(done["stdout"]) < 2_000_000, True, "part of a long output is kept")
        same(done["exit_code"], 0, "the exit code after a long output")


async def a_timeout_ends_the_children(provider: SandboxProvider) -> None:
    async with _box(provider, timeout_seconds=1) as box:
        done = await box.run(f"echo begun; {_TICKER}")
        same((done["exit_code"], done["stdout"]), (124, "begun\n"), "a command that ran out of time")
        await box.require_still()


async def a_cancel_ends_the_children(provider: SandboxProvider) -> None:
    async with _box(provider) as box:
        task = await box.start_ticking()
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        await box.require_still()


async def release_ends_the_processes(provider: SandboxProvider) -> None:
    async with _box(provider) as box:
        task = await box.start_ticking()
        try:
            await provider.release(box.name)
            await box.acquire()
            await box.require_still()
        finally:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)


CHECKS: tuple[Callable[[SandboxProvider], Awaitable[None]], ...] = (
    preflight_passes,
    files_last_until_destroy,
    sandboxes_are_apart,
    commands_report_and_share_the_files,
    only_the_policy_gives_variables,
    names_and_content_stay_text,
    bad_reads_are_errors,
    links_are_resolved,
    output_is_capped,
    a_timeout_ends_the_children,
    a_cancel_ends_the_children,
    release_ends_the_processes,
)
