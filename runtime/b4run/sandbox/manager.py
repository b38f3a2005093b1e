"""One sandbox for each thread: started at first use, released when idle, destroyed with the thread."""

import asyncio
import base64
import contextvars
import hashlib
import io
import json
import os
import tarfile
import threading
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass, field
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from ..api.sandbox import SandboxSettings
from ..api.sandbox_provider import SandboxHandle
from ..contract.codes import Code
from ..errors import B4Error, describe
from ..stores import Thread
from ..support import workers
from ..support.logs import log
from ..workspace import BackendContext
from .policy import policy_of, preflight

_T = TypeVar("_T")
_WAIT_SECONDS = 15  # for a provider to clean up, before a deletion answers or the server exits
# Backends write only text, and one archive is one round trip. It stays until the copy is whole.
_ARCHIVE = ".b4-seed"
_UNPACK = f"set -o pipefail; base64 -d < {_ARCHIVE} | tar -xzf - && rm {_ARCHIVE}"
_OF_A_NEW_VOLUME = {"lost+found"}


async def _seed(handle: SandboxHandle, folder: str, ctx: BackendContext) -> None:
    """Gives an empty sandbox a copy of the app's `workspace/`."""
    if not await asyncio.to_thread(lambda: os.path.isdir(folder) and os.listdir(folder)):
        return
    files, root = handle.filesystem, handle.workspace_root
    present = set(await workers.call(files.list_dir, root, ctx)) - _OF_A_NEW_VOLUME
    if present and _ARCHIVE not in present:
        return
    archive = await asyncio.to_thread(_pack, folder)
    if unpack := getattr(files, "unpack_archive", None):  # of a sandbox that runs no programs
        await workers.call(unpack, archive, ctx)
        return
    await workers.call(files.write_file, f"{root}/{_ARCHIVE}", base64.b64encode(archive).decode(), ctx)
    done = await workers.call(handle.exec.run_command, _UNPACK, ctx)
    if done["exit_code"]:
        raise B4Error(f"workspace/ could not be copied in with base64 and tar: {done['stderr'].strip()}")


def _pack(folder: str) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name in sorted(os.listdir(folder)):
            archive.add(os.path.join(folder, name), name, filter=_for_any_user)
    return packed.getvalue()


def _for_any_user(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """A bundle is often deployed read-only, and its owner means nothing in a sandbox."""
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def sandbox_name(app: str, thread: Thread) -> str:
    """The time of creation sets a thread apart from a deleted one of that id, whose files may remain."""
    identity = json.dumps([app, thread.thread_id, thread.created_at])
    return "b4-" + hashlib.sha256(identity.encode()).hexdigest()[:40]


@dataclass(eq=False)
class _Slot:
    name: str
    loop: asyncio.AbstractEventLoop
    is_busy_elsewhere: Callable[[], Awaitable[bool]]
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # held to acquire, release or destroy
    handle: SandboxHandle | None = None
    calls: int = 0
    timer: asyncio.TimerHandle | None = None
    is_seeded: bool = False
    is_deleted: bool = False


class SandboxManager:
    """A run is known by its `cancelled` event, which its tools and subagents share and no client can name."""

    def __init__(self, app: str, settings: SandboxSettings, seed_folder: str | None = None) -> None:
        self.seed_folder = seed_folder
        self.on_acquire: Callable[[str], object] = lambda name: None
        self._app = app
        self._settings = settings
        self._provider = settings["provider"]
        self._policy = policy_of(settings)
        self._idle_seconds = settings.get("idle_timeout_seconds", 600)
        self._is_checked = False
        self._slots: WeakValueDictionary[str, _Slot] = WeakValueDictionary()
        self._runs: WeakKeyDictionary[threading.Event, _Slot] = WeakKeyDictionary()
        self._warm: set[_Slot] = set()  # those that may have something to release
        self._undestroyed: set[str] = set()
        self._chores: set[asyncio.Task[None]] = set()

    async def open(self) -> None:
        if not self._is_checked:
            for warning in await preflight(self._settings):
                log.warning("Sandbox: %s", warning)
            self._is_checked = True

    def admit(
        self, thread: Thread, run: threading.Event, is_busy_elsewhere: Callable[[], Awaitable[bool]]
    ) -> None:
        """Lets a run use its thread's sandbox. It starts nothing."""
        name = sandbox_name(self._app, thread)
        slot = self._slots.setdefault(name, _Slot(name, asyncio.get_running_loop(), is_busy_elsewhere))
        slot.handle = None  # another replica may have released it since the last run
        self._runs[run] = slot

    async def use(
        self, run: threading.Event, thread_id: str, work: Callable[[SandboxHandle], Awaitable[_T]]
    ) -> _T:
        if (slot := self._runs.get(run)) is None:
            raise B4Error("Only a run on a thread has a sandbox.", Code.SANDBOX_UNAVAILABLE)
        using = self._use(slot, run, thread_id, work)
        if slot.loop is asyncio.get_running_loop():
            return await using
        # A sync tool reaches `ctx.fs` through a loop of its own.
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(using, slot.loop))

    async def thread_deleted(self, thread: Thread) -> None:
        await self.destroy(sandbox_name(self._app, thread))

    async def destroy(self, name: str) -> None:
        """Also one that this process never used. It goes on if the caller leaves, and a failure is logged."""
        await asyncio.wait([self._begin(self._destroy(name))], timeout=_WAIT_SECONDS)

    async def close(self) -> None:
        for slot in self._warm:
            self._begin(self._release(slot, is_closing=True))
        for name in self._undestroyed:
            self._begin(self._destroy(name))
        if self._chores:
            await asyncio.wait(self._chores, timeout=_WAIT_SECONDS)

    async def _use(
        self,
        slot: _Slot,
        run: threading.Event,
        thread_id: str,
        work: Callable[[SandboxHandle], Awaitable[_T]],
    ) -> _T:
        slot.calls += 1
        _stop_timer(slot)
        try:
            async with slot.lock:
                if slot.is_deleted:
                    raise B4Error("The thread was deleted, with its sandbox.", Code.SANDBOX_UNAVAILABLE)
                handle = slot.handle = slot.handle or await self._acquire(slot, run, thread_id)
            try:
                return await work(handle)
            except Exception as error:
                if _may_be_gone(error):
                    slot.handle = None
                raise
        finally:
            slot.calls -= 1
            self._start_timer(slot)

    async def _acquire(self, slot: _Slot, run: threading.Event, thread_id: str) -> SandboxHandle:
        self._warm.add(slot)  # first: an attempt that fails or is cancelled can leave processes
        self.on_acquire(slot.name)
        try:
            handle: SandboxHandle = await workers.call(self._provider.acquire, slot.name, self._policy)
            if self.seed_folder and not slot.is_seeded:
                await _seed(handle, self.seed_folder, BackendContext(handle.workspace_root, thread_id, run))
                slot.is_seeded = True
        except Exception as error:
            why = describe(error).removeprefix(f"{Code.SANDBOX_UNAVAILABLE}: ")
            failure = B4Error(f"The sandbox cannot be started: {why}", Code.SANDBOX_UNAVAILABLE)
            log.error("%s (%s)", failure, slot.name)  # the model sees it too, but cannot mend it
            raise failure from error
        return handle

    def _start_timer(self, slot: _Slot) -> None:
        _stop_timer(slot)
        if not slot.calls and slot in self._warm:
            slot.timer = slot.loop.call_later(
                self._idle_seconds, lambda: self._begin(self._release(slot)), context=contextvars.Context()
            )

    async def _release(self, slot: _Slot, is_closing: bool = False) -> None:
        async with slot.lock:
            if slot not in self._warm or (slot.calls and not is_closing):
                return
            _stop_timer(slot)
            try:
                if not await slot.is_busy_elsewhere():
                    slot.handle, slot.is_seeded = None, False
                    await workers.call(self._provider.release, slot.name)
                    self._warm.discard(slot)
            except Exception as error:
                log.warning("The sandbox %s could not be released: %s", slot.name, describe(error))
            if not is_closing:
                self._start_timer(slot)  # to try again, if it is still warm

    async def _destroy(self, name: str) -> None:
        if slot := self._slots.pop(name, None):
            slot.is_deleted = True
        async with slot.lock if slot else asyncio.Lock():
            try:
                await workers.call(self._provider.destroy, name)
            except Exception as error:
                self._undestroyed.add(name)
                log.error("The sandbox %s of a deleted thread was not destroyed: %s", name, describe(error))
            else:
                self._undestroyed.discard(name)
                if slot:
                    _stop_timer(slot)
                    self._warm.discard(slot)

    def _begin(self, chore: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(chore, context=contextvars.Context())
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)
        return task


def _stop_timer(slot: _Slot) -> None:
    if slot.timer:
        slot.timer.cancel()
        slot.timer = None


def _may_be_gone(error: Exception) -> bool:
    """A missing or oversized file says nothing about the sandbox."""
    if isinstance(error, B4Error):
        return error.code is Code.SANDBOX_UNAVAILABLE
    return isinstance(error, ConnectionError) or not isinstance(error, OSError)
