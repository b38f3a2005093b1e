"""The gates of a background submit, for both wires. They come first, also where background runs are off."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

from starlette.requests import Request

from ...errors import RequestError
from ...runs import Runner
from ...runs.approvals import Answers
from ...runs.background_run import BackgroundRun, Strategy
from ...runs.planning import PLAIN, Options
from ...stores import Thread
from ..bodies import invalid
from .threads import Access

if TYPE_CHECKING:
    from ...background import BackgroundService

_MOST_KEY = 256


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
            if options.after_seconds:  # a run that schedules its own next one is no runaway recursion
                caller = replace(caller, depth=0)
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

    async def open_runs(self) -> Sequence[BackgroundRun]:
        """Of every thread. The caller must authorize each."""
        return await self._background().open_runs() if self._runner.background else ()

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
