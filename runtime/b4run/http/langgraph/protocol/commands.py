"""The commands that start and resume runs. Each becomes the body of an ordinary run."""

import asyncio
from collections.abc import Mapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ....errors import RequestError
from ....runs import Result, Runner
from ...access.threads import Access
from ...bodies import BODY, invalid, read_object
from ...responses import json_response, run_header
from ...settings import ServerSettings
from ..assistants import Assistants
from ..feed import Feed
from ..fields import field, only
from ..joins import Joins
from ..run_bodies import answers_in, context_in
from ..runs import Runs
from ..shapes import error_of, interrupts_of
from .channels import Channels
from .log import RunLog, ending
from .streams import Streams

_RUN = "run"  # in an answer, for its header
# The refusals that the protocol has words for, by reason or status. The gates' stay HTTP errors.
_CODES = {
    "interrupt_set_mismatch": "no_such_interrupt",
    "checkpoint_not_found": "no_such_checkpoint",
    "route_not_found": "invalid_argument",
    "unknown_command": "unknown_command",
    "400": "invalid_argument",
    "409": "unknown_error",
    "501": "not_supported",
}


class Commands:
    def __init__(
        self,
        access: Access,
        runner: Runner,
        assistants: Assistants,
        runs: Runs,
        joins: Joins,
        streams: Streams,
        settings: ServerSettings,
    ) -> None:
        self._access, self._runner, self._runs, self._joins = access, runner, runs, joins
        self._assistants, self._streams, self._settings = assistants, streams, settings

    async def post(self, request: Request) -> Response:
        command = await read_object(request, self._settings.max_body_bytes)
        if type(id := command.get("id")) is not int:
            raise invalid("`id` must be a whole number.")
        try:
            method, params = field(command, "method", str, True), field(command, "params", dict) or {}
            if method == "run.start":
                answer = await self._begin(request, _start_body(params))
            elif method == "input.respond":
                answer = await self._respond(request, params)
            else:
                message = f"`{method[:100]}` is not served. The commands are `run.start` and `input.respond`."
                raise RequestError(400, "unknown_command", message)
        except RequestError as error:
            if not (code := _CODES.get(error.reason) or _CODES.get(str(error.status))):
                raise
            answer = {"type": "error", "error": code, "message": str(error)}
        run_id = answer.pop(_RUN, None)
        return json_response({"type": "success", "id": id, **answer}, headers=run_id and run_header(run_id))

    async def _respond(self, request: Request, params: Mapping[str, Any]) -> dict[str, Any]:
        entries, thread_id = field(params, "responses", list) or [params], request.path_params["id"]
        if not all(isinstance(each, dict) and "response" in each for each in entries):
            raise invalid("Each answer must be an object with `interrupt_id` and `response`.")
        resume = {field(each, "interrupt_id", str, True): each["response"] for each in entries}
        changes = {name: params[name] for name in ("update", "goto") if params.get(name)}
        body = {name: params.get(name) for name in ("config", "context", "metadata")}
        body["command"] = {"resume": resume, **changes}
        request.scope[BODY] = body  # an `Auth` handler judges the run, and not the command around it
        thread, caller = await self._access.authorize_resume(request, "run.resume", thread_id)
        waiting = {each["resumeKey"] for each in thread.waiting}
        if len(resume) < len(entries) or resume.keys() - waiting:
            raise RequestError(409, "interrupt_set_mismatch", "The thread is not waiting for this answer.")
        if resume.keys() == waiting:
            return await self._begin(request, {**body, "assistant_id": thread.route})
        if changes:
            raise invalid("`update` and `goto` must come with the answer to the last interrupt that waits.")
        # The answers are stored, and the run goes on once it has them all.
        for id, payload in answers_in(thread, {"resume": resume}):
            await self._runner.answer(thread, id, payload, caller, context_in(body, thread_id))
            thread, caller = await self._access.authorize_resume(request, "run.resume", thread_id)
        return {"result": {}}

    async def _begin(self, request: Request, body: Mapping[str, Any]) -> dict[str, Any]:
        thread_id, log, feed = request.path_params["id"], RunLog(), Feed(resumable=False)
        channels = Channels(log, feed, is_fork=bool(body.get("checkpoint_id")))
        run, running = await self._runs.begin(request, "run.stream", body, feed, channels)
        if self._runner.live_run(thread_id) is not run:
            # The route could not be prepared, so the thread and its streams will never hear of the run.
            return {
                "type": "error",
                "error": "unknown_error",
                "message": _error_in(await running),
                _RUN: run.id,
            }
        log.begin(run.id, run.route)
        answer = {"result": {"run_id": run.id}, "meta": {"applied_through_seq": log.seq - 1}, _RUN: run.id}
        log.thread = await self._runner.find(thread_id)
        self._streams.announce(thread_id, log)
        self._joins.spawn(self._finish(thread_id, log, running))
        return answer

    async def _finish(self, thread_id: str, log: RunLog, running: asyncio.Task[Result]) -> None:
        try:
            result = await running
            stopped = result.paused or result.cancelled
            for method, data in ending(interrupts_of(result.interrupts), stopped, _error_in(result)):
                log.add(method, data)
        finally:
            log.end()
            self._streams.retire(thread_id, log)


def _error_in(result: Result) -> str | None:
    return None if result.error is None else "{error}: {message}".format(**error_of(result.error))


def _start_body(params: Mapping[str, Any]) -> dict[str, Any]:
    passed = ("assistant_id", "input", "context", "metadata", "langsmith_tracer")
    only(params, *passed, "config", "multitask_strategy", "multitaskStrategy")
    config = field(params, "config", dict) or {}
    configurable = dict(field(config, "configurable", dict) or {})
    return {name: params.get(name) for name in passed} | {
        "checkpoint_id": configurable.pop("checkpoint_id", None),
        "config": {**config, "configurable": configurable},
        "multitask_strategy": params.get("multitask_strategy")
        or params.get("multitaskStrategy")
        or "enqueue",
        "if_not_exists": "create",
    }
