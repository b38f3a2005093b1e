"""Keeps a server running for the newest sources that work."""

import asyncio
import contextlib
import functools
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import watchfiles

from b4c.errors import EnvironmentFault

from .listener import address, relay, stop_signal
from .sources import SourceWatcher

_SETTLE_SECONDS = 0.03  # an editor saves in several steps, and a formatter may follow
_LOOK_SECONDS = 1.0
_GRACE_SECONDS = 5.0
_EXIT_SECONDS = 3.0


class _Child:
    """One server process, as the supervisor sees it."""

    def __init__(self, bundle: str, cwd: str, environment: dict[str, str]) -> None:
        self.bundle, self.environment = bundle, environment
        milliseconds = environment.get("B4_DEV_SHUTDOWN_TIMEOUT_MS", "")
        self._grace = int(milliseconds) / 1000 if milliseconds.isdecimal() else _GRACE_SECONDS
        self._stopping: asyncio.Task[None] | None = None
        self._reason_file = f"{bundle}.failure"
        Path(self._reason_file).unlink(missing_ok=True)
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            self.port: int = listener.getsockname()[1]
            self._process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-u",
                    "-m",
                    "b4c.dev.host",
                    bundle,
                    str(listener.fileno()),
                    self._reason_file,
                ],
                cwd=cwd,
                env=environment | {"B4_DRAIN_SECONDS": str(self._grace)},
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,  # the child leaves when this closes, even if we are killed
                start_new_session=True,  # Ctrl-C comes to us alone, and we stop it in good order
            )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def is_gone(self) -> bool:
        return self._stopping is not None and self._stopping.done()

    async def ready(self) -> bool:
        """The probe waits in the socket's queue until the child answers it or dies."""
        with contextlib.suppress(OSError):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            with contextlib.closing(writer):
                writer.write(b"GET /healthz HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n")
                if b" 200 " in await reader.readline():
                    return True
        await self.stop()
        return False

    def failure_reason(self) -> str:
        """For a child that did not get ready."""
        with contextlib.suppress(OSError):
            return Path(self._reason_file).read_text("utf-8")
        return f"The server ended with status {self._process.returncode}. The terminal may say why."

    def retire(self) -> None:
        """Starts to stop it. Runs in flight get a short time to finish."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())

    async def stop(self) -> None:
        self.retire()
        assert self._stopping
        await asyncio.shield(self._stopping)

    async def _stop(self) -> None:
        self._process.terminate()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._grace + _EXIT_SECONDS):
                while self.is_running:
                    await asyncio.sleep(0.01)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with whatever its tools started
        self._process.communicate()


class ServerBuild(NamedTuple):
    bundle: str
    environment: dict[str, str]


class StartFailure(NamedTuple):
    reason: str
    serves_old_code: bool


# Gets the bundles that servers still read, and must write to another folder. It tells the watcher what
# it reads even if it fails, because the fix may be there.
Builder = Callable[[set[str], SourceWatcher], ServerBuild | None]


class Supervisor:
    def __init__(self, root: str, build: Builder, tell: Callable[[str], None]) -> None:
        """`build` shows its own diagnostics, and gives None after an error."""
        self._root, self._build, self._tell = root, build, tell
        self._sources = SourceWatcher(root)
        self._refreshing = asyncio.Lock()
        self._current: _Child | None = None
        self._children: set[_Child] = set()
        self._url = ""
        self._has_started = False
        self.failure: StartFailure | None = None  # of the latest start, unless diagnostics explain it

    async def run(self, listener: socket.socket, note: str) -> None:
        """Until SIGINT, SIGTERM or SIGHUP. `note` is told after the address."""
        stop = stop_signal()
        self._url = address(listener)
        self._tell(f"listening at {self._url}")
        self._tell(note)
        server = await asyncio.start_server(functools.partial(relay, self._fresh_port), sock=listener)
        watching, stopping = asyncio.create_task(self._watch(stop)), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([watching, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            server.close()
            watching.cancel()
            self._sources.close()
            await asyncio.gather(*(child.stop() for child in self._children))
        with contextlib.suppress(asyncio.CancelledError):
            await watching

    async def _watch(self, stop: asyncio.Event) -> None:
        await self._refresh()
        while not stop.is_set():
            # Events only say when to look: the watcher decides what changed. Looking now and then as well
            # covers disks that send none, and the moment between one watch and the next.
            watched = self._sources.watched()
            changes = watchfiles.awatch(
                *watched,
                watch_filter=None,
                recursive=False,
                step=10,
                stop_event=stop,
                rust_timeout=int(_LOOK_SECONDS * 1000),
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            try:
                async with contextlib.aclosing(changes):
                    async for _ in changes:
                        await self._refresh()
                        if self._sources.watched() != watched:
                            break
            except OSError:  # a folder has gone, or the system has no watches left
                await asyncio.sleep(_LOOK_SECONDS)
                await self._refresh()

    async def _fresh_port(self) -> int | None:
        child = await self.fresh_child()
        return child.port if child else None

    async def fresh_child(self) -> _Child | None:
        """A request can arrive before the watcher's news of a save, so it looks for itself."""
        await self._refresh(revive=True)
        return self._current if self._current and self._current.is_running else None

    async def _refresh(self, revive: bool = False) -> None:
        async with self._refreshing:
            if revive and self._current and not self._current.is_running:
                self._current.retire()
                self._current = None
                self._tell("the server has stopped; starting it again")
                await self._restart()
            while changed := self._sources.changes():
                await asyncio.sleep(_SETTLE_SECONDS)
                self._sources.changes()
                if self._has_started:
                    self._tell(
                        changed[0] + (f" and {len(changed) - 1} more" if changed[1:] else "") + " changed"
                    )
                await self._restart()

    async def _restart(self) -> None:
        started, self._has_started = time.monotonic(), True
        reason = None
        in_use = {child.bundle for child in self._children if child.is_running}
        try:
            build = await asyncio.to_thread(self._build, in_use, self._sources)
        except (EnvironmentFault, OSError) as fault:
            self._tell(f"error: {fault}")
            build, reason = None, str(fault)
        if self._sources.closed:
            return
        if build:
            child = _Child(build.bundle, self._root, build.environment)
            self._children = {child, *(each for each in self._children if not each.is_gone)}
            ready = asyncio.create_task(child.ready())
            while not (await asyncio.wait([ready], timeout=_LOOK_SECONDS))[0]:
                if self._sources.changes(remember=False):  # an import that hangs must not outlast its fix
                    child.retire()
                    return
            if ready.result():
                if self._current:
                    self._current.retire()
                self._current, self.failure = child, None
                self._tell(f"ready at {self._url} ({time.monotonic() - started:.1f} s)")
                return
            reason = child.failure_reason()
        self.failure = None if reason is None else StartFailure(reason, self._current is not None)
        if not self._sources.closed:
            self._tell("the last good server is still serving" if self._current else "waiting for a fix")
