"""Starts or resumes a run for an AG-UI request."""

import contextlib
import functools
from collections.abc import Mapping
from typing import Any

from ag_ui import core
from starlette.requests import Request
from starlette.responses import Response

from ...errors import RequestError, StoreError
from ...routes.scope import RunLabels
from ...runs import Caller, Run, Runner, refusals
from ...runs.approvals import awaits_approval
from ...runs.owners import is_requester
from ...runs.planning import Options
from ...runs.run import Result
from ...stores import Thread
from ...support.jsonable import jsonable
from ..access.threads import Access, has_same_routes
from ..bodies import read_object
from ..settings import ServerSettings
from . import inbound, stored
from .client_tools import read_results, read_tools
from .outbound import ACTIVITY_TOOLS, AguiTranslator
from .stream import RunStream, whole_stream
from .turns import Turn, missed_events, read_turn

_OPERATION = "run.agui"
_WITH_STATE = ("agent", "graph")


async def respond(request: Request, access: Access, runner: Runner, settings: ServerSettings) -> Response:
    key = "/" + request.path_params["route"].removeprefix("/")  # a proxy may have merged the two slashes
    kind = key.rpartition("#")[2]
    given = inbound.read(await read_object(request, settings.max_body_bytes))
    resumes = bool(given.resume) and key in runner.programs  # `authorize_run` refuses an unknown route
    turn, run = Turn(), None
    if resumes:
        thread, caller = await access.authorize_resume(request, _OPERATION, given.thread_id)
        answers = inbound.answers(given)
        if not await stored.has_taken(runner, thread, answers):
            options = await _resume_options(runner, thread, caller, given)
            run = await runner.resume(thread, answers, caller, {}, options)
    if run is None:
        thread, turn, run = await _start(request, access, runner, key, given)

    waiting, answered = inbound.waiting_calls(given), inbound.answered_calls(given)
    translator = AguiTranslator(
        given.thread_id, given.run_id, is_agent=kind == "agent", waiting=waiting, answered=answered
    )
    opening = list(translator.start())
    for name, data in missed_events(given, turn.answer, ACTIVITY_TOOLS if kind == "agent" else ()):
        opening += translator.translate(name, data)
    if run is None:
        result = Result(output=jsonable(turn.output, lenient=True))
        return whole_stream([*opening, *translator.finish(result, _snapshot(given, turn.output or {}))])
    state_after = functools.partial(_state_after, runner, thread, run.route, given)
    response = RunStream(run, translator, opening, state_after, settings.heartbeat_seconds)
    if (resumes or turn.is_retry) and kind == "agent":
        translator.paused_calls = await _activity_calls(runner, run.thread_id)
    return response


async def _start(
    request: Request, access: Access, runner: Runner, key: str, given: core.RunAgentInput
) -> tuple[Thread, Turn, Run | None]:
    """There is no run for a turn that has already ended."""
    has_state = key.rpartition("#")[2] in _WITH_STATE
    turn = Turn(inbound.route_input(given, takes_any_value=not has_state))
    thread, caller, is_new = await access.authorize_run(
        request, _OPERATION, given.thread_id, key, turn.input, True
    )
    tools = read_tools(runner.programs[key].route, given)
    await access.require_no_queue(thread, is_new)
    if has_state:
        if thread.status == "busy" or thread.is_answered:
            raise refusals.busy()
        if awaits_approval(thread):
            raise refusals.approval_pending()
        turn = await read_turn(runner, thread, key, given)
    if given.resume and not turn.is_retry:
        raise refusals.wrong_interrupts()
    if turn.output is None:  # the run starts only if the thread is still as it was read
        labels = RunLabels(client_tools=tools, client_results=turn.results)
        options = Options(checkpoint_id=turn.checkpoint_id, labels=labels)
        return thread, turn, await runner.start(thread, key, turn.input, caller, is_new, {}, options)
    now = await runner.find(thread.thread_id)
    if now is None or now.revision != thread.revision:
        raise refusals.busy()
    return thread, turn, None


async def _resume_options(
    runner: Runner, thread: Thread, caller: Caller, given: core.RunAgentInput
) -> Options:
    """An approver gives another's run neither tools nor results."""
    route = runner.programs[thread.route or ""].route
    if not (route.client_tools and is_requester(thread, caller)):
        return Options()
    messages = stored.messages_in(await stored.values_of(runner, thread, route.key))
    results = read_results(route, thread, messages, given)
    return Options(labels=RunLabels(client_tools=read_tools(route, given), client_results=results))


async def _state_after(
    runner: Runner, before: Thread, key: str, given: core.RunAgentInput, result: Result
) -> dict[str, Any] | None:
    if runner.programs[key].route.kind not in _WITH_STATE:
        return None
    if isinstance(result.output, dict) and not result.paused:
        return _snapshot(given, result.output)
    with contextlib.suppress(StoreError):  # the run's own outcome must still be sent
        # The output of a run that stopped early lacks what the finished calls of its last step wrote.
        thread = await runner.find(before.thread_id)
        if thread and thread.created_at == before.created_at and _has_only(thread, before, key, given):
            values = await stored.output_of(runner, thread, key, await stored.values_of(runner, thread, key))
            if has_same_routes(thread, await runner.find(thread.thread_id)):
                return _snapshot(given, values)
    return None


def _has_only(thread: Thread, before: Thread, key: str, given: core.RunAgentInput) -> bool:
    """Whether no run has come since with a route or parameters that this caller was not admitted to."""
    state, props = inbound.fields(given)
    return {*thread.routes} <= {*before.routes, key} and all(
        value in (before.params.get(name), {**state, **props}.get(name), [])
        for name, value in thread.params.items()
    )


def _snapshot(given: core.RunAgentInput, values: Mapping[str, Any]) -> dict[str, Any] | None:
    """It replaces the client's state, so it also has the keys that only the client knows."""
    shown = {
        name: jsonable(value, lenient=True)
        for name, value in values.items()
        if name != "messages" and not stored.is_conversation(value)
    }
    return inbound.fields(given)[0] | shown if shown else None


async def _activity_calls(runner: Runner, thread_id: str) -> dict[str, Any]:
    """A resumed run does not announce its calls again, and one that is refused must be shown after all."""
    with contextlib.suppress(RequestError, StoreError):  # the run itself reports a failing store
        thread = await runner.find(thread_id)
        values = (await runner.state(thread)).values if thread else {}
        return {
            call["id"]: {
                "id": call["id"],
                "name": call["name"],
                "input": jsonable(call["args"], lenient=True),
            }
            for message in (values.get("messages", ()) if isinstance(values, dict) else ())
            for call in getattr(message, "tool_calls", ())
            if call["name"] in ACTIVITY_TOOLS
        }
    return {}
