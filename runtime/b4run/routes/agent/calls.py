"""One tool call of an agent, from its arguments to its stored result."""

import dis
import functools
import sysconfig
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import ToolException
from langgraph.errors import GraphBubbleUp

from ...capabilities.base import CallContext
from ...contract.hints import suggest
from ...errors import B4Error, InvalidValues, StoreError, describe, unexpected
from ...langgraph_internals import CONFIG_KEY_CHECKPOINTER, CONFIG_KEY_READ, parent_namespace
from ...models.conversation import EDITED
from ...models.reply import ParsedCall
from ...spec import RouteSpec
from ...support.compat import is_invalid_resume
from ...support.logs import log
from ...support.steps import fail_current_step, recorded_step
from ...tools import Failed, Invocation, Tool
from ..interrupts import Interrupter
from ..scope import scope_of
from ..services import Services
from ..spent_answers import confirm_repeat
from .abilities import Abilities
from .results import result_message, unpack
from .state import RouteState, StateView
from .structured import CHANNEL, Structured

CallResult = tuple[Any, Mapping[str, Any], bool]  # the result, the state update, and whether the turn ends


class CallRunner:
    def __init__(self, route: RouteSpec, services: Services, abilities: Abilities, state: RouteState) -> None:
        self._route, self._services, self._abilities, self._state = route, services, abilities, state

    async def run(
        self, request: ParsedCall, config: RunnableConfig, structured: Structured | None
    ) -> tuple[dict[str, Any], bool]:
        """The update, and whether the turn ends. Whatever goes wrong becomes an error result."""
        with recorded_step("tool", request.name, request.id) as step:
            update, ends_turn = await self._run(request, config, structured)
            if (message := update["messages"][0]).status == "success":  # middleware may have mended a failure
                step.status, step.error = "success", None
            elif step.error is None:
                step.fail(message.text)
            return update, ends_turn

    async def _run(
        self, request: ParsedCall, config: RunnableConfig, structured: Structured | None
    ) -> tuple[dict[str, Any], bool]:
        state = config["configurable"][CONFIG_KEY_READ](self._state.readable)
        asker = Interrupter(config, request.id, request.name, request.args, self._route.id)
        request = request._replace(args=asker.arguments)
        context = self._context(request, state, config, asker)
        try:
            confirm_repeat(config, asker, request.id, request.name, request.args)
            result, update, ends_turn = await self._perform(request, state, context, config, structured)
            message = result_message(request, result)
            if not update.keys().isdisjoint(self._state.fields):
                await self._join_round(request.id, update, state, config)
        except (GraphBubbleUp, StoreError):  # a pause, or a fault that is not the tool's
            raise
        except Exception as error:
            asker.pause_if_asked()
            if is_invalid_resume(error):
                raise
            fail_current_step(error)
            trace = None if isinstance(error, B4Error) else error
            scope = scope_of(config)
            log.warning(
                "The tool `%s` of %s failed in run %s: %s",
                request.name,
                self._route.key,
                scope.run_id,
                describe(error),
                exc_info=trace,
            )
            text = _for_a_principal(error, scope.run_id) if scope.principal else describe(error)
            message = result_message(request, Failed(f"Error: {text}"))
            update, ends_turn = {}, False
        asker.pause_if_asked()
        if asker.is_edited:
            message.response_metadata[EDITED] = asker.arguments
        for capability in self._abilities.capabilities:
            shape = functools.partial(
                capability.result, request.name, ctx=context, offered=self._abilities.offered
            )
            if isinstance(message.content, str):
                message.content = await shape(message.content)
            for block in message.content if isinstance(message.content, list) else ():
                if isinstance(block, dict) and block.get("type") == "text":
                    block["text"] = await shape(block["text"])
        return {**update, "messages": [message]}, ends_turn and message.status == "success"

    async def _perform(
        self,
        request: ParsedCall,
        state: Mapping[str, Any],
        context: CallContext,
        config: RunnableConfig,
        structured: Structured | None,
        tool: Tool | None = None,
    ) -> CallResult:
        """`tool` is one that middleware supplied in place of the agent's own."""
        tools = self._abilities.tools
        try:
            if request.fault:
                return _refused(request.fault)
            if structured and request.name == structured.name:
                parsed = structured.from_arguments(request.args)
                return parsed, {CHANNEL: parsed}, True
            if (tool := tool or tools.get(request.name)) is None:
                hint = suggest(request.name, tools) if tools else "There are no tools."
                return _refused(f"there is no tool named `{request.name}`. {hint.removesuffix('.')}")
            values = tool.parameters.from_model(request.args)
        except InvalidValues as error:
            return _refused(f"invalid arguments: {error}")
        context.gate.check_tool(request.name)
        for capability in self._abilities.capabilities:
            await capability.admit(values, context)
        # A person's answer stands, even if a predicate has changed its mind or the route has lost its guards.
        if context.was_asked("tool"):
            await context.gate.tool(request.name, context.arguments)
        if before_call := scope_of(config).before_call:
            await before_call()
        invocation = Invocation(context, config, request.args, self._peers)
        result, update = unpack(await tool.run(values, invocation))
        if not update or request.name in self._abilities.built_in:
            return result, update, tool.ends_turn
        try:
            return result, self._state.checked(update, state), tool.ends_turn
        except InvalidValues as error:
            raise B4Error(f"the tool ran, but its state update is invalid: {error}") from error

    async def _join_round(
        self, call_id: str, update: Mapping[str, Any], state: Mapping[str, Any], config: RunnableConfig
    ) -> None:
        """Parallel calls all see the state before their round, so their updates are checked together too."""
        asked = next((each for each in reversed(state["messages"]) if isinstance(each, AIMessage)), None)
        if asked is None or len(asked.tool_calls) < 2:
            return
        configurable, rounds = config["configurable"], scope_of(config).updates
        namespace = parent_namespace(configurable["checkpoint_ns"])
        if (id := configurable["checkpoint_map"][namespace]) not in rounds:
            rounds.setdefault(id, await _saved_updates(config, namespace, id))
        joined = {**rounds[id], call_id: update}
        try:
            in_order = (joined[each["id"]] for each in asked.tool_calls if each["id"] in joined)
            self._state.check_together(in_order, state)
        except InvalidValues as error:
            why = f"its state update is invalid together with those of the parallel calls: {error}"
            raise B4Error(f"the tool ran, but {why}") from error
        rounds[id] = joined

    def _peers(self) -> list[Any]:
        """For `ToolRuntime.tools`."""
        from ...tools.stand_in import stand_in

        return [stand_in(tool) for tool in self._abilities.tools.values()]

    def _context(
        self, request: ParsedCall, state: Mapping[str, Any], config: RunnableConfig, asker: Interrupter
    ) -> CallContext:
        gate = self._services.gate(config, asker)
        return CallContext(
            gate=gate,
            was_asked=asker.was_asked,
            depth=scope_of(config).depth,
            arguments=request.args,
            tool_name=request.name,
            tool_call_id=request.id,
            state=StateView(state, self._state.uncopied),
            **self._services.context_fields(self._route, config, state, gate),
        )


async def _saved_updates(config: RunnableConfig, namespace: str, id: str) -> dict[str, Mapping[str, Any]]:
    """By call id, those of the calls that finished before a pause or a crash."""
    configurable = config["configurable"]
    address = {"thread_id": configurable.get("thread_id"), "checkpoint_ns": namespace, "checkpoint_id": id}
    saver = configurable.get(CONFIG_KEY_CHECKPOINTER)
    saved = await saver.aget_tuple({"configurable": address}) if saver else None
    tasks: dict[str, dict[str, Any]] = {}
    for task, channel, value in (saved and saved.pending_writes) or ():
        tasks.setdefault(task, {})[channel] = value
    results = ((each["messages"][0], each) for each in tasks.values() if each.get("messages"))
    return {result.tool_call_id: each for result, each in results if isinstance(result, ToolMessage)}


def _for_a_principal(error: Exception, run_id: str) -> str:
    """The text of an exception that says what is wrong with the call. An accident's can hold anything."""
    if isinstance(error, B4Error | InvalidValues | ToolException):
        return describe(error)
    if isinstance(error, FileNotFoundError | IsADirectoryError | NotADirectoryError):
        return type(error).__name__  # its text has a path on the server
    return (
        describe(error) if type(error) is ValueError and _is_raised_by_the_app(error) else unexpected(run_id)
    )


def _is_raised_by_the_app(error: Exception) -> bool:
    """By a `raise` in the app's own code, and not by a library or a call such as `int(text)`."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] != "RAISE_VARARGS":
        return False
    libraries = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
    return not last.tb_frame.f_code.co_filename.startswith(libraries)


def _refused(why: str) -> CallResult:
    return Failed(f"Error: the call was not run: {why}"), {}, False
