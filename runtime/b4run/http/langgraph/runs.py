"""Starts runs, through the same gates as the main wire."""

import asyncio
import contextlib
import re
import uuid
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from ...errors import InvalidValues, RequestError, StoreError
from ...graphs.prompts import payloads_by_id
from ...runs import Result, Run, Runner, refusals
from ...runs.options import Options
from ...stores import Thread
from ..access import Access, Answers
from ..bodies import context_of, metadata_of, read_object
from ..responses import failure, json_response
from ..settings import Settings
from .assistants import Assistants
from .feed import Feed, run_id, stream_response
from .fields import checkpoint_of, choice, field, invalid, number, only, strings
from .joins import Joins, Record
from .shapes import interrupts_of, plain
from .translator import INTERRUPT, MODES, Translator

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")
_SERVED = (
    *("assistant_id", "input", "command", "config", "context", "metadata", "checkpoint", "checkpoint_id"),
    *("stream_mode", "stream_subgraphs", "stream_resumable", "multitask_strategy", "if_not_exists"),
    *("on_disconnect", "on_completion"),
    *("durability", "checkpoint_during", "strict_resume"),  # every run is as durable and strict as these ask
)


class Runs:
    def __init__(
        self, access: Access, runner: Runner, assistants: Assistants, joins: Joins, settings: Settings
    ) -> None:
        self._access, self._runner, self._assistants = access, runner, assistants
        self._joins, self._settings = joins, settings

    async def stream(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        cancels, feed = _cancels(body), Feed(bool(field(body, "stream_resumable", bool)))
        translator = Translator(_modes(body), bool(field(body, "stream_subgraphs", bool)), feed.send)
        record, _ = await self._begin(request, "run.stream", body, feed, translator)
        frames = self._joins.frames(request, record, feed, cancels)
        feed.send("", "metadata", {"run_id": record.id, "attempt": 1})
        return stream_response(frames, _location(record))

    async def wait(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        cancels, feed = _cancels(body), Feed(resumable=False)
        translator = Translator(["values"], False, feed.send)  # for those who join
        record, ending = await self._begin(request, "run.wait", body, feed, translator)
        while cancels and not (await asyncio.wait([ending], timeout=0.25))[0]:
            if await request.is_disconnected():
                await self._joins.abandon(request, record)
                break
        result: Result = await asyncio.shield(ending)
        output = plain(result.output)
        if record.error:
            output = {"__error__": record.error}
        elif result.cancelled:
            raise RequestError(409, "run_cancelled", "The run was cancelled.")
        elif result.interrupts:
            output[INTERRUPT] = interrupts_of(result.interrupts)
        return json_response(output, headers=_location(record))

    async def update_state(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "values", "checkpoint", "checkpoint_id")
        values, id = field(body, "values", dict, True), request.path_params["id"]
        options = Options(checkpoint_id=_fork(body), writes_only=True)
        thread = await self._access.read(request, "thread.get", id)
        if not (route := thread.route or self._assistants.key_of(thread.metadata.get("route"))):
            raise refusals.never_run()
        run = await self._access.start(request, "thread.update_state", id, route, values, {}, options, False)
        if (result := await run.result()).error is not None:
            return failure(result.error)
        if result.cancelled:
            raise RequestError(409, "run_cancelled", "The update was cancelled.")
        written = {"thread_id": id, "checkpoint_ns": "", "checkpoint_id": result.output}
        return json_response({"checkpoint": written, "configurable": written, "checkpoint_id": result.output})

    async def _begin(
        self, request: Request, operation: str, body: Mapping[str, Any], feed: Feed, translator: Translator
    ) -> tuple[Record, asyncio.Task[Result]]:
        """The run has not taken a step by the time this returns."""
        only(body, *_SERVED)
        metadata, given_id = metadata_of(body), request.path_params.get("id")
        is_temporary = choice(body, "on_completion", "delete", "keep") == "delete" and not given_id
        strategy = choice(body, "multitask_strategy", "reject", "interrupt", "enqueue", "rollback")
        thread_id = given_id or str(uuid.uuid4())
        options = Options(checkpoint_id=_fork(body), tap=translator, most_steps=_most_steps(body))
        try:
            run = await self._start(request, operation, thread_id, body, options)
        except RequestError as error:
            if error.reason != "run_in_flight" or strategy == "reject":
                raise
            if strategy != "interrupt":
                raise refusals.not_served(
                    f"`multitask_strategy: {strategy}`, and the thread is busy"
                ) from None
            with contextlib.suppress(RequestError):  # if it is still busy, the next line says so
                await self._access.cancel(request, thread_id)
            run = await self._start(request, operation, thread_id, body, options)
        translator.program = self._runner.programs[run.route]
        record = Record(
            run_id(thread_id, run.claim or uuid.uuid4().hex), thread_id, run.route, feed, metadata
        )
        if run.claim and not is_temporary:
            self._joins.remember(record)

        async def see_out() -> Result:
            result = await run.result()
            try:
                translator.end(result)
                with contextlib.suppress(RequestError, StoreError):  # the run's result stands
                    if is_temporary and (thread := await self._runner.find(thread_id)):
                        await self._runner.delete(thread)
            finally:
                record.end(result)
            return result

        return record, self._joins.spawn(see_out())

    async def _start(
        self, request: Request, operation: str, thread_id: str, body: Mapping[str, Any], options: Options
    ) -> Run:
        name, context = field(body, "assistant_id", str, True), _context(body, thread_id)
        command = field(body, "command", dict) or {}
        only(command, "resume", within="command.")
        if "resume" in command:
            if body.get("input"):
                raise invalid("A run has `input` or `command.resume`, not both.")
            return await self._access.resume(
                request, "run.resume", thread_id, lambda thread: _answers(thread, command), context, options
            )
        creates = (
            choice(body, "if_not_exists", "reject", "create") == "create" or "id" not in request.path_params
        )
        route = self._assistants.key_of(name) or name
        return await self._access.start(
            request, operation, thread_id, route, body.get("input"), context, options, creates
        )


def _answers(thread: Thread, command: Mapping[str, Any]) -> Answers:
    if not thread.interrupts:
        return []  # which the runner refuses
    ids = {each["resumeKey"]: each["interruptId"] for each in thread.interrupts}
    named = command["resume"] if isinstance(command["resume"], dict) else {}
    if any(_INTERRUPT_ID.fullmatch(key) and key not in ids for key in named):
        raise refusals.wrong_interrupts()
    waiting = [(each["resumeKey"], each["value"]) for each in thread.interrupts]
    try:
        return [(ids[key], payload) for key, payload in payloads_by_id(waiting, command["resume"]).items()]
    except InvalidValues as error:
        raise invalid(f"Invalid resume: {error}.") from None


def _context(body: Mapping[str, Any], thread_id: str) -> dict[str, Any]:
    """`config.configurable` is context by its older name, so `client_context` rules both."""
    config = field(body, "config", dict) or {}
    only(config, "configurable", "tags", "metadata", "run_name", "recursion_limit", within="config.")
    configurable = field(config, "configurable", dict) or {}
    given = {name: value for name, value in configurable.items() if (name, value) != ("thread_id", thread_id)}
    return given | context_of(body)


def _most_steps(body: Mapping[str, Any]) -> int | None:
    config = field(body, "config", dict) or {}
    return None if config.get("recursion_limit") is None else number(config, "recursion_limit", 1, 1, 2**63)


def _fork(body: Mapping[str, Any]) -> str | None:
    namespace, id = checkpoint_of(body)
    if namespace:
        raise refusals.not_served("starting from a subgraph's checkpoint")
    return id


def _modes(body: Mapping[str, Any]) -> list[str]:
    mode = body.get("stream_mode") or "values"
    modes = [mode] if isinstance(mode, str) else strings(body, "stream_mode")
    if unserved := [each for each in modes if each not in MODES]:
        raise refusals.not_served(f"the stream mode `{unserved[0][:100]}`")
    return modes


def _cancels(body: Mapping[str, Any]) -> bool:
    return choice(body, "on_disconnect", "continue", "cancel") == "cancel"


def _location(record: Record) -> dict[str, str]:
    """Where the SDKs read the run's id."""
    return {"content-location": f"/threads/{quote(record.thread_id, safe='')}/runs/{record.id}"}
