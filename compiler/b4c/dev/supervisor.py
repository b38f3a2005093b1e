"""Keeps a server running for the newest sources that work, and a spare process ready for the next save."""

import asyncio
import contextlib
import functools
import gc
import itertools
import math
import socket
import time
from collections.abc import Callable
from typing import NamedTuple

import watchfiles

from b4c.errors import EnvironmentFault

from .child import Child
from .imports import Phase
from .listener import address, relay, stop_signal
from .sources import SETTINGS, SourceWatcher
from .spare import Refusal, list_installed

_SETTLE_SECONDS = 0.03  # an editor saves in several steps, and a formatter may follow
_LOOK_SECONDS = 1.0
_SPARE_DELAY_SECONDS = 0.3  # the request that waited for the new server goes first


class ServerBuild(NamedTuple):
    write: Callable[[str], object]  # the bundle, into the folder given
    environment: dict[str, str]


class StartFailure(NamedTuple):
    reason: str
    serves_old_code: bool


# It tells the watcher what it reads even if it fails, because the fix may be there.
Builder = Callable[[SourceWatcher], ServerBuild | None]


class Supervisor:
    def __init__(self, root: str, bundles: str, build: Builder, tell: Callable[[str], None]) -> None:
        """`build` shows its own diagnostics, and gives None after an error.

        The path of each bundle is `bundles` and a number.
        """
        self._root, self._bundles, self._build, self._tell = root, bundles, build, tell
        self._sources = SourceWatcher(root)
        self._refreshing = asyncio.Lock()
        self._current: Child | None = None
        self._children: set[Child] = set()
        self._spare: Child | None = None
        self._preparing: asyncio.Task[None] | None = None
        self._written: set[str] = set()
        self._left_out: set[str] = set()  # the modules that must not be imported before the app
        self._stable_phases = math.inf  # nor must those of any phase after this many
        self._url = ""
        self._has_started = False
        self._installed: set[str] = set()  # as the latest start began
        self.failure: StartFailure | None = None  # of the latest start, unless diagnostics explain it

    async def run(self, listener: socket.socket, note: str) -> None:
        """Until SIGINT, SIGTERM or SIGHUP. `note` is told after the address."""
        gc.set_threshold(10_000)  # other commands hardly collect garbage, but this one runs all day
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
            if self._preparing:
                self._preparing.cancel()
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

    async def fresh_child(self) -> Child | None:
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
                if not set(SETTINGS).isdisjoint(changed + self._sources.changes()):
                    self._drop_spare()
                    self._left_out, self._stable_phases = set(), math.inf
                if self._has_started:
                    self._tell(
                        changed[0] + (f" and {len(changed) - 1} more" if changed[1:] else "") + " changed"
                    )
                await self._restart()
            if self.failure and list_installed() != self._installed:  # the missing package may have come
                self._tell("the installed packages changed")
                self._drop_spare()
                await self._restart()

    async def _restart(self) -> None:
        started, self._has_started = time.monotonic(), True
        reason, self._installed = None, list_installed()
        bundle = self._spare.bundle if self._spare else self._free_bundle()
        try:
            if build := await asyncio.to_thread(self._build, self._sources):
                await self._write(build, bundle)
        except (EnvironmentFault, OSError) as fault:
            self._tell(f"error: {fault}")
            build, reason = None, str(fault)
        if self._sources.closed:
            return
        if build:
            child, is_ready = await self._start(bundle, build.environment)
            if self._sources.closed:
                return
            if self._preparing:
                self._preparing.cancel()
            self._preparing = asyncio.create_task(self._prepare_spare(build))
            if is_ready is None:
                return
            if is_ready:
                if self._current:
                    self._current.retire()
                self._current, self.failure = child, None
                self._tell(f"ready at {self._url} ({time.monotonic() - started:.1f} s)")
                return
            reason = child.failure_reason()
        self.failure = None if reason is None else StartFailure(reason, self._current is not None)
        self._tell("the last good server is still serving" if self._current else "waiting for a fix")

    async def _start(self, bundle: str, environment: dict[str, str]) -> tuple[Child, bool | None]:
        """In the spare if that can serve the app, and otherwise in a new process."""
        refusal = None
        if (spare := self._spare) and spare.is_running and spare.environment == environment:
            self._spare = None
            is_ready = await self._serve(spare)
            if refusal := spare.refusal:
                self._tell(f"starting afresh, because {refusal.reason}")
                self._left_out.update(refusal.modules)
            if is_ready is not False or spare.failure or self._sources.closed:
                return spare, is_ready
        self._drop_spare()
        child = self._spawn(bundle, environment)
        is_ready = await self._serve(child)
        if refusal and refusal.variables and is_ready:
            self._stable_phases = _first_unstable_phase(refusal, child.plan)
        return child, is_ready

    async def _serve(self, child: Child) -> bool | None:
        """Whether it started, or None if another save came first."""
        ready = asyncio.create_task(child.serve())
        while not (await asyncio.wait([ready], timeout=_LOOK_SECONDS))[0]:
            if self._sources.changes(remember=False):  # an import that hangs must not outlast its fix
                child.retire()
                return None
        return ready.result()

    async def _prepare_spare(self, build: ServerBuild) -> None:
        """Has a process import what the current server did, less whatever turns out to need the app."""
        await asyncio.sleep(_SPARE_DELAY_SECONDS)
        while build.environment.get("B4_DEV_SPARE") != "off":
            async with self._refreshing:
                self._drop_spare()
                if not self._plan(bundle := self._free_bundle()):
                    return
                try:
                    if bundle not in self._written:
                        await self._write(build, bundle)  # the spare imports the bundle's runtime too
                    spare = self._spare = self._spawn(bundle, build.environment)
                except (EnvironmentFault, OSError):  # the next save will meet it too, and report it
                    return
            while spare is self._spare and spare.is_running:
                spare.warm(self._plan(bundle))  # it grows as the server's first turns import more
                await asyncio.sleep(_SPARE_DELAY_SECONDS)
            if spare is not self._spare or not (refusal := spare.refusal):
                return
            self._left_out.update(refusal.modules)

    def _plan(self, bundle: str) -> list[Phase]:
        if not (current := self._current):
            return []
        plan = [
            Phase(
                {name: value and value.replace(current.bundle, bundle) for name, value in variables.items()},
                statements,
                [name for name in modules if name not in self._left_out and index < self._stable_phases],
            )
            for index, (variables, statements, modules) in enumerate(current.plan)
        ]
        return plan if any(phase.modules for phase in plan) else []

    def _spawn(self, bundle: str, environment: dict[str, str]) -> Child:
        child = Child(bundle, self._root, environment)
        self._children = {child, *(each for each in self._children if not each.is_gone)}
        return child

    def _drop_spare(self) -> None:
        if self._spare:
            self._spare.retire()
            self._spare = None

    def _free_bundle(self) -> str:
        in_use = {child.bundle for child in self._children if child.is_running}
        folders = (f"{self._bundles}{number}" for number in itertools.count(1))
        return next(each for each in folders if each not in in_use)

    async def _write(self, build: ServerBuild, bundle: str) -> None:
        await asyncio.to_thread(build.write, bundle)
        self._written.add(bundle)


def _first_unstable_phase(refusal: Refusal, plan: list[Phase]) -> float:
    """The first with a value that differed between two starts of one bundle, such as a time."""
    pairs = enumerate(zip(refusal.variables, plan, strict=False))
    return next((index for index, (variables, phase) in pairs if variables != phase.variables), math.inf)
