"""`wrap_tool_call`. The permission gates are inside it, so they see the call that really runs."""

import copy
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.prebuilt.tool_node import ToolCallRequest, ToolRuntime
from langgraph.runtime import get_runtime
from langgraph.types import Command

from ....capabilities.base import CallContext
from ....errors import B4Error, InvalidValues, StoreError, describe
from ....models.reply import ParsedCall
from ....permissions import PermissionRequest
from ....spec import RouteSpec, ToolSpec
from ....support.jsonable import jsonable
from ....support.steps import fail_current_step
from ....tools import Failed, Tool, load_tools
from ....tools.stand_in import StandIn, stand_in
from ...interrupts import Interrupter
from ...services import Services
from ..abilities import Abilities
from ..calls import CallResult, CallRunner
from ..results import result_message, unpack
from ..structured import Structured
from .stack import Hook, wrapped
from .state import HookedState


class _ExactInterrupter(Interrupter):
    """A prompt shows only the start of long arguments, and on a replay a hook may change the rest."""

    def _id(self, request: PermissionRequest) -> str:
        return super()._id(
            PermissionRequest(request.kind, {**request.detail, "call": [self._tool, self.arguments]})
        )


class HookedCallRunner(CallRunner):
    _state: HookedState

    def __init__(
        self,
        route: RouteSpec,
        services: Services,
        abilities: Abilities,
        state: HookedState,
        hooks: Sequence[Hook],
        in_scope: Callable[[str], bool],
    ) -> None:
        super().__init__(route, services, abilities, state)
        self._hooks, self._in_scope = hooks, in_scope

    async def _perform(
        self,
        request: ParsedCall,
        state: Mapping[str, Any],
        context: CallContext,
        config: RunnableConfig,
        structured: Structured | None,
        tool: Tool | None = None,
    ) -> CallResult:
        perform = super()._perform
        if request.fault or (structured and request.name == structured.name):
            return await perform(request, state, context, config, structured)
        first = self._request(request, state, config)
        askers: dict[str, Interrupter] = {}  # one for each distinct call, so a retry needs no second approval
        halts: list[Exception] = []
        checked: dict[str, Any] = {}
        ends_turn = bool(first.tool and first.tool.return_direct)

        def halt_if_needed() -> None:
            """A hook's `except Exception` must not swallow a pause, or a fault of the store."""
            for asker in askers.values():
                asker.pause_if_asked()
            if halts:
                raise halts[0]

        async def handler(final: ToolCallRequest) -> ToolMessage | Command[Any]:
            nonlocal ends_turn
            halt_if_needed()
            name = _name_to_run(final, request.name)
            made = ParsedCall(request.id, name, jsonable(dict(final.tool_call["args"])), None)
            key = json.dumps(made, sort_keys=True)
            asker = askers.setdefault(
                key, _ExactInterrupter(config, made.id, name, made.args, self._route.id)
            )
            made = made._replace(args=asker.arguments)  # a person's edit is of the call as the hooks left it
            values = {**state, **final.state}
            try:
                inner = self._context(made, values, config, asker)
                supplied = self._supplied(final.tool)
                result, update, ends_turn = await perform(made, values, inner, get_config(), None, supplied)
            except (GraphBubbleUp, StoreError) as error:
                halts.append(error)
                raise
            except B4Error as error:  # such as a denial, which is an answer and no failure to try again
                fail_current_step(error)
                result, update = Failed(f"Error: {describe(error)}"), {}
            halt_if_needed()
            checked.update(update)
            message = result_message(made, result)
            return Command(update={**update, "messages": [message]}) if update else message

        try:
            returned = await wrapped(self._hooks, handler)(first)
        except Exception:
            halt_if_needed()
            raise
        halt_if_needed()
        if not isinstance(returned, ToolMessage | Command):
            raise B4Error(
                f"`wrap_tool_call` returned a {type(returned).__name__}, not a ToolMessage or a Command"
            )
        result, update = unpack(returned)
        new = {name: value for name, value in update.items() if name not in checked or checked[name] != value}
        try:
            return result, {**update, **self._state.checked(new, state)}, ends_turn
        except InvalidValues as error:
            raise B4Error(f"the state update of `wrap_tool_call` is invalid: {error}") from error

    def _request(
        self, request: ParsedCall, state: Mapping[str, Any], config: RunnableConfig
    ) -> ToolCallRequest:
        runtime, shown = get_runtime(), self._state.for_hook(state)
        tool = self._abilities.tools.get(request.name)
        return ToolCallRequest(
            ToolCall(type="tool_call", id=request.id, name=request.name, args=copy.deepcopy(request.args)),
            stand_in(tool) if tool else None,
            shown,
            ToolRuntime(
                state=shown,
                context=runtime.context,
                config=config,
                stream_writer=runtime.stream_writer,
                tool_call_id=request.id,
                store=runtime.store,
                tools=self._peers(),
                execution_info=runtime.execution_info,
                server_info=runtime.server_info,
            ),
        )

    def _supplied(self, tool: Any) -> Tool | None:
        """A tool that a hook brought along for this call."""
        if tool is None or isinstance(tool, StandIn):
            return None
        if not self._in_scope(tool.name):
            raise B4Error(f"the call was not run: `{tool.name}` is outside this agent's tool scope")
        return load_tools([ToolSpec(tool.name, tool, self._route.source, {"deferred": True})])[tool.name]


def _name_to_run(final: ToolCallRequest, asked: str) -> str:
    """A hook may have replaced the tool, or only the name in the call."""
    if final.tool is None or (isinstance(final.tool, StandIn) and final.tool.name == asked):
        return final.tool_call["name"]
    return final.tool.name
