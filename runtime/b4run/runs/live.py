"""The runs of this process, and how each is stopped: from here, from another replica, or at shutdown."""

import asyncio
import contextlib
import time
from collections.abc import Coroutine
from typing import Any

from ..errors import StoreError
from ..stores import Store, Thread
from .run import Run

_POLL_SECONDS = 0.25  # for what another process does
_CANCEL_SECONDS = 5.0  # how long to wait for a cancelled run to stop


def is_running(claimed: Thread, now: Thread | None) -> bool:
    """Whether the same run still has the thread, whose metadata can change meanwhile."""
    return now is not None and (now.status, now.revision) == ("busy", claimed.revision)


class LiveRuns:
    def __init__(self) -> None:
        self._tasks: dict[Run, asyncio.Task[None]] = {}
        self._listener: asyncio.Task[None] | None = None

    def of(self, thread_id: str) -> list[Run]:
        """Newest first. There is more than one only while a run that lost its lease is stopping."""
        return [run for run in reversed(self._tasks) if run.thread_id == thread_id]

    def claims(self) -> set[str]:
        """The revisions of the threads that these runs hold."""
        return {run.revision for run in self._tasks}

    def __len__(self) -> int:
        return len(self._tasks)

    def add(self, run: Run, work: Coroutine[Any, Any, None], store: Store) -> None:
        for earlier in self.of(run.thread_id):  # it has lost the thread, and may not know yet
            earlier.cancel()
        self._tasks[run] = asyncio.create_task(work)
        if not self._listener or self._listener.done():
            self._listener = asyncio.create_task(self._listen_for_cancels(store))

    def remove(self, run: Run) -> None:
        del self._tasks[run]

    async def stop(self, thread: Thread, store: Store) -> Thread | None:
        """Cancels a busy thread's run, here or in another process, and returns the thread afterwards."""
        if (runs := self.of(thread.thread_id)) and runs[0].claim == thread.revision:
            runs[0].cancel()
            task = self._tasks[runs[0]]
            if not (await asyncio.wait([task], timeout=_CANCEL_SECONDS))[0]:
                runs[0].cancel(again=True)
                await asyncio.wait([task], timeout=_POLL_SECONDS * 4)
            return await store.get(thread.thread_id)
        await store.request_cancel(thread)
        deadline = time.monotonic() + _CANCEL_SECONDS
        while is_running(thread, now := await store.get(thread.thread_id)) and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS / 5)
        return now

    async def drain(self, seconds: float) -> None:
        """Gives the runs this long to finish, and cancels the rest."""
        if self._tasks and seconds:
            await asyncio.wait(self._tasks.values(), timeout=seconds)
        for run in self._tasks:
            run.is_cut_short |= not run.cancelled.is_set()
            run.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks.values(), timeout=_CANCEL_SECONDS)

    def close(self) -> None:
        if self._listener:
            self._listener.cancel()

    async def _listen_for_cancels(self, store: Store) -> None:
        while self._tasks:
            await asyncio.sleep(_POLL_SECONDS)
            with contextlib.suppress(StoreError):  # the runs themselves report a failing store
                for thread_id in await store.cancel_requests():
                    for run in self.of(thread_id):
                        run.cancel()
