"""Answers `tools/list` and `tools/call`, on either transport. It only translates, and the gates decide."""

import contextlib
import functools
import json
import time
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any

import anyio
from mcp import MCPError, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from starlette.requests import Request

from ...errors import B4Error, InvalidValues, RequestError, StoreError, describe
from ...routes.exposed import as_text, question_of
from ...routes.interrupts import approver_roles, as_listed
from ...runs import Caller, Run, Runner, refusals
from ...runs.approvals import Answers
from ...runs.run import Result, RunEvent
from ...stores import Thread
from ...support.jsonable import jsonable, loads
from ...support.logs import log
from ..access.gates import REFUSALS
from ..access.sign_in import request_as
from ..access.threads import Access
from ..responses import GateRefusal, run_cancelled, run_header
from ..settings import ServerSettings
from .discovery import PATH
from .forms import Form, form_for
from .tools import AgentTool, FunctionTool, Tool, error_result

RESPONSE_HEADERS = "b4.mcp.headers"  # in a request's ASGI scope: those to add to its response
_REFUSED = -31403  # outside the codes that JSON-RPC and MCP reserve
_PROGRESS_SECONDS = 1.0  # between notifications that say only that the run goes on

Context = ServerRequestContext[Any, Any]
CallResult = types.CallToolResult | types.InputRequiredResult


class ToolServer:
    def __init__(self, access: Access, runner: Runner, settings: ServerSettings) -> None:
        self._access, self._runner, self._heartbeat_seconds = access, runner, settings.heartbeat_seconds
        self._tools: dict[str, Tool] = {
            name: (AgentTool if route.kind == "agent" else FunctionTool)(name, runner.programs[route.key])
            for name, route in sorted(runner.app.exposed_by("mcp").items())
        }
        self.sdk: Server[Any] = Server(
            runner.app.name,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            # No argument travels in a header. Without this, each call would ask the gates about every tool.
            get_tool_input_schema=lambda name: None,
        )

    async def _list_tools(self, ctx: Context, params: object) -> types.ListToolsResult:
        request, tools = _request_of(ctx), self._tools.values()
        seen = [each.listed for each in tools if await self._access.may_see_route(request, each.route.key)]
        return types.ListToolsResult(tools=seen)

    async def _call_tool(self, ctx: Context, params: types.CallToolRequestParams) -> CallResult:
        """A gate's refusal is a protocol error. What a model could act on is a result with `isError`."""
        if (tool := self._tools.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"There is no tool `{params.name[:200]}`.")
        try:
            return await self._run_tool(ctx, _request_of(ctx), tool, params)
        except GateRefusal as refusal:
            body = jsonable(refusal.body, lenient=True)
            message = f"The request was refused ({refusal.status}). {'' if body is None else as_text(body)}"
            raise MCPError(_REFUSED, message.rstrip(), {"status": refusal.status, "body": body}) from None
        except InvalidValues as error:
            return _refusal_result(refusals.invalid_input(error))
        except RequestError as error:
            if error.status in (401, 403):
                raise MCPError(_REFUSED, str(error), {"status": error.status, "code": error.reason}) from None
            return _refusal_result(error)
        except B4Error as error:
            log.error("%s", describe(error))
            is_hidden = isinstance(error, StoreError) and self._runner.app.has_owners  # it can name hosts
            message = "The store is unavailable." if is_hidden else describe(error)
            raise MCPError(types.INTERNAL_ERROR, message) from None

    async def _run_tool(
        self, ctx: Context, request: Request, tool: Tool, params: types.CallToolRequestParams
    ) -> CallResult:
        progress, state, replies = _Progress(ctx), params.request_state, params.input_responses or {}
        while True:
            if state is None:
                thread_id, input = tool.read(_checked(params.arguments or {}))
                refusals.check_thread_id(thread_id)
                starting = self._access.start(request, "run.wait", thread_id, tool.route.key, input)
            else:
                revision, _, thread_id = state.partition("/")
                refusals.check_thread_id(thread_id)
                if any(getattr(each, "action", None) == "cancel" for each in replies.values()):
                    dismissed = await self._access.read(request, "thread.pending_interrupts", thread_id)
                    _open_forms(tool, revision, dismissed)
                    return _awaited(tool, thread_id, dismissed.waiting)
                answers = functools.partial(_answers, tool, revision, replies)
                starting = self._access.resume(request, "run.resume", thread_id, answers)
            result = await self._follow(request, starting, progress)
            if result.cancelled:
                return _refusal_result(run_cancelled(), thread_id=thread_id)
            if result.error is not None:
                return error_result(jsonable(describe(result.error)), "execution_error", thread_id=thread_id)
            if not result.paused:
                return tool.done(thread_id, result.output)
            thread = await self._answerable(request, thread_id) if _can_elicit(ctx) else None
            if thread is None or not (forms := _forms(thread)):
                return _awaited(tool, thread_id, result.interrupts)
            # It needs no signature: the gates judge the answer, and this only says which pause it is for.
            state = f"{thread.revision}/{thread_id}"
            if ctx.protocol_version in MODERN_PROTOCOL_VERSIONS:
                requests: Any = {id: _elicitation(form) for id, form in forms.items()}
                return types.InputRequiredResult(input_requests=requests, request_state=state)
            try:
                replies = {
                    id: await ctx.session.elicit_form(form.message, form.schema, ctx.request_id)
                    for id, form in forms.items()
                }
            except MCPError:  # the client could not ask after all
                return _awaited(tool, thread_id, result.interrupts)

    async def _follow(self, request: Request, starting: Awaitable[Run], progress: "_Progress") -> Result:
        """Reports on the run until it ends, and cancels it if the call is cancelled."""
        with anyio.CancelScope(shield=True):  # so that a run that does start can be cancelled below
            run = await starting
        viewer = run.watch()
        request.scope.get(RESPONSE_HEADERS, {}).update(run_header(run.id))
        try:
            await progress.report("Working")
            while (events := await viewer.take(self._heartbeat_seconds)) is not None:
                await progress.on_events(events)
            return await run.result()
        except anyio.get_cancelled_exc_class():
            with anyio.CancelScope(shield=True), contextlib.suppress(*REFUSALS):
                await self._access.cancel(request, run.thread_id, lambda now: now.revision == run.claim)
            raise
        finally:
            viewer.close()

    async def _answerable(self, request: Request, thread_id: str) -> Thread | None:
        """The thread, if the gates would let this caller resume it."""
        try:
            return (await self._access.authorize_resume(request, "run.resume", thread_id))[0]
        except REFUSALS:
            return None


class _Progress:
    """The SDK sends nothing unless the call has a progress token."""

    def __init__(self, ctx: Context) -> None:
        self._session, self._count, self._last = ctx.session, 0, 0.0

    async def report(self, message: str) -> None:
        self._count, self._last = self._count + 1, time.monotonic()
        await self._session.report_progress(self._count, message=message)

    async def on_events(self, events: list[RunEvent]) -> None:
        for name, data in events:
            if name == "tool_call":
                await self.report(f"Calling {json.loads(data)['name']}")
            elif name == "custom" and data.startswith(b'"'):
                await self.report(json.loads(data))
        if time.monotonic() - self._last >= _PROGRESS_SECONDS:
            await self.report("Working")


def _request_of(ctx: Context) -> Request:
    """On stdio there is none. Whoever starts the process has its data and secrets, and so is the operator."""
    request: Request | None = ctx.request
    return request_as(Caller(is_operator=True), "POST", PATH) if request is None else request


def _checked(values: Mapping[str, Any]) -> Any:
    """The SDK's parser lets through what every other wire refuses, such as NaN and deep nesting."""
    try:
        return loads(json.dumps(values))
    except ValueError as error:
        raise InvalidValues([("", str(error))]) from None


def _can_elicit(ctx: Context) -> bool:
    """An older client cannot be asked over stateless HTTP, where its reply would reach no one."""
    capabilities = ctx.session.client_capabilities
    offered = capabilities.elicitation if capabilities else None
    if offered is None or (offered.form is None and offered.url is not None):
        return False
    return ctx.protocol_version in MODERN_PROTOCOL_VERSIONS or ctx.session.can_send_request


def _forms(thread: Thread) -> dict[str, Form]:
    """By interrupt id. A resume answers every prompt, so it is empty unless each has a form."""
    forms = {each["interruptId"]: form for each in thread.waiting if (form := form_for(each))}
    return forms if len(forms) == len(thread.waiting) else {}


def _elicitation(form: Form) -> types.ElicitRequest:
    params = types.ElicitRequestFormParams(message=form.message, requested_schema=form.schema)
    return types.ElicitRequest(params=params)


def _open_forms(tool: Tool, revision: str, thread: Thread) -> dict[str, Form]:
    """A node's next question has the same interrupt id, so only the revision shows an answer to be spent."""
    if (thread.revision, thread.route) != (revision, tool.route.key) or not (forms := _forms(thread)):
        raise RequestError(409, "answer_spent", "The question has been answered, or the thread has changed.")
    return forms


def _answers(tool: Tool, revision: str, replies: Mapping[str, Any], thread: Thread) -> Answers:
    forms = _open_forms(tool, revision, thread)
    if missing := [id for id in forms if not isinstance(replies.get(id), types.ElicitResult)]:
        raise InvalidValues((f"inputResponses.{id}", "Field required") for id in missing)
    _checked({id: replies[id].content for id in forms})
    return [(id, form.payload(replies[id])) for id, form in forms.items()]


def _awaited(tool: Tool, thread_id: str, prompts: Sequence[Mapping[str, Any]]) -> types.CallToolResult:
    lines = ["The run is paused, and has not finished."]
    for each in prompts:
        roles = approver_roles(each["value"])
        who = f"an approver ({', '.join(roles)})" if roles else "an answer"
        lines.append(f"It waits for {who}: {question_of(each)}")
    return tool.paused(thread_id, "\n".join(lines), [as_listed(each) for each in prompts])


def _refusal_result(error: RequestError, **details: Any) -> types.CallToolResult:
    return error_result(
        str(error), error.reason, **{**jsonable(error.details), "status": error.status, **details}
    )
