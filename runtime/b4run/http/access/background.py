"""The gates of background runs, for both wires. They come first, also where background runs are off."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast, get_args

from starlette.requests import Request

from ...errors import RequestError
from ...runs import Runner, refusals
from ...runs.approvals import Answers, awaits_approval
from ...runs.background_run import BackgroundRun, RunStatus, Strategy
from ...runs.planning import PLAIN, Options
from ...stores import Thread
from ..bodies import invalid
from .thread_policy import Ask
from .threads import Access

if TYPE_CHECKING:
    from ...background import BackgroundService

STATUSES: tuple[str, ...] = get_args(RunStatus)
_MOST_KEY = 256
_POLL_SECONDS = 1


class BackgroundAccess:
    def __init__(self, access: Access, runner: Runner) -> None:
        self._access, self._runner = access, runner

    async def submit(
        self,
        request: Request,
        operation: str,
        thread_id: str,
        route: str,
        input: Any,
        context: Mapping[str, Any],
        strategy: Strategy = "enqueue",
        metadata: Mapping[str, Any] | None = None,
        creates: bool = True,
        options: Options = PLAIN,
    ) -> BackgroundRun:
        key = _key_of(request)
        while True:
            thread, caller, is_new = await self._access.authorize_run(
                request, operation, thread_id, route, options.judged(input), creates
            )
            if strategy in ("interrupt", "rollback") and not is_new:
                await self._access.require_cancel(request, thread)
            try:
                return await self._background().submit(
                    thread,
                    route,
                    input,
                    caller,
                    is_new,
                    context,
                    idempotency_key=key,
                    strategy=strategy,
                    metadata={**(metadata or {}), **caller.metadata},
                    options=options,
                )
            except RequestError as error:
                # If another request has just made the thread, that one must be judged.
                if not (is_new and error.reason == "run_in_flight" and await self._runner.find(thread_id)):
                    raise

    async def resume(
        self,
        request: Request,
        thread_id: str,
        command: Any,
        answers: Callable[[Thread], Answers],
        context: Mapping[str, Any],
        metadata: Mapping[str, Any],
        options: Options = PLAIN,
    ) -> BackgroundRun:
        key = _key_of(request)
        thread, caller = await self._access.authorize_resume(request, "run.resume", thread_id, options)
        if key and (first := await self._background().resumed(thread, key, command, context)):
            return first  # its question is no longer pending
        return await self._background().submit(
            thread,
            thread.route or "",
            None,
            caller,
            False,
            context,
            idempotency_key=key,
            metadata={**metadata, **caller.metadata},
            answers=answers(thread),
            command=command,
            options=options,
        )

    async def get(
        self, request: Request, operation: str, known: BackgroundRun | None = None
    ) -> BackgroundRun | None:
        """The run that the path names, or `known` as it is now."""
        path = {"id": known.thread_id, "run": known.run_id} if known else request.path_params

        async def load(thread: Thread) -> BackgroundRun | None:
            run = await self._background().get(thread, path["run"])
            await self._admit(request, thread, [run] if run else [])
            return run

        return await self._access.read_with(request, operation, path["id"], load)

    async def recent(
        self, request: Request, operation: str, limit: int, offset: int, status: Any
    ) -> Sequence[BackgroundRun]:
        async def load(thread: Thread) -> Sequence[BackgroundRun]:
            runs = await self._background().list(thread, limit, offset, status)
            await self._admit(request, thread, runs)
            return runs

        return await self._access.read_with(request, operation, request.path_params["id"], load)

    async def ended(self, request: Request, run: BackgroundRun) -> BackgroundRun | None:
        """Waits for a run that the gates have given out. None if the client leaves first."""
        if run.has_ended:
            return run
        if not (thread := await self._runner.find(run.thread_id)):
            raise refusals.unknown_thread()
        ending = asyncio.create_task(self._background().join(thread, run.run_id))
        try:
            while not (await asyncio.wait([ending], timeout=_POLL_SECONDS))[0]:
                if await request.is_disconnected():
                    return None
            return ending.result()
        finally:
            ending.cancel()

    async def cancel(
        self, request: Request, thread_id: str, run_id: str, rolls_back: bool = False
    ) -> BackgroundRun | None:
        thread, _ = await self._access.authorize_update(Ask(request, "thread.cancel"), thread_id)
        background = self._background()
        if not (run := await background.get(thread, run_id)):
            return None
        if run.status == "interrupted" and awaits_approval(thread):
            await self._access.cancel(request, thread_id, awaits_approval)
            return run
        if run.has_ended:
            raise RequestError(409, "no_run_in_flight", "The run has ended already.")
        return await background.cancel(thread, run_id, rolls_back)

    async def delete(self, thread: Thread, run_id: str) -> None:
        """The caller must have authorized it."""
        if self._runner.background:
            await self._background().delete(thread, run_id)

    async def open_runs(self) -> Sequence[BackgroundRun]:
        """Of every thread. The caller must authorize each."""
        return await self._background().open_runs() if self._runner.background else ()

    async def _admit(self, request: Request, thread: Thread, runs: Sequence[BackgroundRun]) -> None:
        """A run can have a route or parameters that the thread does not have yet, or has no longer."""
        judged = [(route, dict(thread.params)) for route in thread.routes]
        for run in runs:
            source = (run.route, {**thread.params, **run.params})
            if source not in judged:
                await self._access.require_route(request, *source)
                judged.append(source)

    def _background(self) -> "BackgroundService":
        if self._runner.background is None:
            hint = "Set `Config(background={})` in b4_config.py, and build for the `server` target."
            raise RequestError(409, "background_disabled", f"Background runs are off. {hint}", hint=hint)
        return cast("BackgroundService", self._runner.background)  # the queue that `create_app` gave it


def _key_of(request: Request) -> str | None:
    key = request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= _MOST_KEY:
        raise invalid(f"`Idempotency-Key` must be 1 to {_MOST_KEY} characters.")
    return key
