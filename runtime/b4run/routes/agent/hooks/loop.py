"""The agent loop with middleware. Each hook that is not a wrapper is a node, so it can pause the run."""

import dataclasses
import functools
import math
import uuid
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import PIIDetectionError
from langchain.agents.middleware.types import ModelRequest, ModelResponse
from langchain.agents.structured_output import AutoStrategy
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from langgraph.constants import TAG_NOSTREAM
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command, Send

from ....api.agent import Agent
from ....contract.capabilities import offered_tools
from ....errors import B4Error, RunError, describe
from ....events import EventName
from ....models.conversation import missing_results, paired
from ....models.reply import ParsedCall, Reply, result_event
from ....spec import RouteSpec
from ....tools.stand_in import offer, stand_in
from ...scope import scope_of, with_scope
from ...services import Services
from .. import client_tools
from ..answering import ModelAnswer, Offer, with_section, without_refused_attachments
from ..calls import CallRunner
from ..loop import MODEL, TOOL, Loop
from ..structured import CHANNEL
from .calls import HookedCallRunner
from .stack import Hook, Stack, call_model_through
from .state import FAULTS, GOES_ON, HookedState, copies, with_ids

_ROUND_END = "round_end"
_BLOCKED = "b4_blocked"  # the key of a hook's task that only fails the run, with this reason
_WITHHELD = "[This message was withheld, because it came with personal data that is not allowed.]"
_KINDS = ("before_agent", "before_model", "after_model", "after_agent")


class HookedLoop(Loop):
    state: HookedState

    def __init__(self, route: RouteSpec, agent: Agent, services: Services) -> None:
        stack = Stack(route, agent.agent_middleware or ())
        super().__init__(route, agent, services, stack.tools)
        self.state = HookedState(route, self._built_in_fields, stack.middleware)
        parts = (route, services, self._abilities, self.state)
        around_tools = stack.hooks("wrap_tool_call")
        self._calls = (
            HookedCallRunner(*parts, around_tools, self._in_scope) if around_tools else CallRunner(*parts)
        )
        self._around_model = stack.hooks("wrap_model_call")
        self._hooks = {kind: stack.hooks(kind) for kind in _KINDS}
        names = {kind: [hook.name for hook in hooks] for kind, hooks in self._hooks.items()}
        self._way_in = [*names["before_agent"], *names["before_model"], MODEL]
        self._round_start = [*names["before_model"], MODEL][0]
        self._after_model = names["after_model"]
        self._way_out = [*names["after_agent"], END]
        # Hooks do not count toward `recursion_limit`, of which a round takes two steps.
        each_round = len(names["before_model"]) + len(self._after_model)
        once = len(names["before_agent"]) + len(names["after_agent"])
        self.max_steps += each_round * math.ceil(self.max_steps / 2) + once + bool(names["after_agent"])

    def _add_nodes(self, builder: StateGraph[Any]) -> None:
        builder.add_node(MODEL, self._ask_model)
        builder.add_node(TOOL, self._call_tool)
        builder.add_node(_ROUND_END, self._end_round)
        for kind, hooks in self._hooks.items():
            for hook in hooks:
                builder.add_node(hook.name, functools.partial(self._run_hook, kind, hook))
        builder.add_edge(START, self._way_in[0])

    async def _run_hook(self, kind: str, hook: Hook, state: Any, config: RunnableConfig) -> Command[Any]:
        if _BLOCKED in state:
            raise RunError(state[_BLOCKED])
        shown = self.state.for_hook(state)
        lent = list(zip(shown["messages"], state["messages"], strict=True))
        try:
            given = _update_of(hook.name, await hook.run(shown, config))
        except PIIDetectionError as error:
            # The hook would find the same text in every later run. A task that raises stores nothing, so
            # this one takes the text out, and the next one fails the run.
            withheld = {"messages": _withheld(state["messages"], error)}
            return Command(update=withheld, goto=Send(hook.name, {_BLOCKED: describe(error)}))
        # As in `create_agent`, a guardrail may edit a message in place and return nothing.
        edited = [copy for copy, saved in lent if copy != saved]
        jump = given.pop("jump_to", None)
        update, messages = self.state.from_hook(hook.name, given, state, edited)
        goto: Any
        if jump == "end":
            goto = END if kind == "after_agent" else self._way_out[0]
            if self._agent.response_format and kind.startswith("before"):
                update.setdefault(CHANNEL, None)  # or an earlier turn's would pass for this one's
        elif jump == "model" and hook.name != self._round_start:
            goto = self._round_start
        elif jump in (None, "model", "tools"):
            faults = state.get(FAULTS) or {}
            goto = (jump == "tools" and _open_calls(messages, faults)) or self._next(
                hook.name, messages, faults
            )
        else:
            raise B4Error(f'`{hook.name}` gave {jump!r} as `jump_to`. It must be "model", "tools" or "end".')
        if "messages" in update:
            _announce_new(messages, state["messages"], config)
        return Command(update=update, goto=goto)

    def _next(self, node: str, messages: Sequence[BaseMessage], faults: Mapping[str, str]) -> Any:
        for way in (self._way_in, [MODEL, *self._after_model], self._way_out):
            if node in way[:-1]:
                return way[way.index(node) + 1]
        last = next((each for each in reversed(messages) if isinstance(each, AIMessage)), None)
        if not (last and last.tool_calls):
            return self._way_out[0]
        # Hooks may have answered them all.
        after = self._way_out[0] if client_tools.open_calls(messages) else self._round_start
        return _open_calls(messages, faults) or after

    async def _call_tool(self, state: Any, config: RunnableConfig) -> Command[Any]:
        update, ends_turn = await self._calls.run(ParsedCall(**state), config, self.answerer.structured)
        if ends_turn or self._awaits_client(config):
            return Command(update=update, goto=_ROUND_END if self._hooks["after_agent"] else ())
        return Command(update={**update, GOES_ON: True}, goto=self._round_start)

    async def _end_round(self, state: Any) -> Command[Any]:
        """The turn is over only if every call of the round says so."""
        return Command(goto=() if state.get(GOES_ON) else self._way_out[0])

    async def _ask_model(self, state: Any, config: RunnableConfig) -> Any:
        await self.prepare()
        shown, closing_results, update = await self._history(state, config)
        request = await self._request(state, shown, config)
        answers: list[ModelAnswer] = []
        streamed: set[str | None] = set()

        async def innermost(final: ModelRequest[Any]) -> ModelResponse[Any]:
            inner = get_config()
            with _attempt_config(inner) as own:
                answers.append(answer := await self._attempt(final, request, {**state, **update}, own))
            if not _is_hidden(inner):
                streamed.add(answer.message.id)
            return ModelResponse([answer.message], answer.parsed.get(CHANNEL))

        response, commands = await call_model_through(self._around_model, innermost, request)
        result, taken = with_ids(list(response.result)), {each.id for each in state["messages"]}
        for message in result:
            if message.id in taken:  # as from a cache; it would replace the earlier one
                message.id = str(uuid.uuid4())
        # A hook may have built a new message around a broken call, or kept an old answer.
        latest = {call.id: call.fault for each in answers for call in each.calls}
        faults = {id: fault for id, fault in latest.items() if fault}
        for message in result:
            faults |= message.response_metadata.get(FAULTS, {})
        mended = without_refused_attachments(shown) if answers and answers[-1].mended else []
        given = {"messages": [*mended, *closing_results, *result]}
        parsed = {CHANNEL: response.structured_response} if self._agent.response_format else {}
        first, messages = self.state.from_hook("wrap_model_call", given | parsed, state)
        more: list[Command[Any]] = []
        for command in commands:
            who = "wrap_model_call"
            later, messages = self.state.from_hook(
                who, _update_of(who, command), {**state, "messages": messages}
            )
            more.append(Command(update=later))
        _announce_new(messages, [*state["messages"], *closing_results], config, streamed)
        if faults or state.get(FAULTS):
            update[FAULTS] = faults
        main: Command[Any] = Command(update=first | update, goto=self._next(MODEL, messages, faults))
        return [main, *more] if more else main

    async def _request(
        self, state: Any, shown: Sequence[BaseMessage], config: RunnableConfig
    ) -> ModelRequest[Any]:
        own, format = await self._own_prompt(state, config), self._agent.response_format
        return ModelRequest(
            model=self.answerer.model.chat,
            messages=copies(shown),
            system_message=SystemMessage(own) if own else None,
            tools=[*map(stand_in, self._abilities.tools.values()), *self._client_tools(config)],
            response_format=AutoStrategy(format) if format else None,
            state=self.state.for_hook(state),
            runtime=get_runtime(),
        )

    async def _attempt(
        self, final: ModelRequest[Any], first: ModelRequest[Any], state: Any, config: RunnableConfig
    ) -> ModelAnswer:
        if final.response_format is not first.response_format:
            raise B4Error("`wrap_model_call` cannot change `response_format`. Set it on the `Agent`.")
        # The sections go last, so a hook that replaces the prompt leaves skills and the like working.
        sections, trailing = await self._sections.of(state, config)
        system = with_section(
            [final.system_message.model_copy(update={"id": None})] if final.system_message else [], sections
        )
        history = paired(final.messages)  # trimming may have parted a call from its result
        final, theirs = _settle_client_tools(final, first)
        answer = await self.answerer.answer(
            [*system, *history, *missing_results(history), *trailing], config, self._offer(final)
        )
        client_tools.mark_calls(answer.message, answer.calls, theirs)
        if faults := {call.id: call.fault for call in answer.calls if call.fault}:
            answer.message.response_metadata[FAULTS] = faults
        return answer

    def _offer(self, request: ModelRequest[Any]) -> Offer | None:
        """None if the hooks have left the model, its tools and its settings as they were."""
        own = [stand_in(tool) for tool in self._abilities.tools.values()]
        usual = list(map(id, request.tools)) == list(map(id, own)) and not any(each.extras for each in own)
        if (
            usual
            and request.model is self.answerer.model.chat
            and not (request.tool_choice or request.model_settings)
        ):
            return None
        offers = [offer(each) for each in request.tools if isinstance(each, dict) or self._may_offer(each)]
        return Offer(offers, {"tool_choice": request.tool_choice, **request.model_settings}, request.model)

    def _may_offer(self, tool: Any) -> bool:
        name = getattr(tool, "name", None) or tool.__name__
        return name in self._abilities.tools or self._in_scope(name)

    def _in_scope(self, name: str) -> bool:
        """For a tool that a hook brings along during a run."""
        scope, is_subagent = self._agent.tools or {}, self._services.family.is_subagent(self.route)
        return name in offered_tools([name], (), scope.get("allow", ()), scope.get("deny", ()), is_subagent)


def _settle_client_tools(
    final: ModelRequest[Any], first: ModelRequest[Any]
) -> tuple[ModelRequest[Any], list[Any]]:
    """The request, and the client's tools in it. A hook may drop one, or bring its own of the same name."""
    if not (given := [each for each in first.tools if isinstance(each, dict)]):
        return final, []
    own: list[Any] = [each for each in final.tools if each not in given]
    names = {
        each.get("function", each).get("name")
        if isinstance(each, dict)
        else getattr(each, "name", None) or each.__name__
        for each in own
    }
    theirs = [each for each in given if each in final.tools and client_tools.name_of(each) not in names]
    return final.override(tools=[*own, *theirs]), theirs


def _update_of(who: str, returned: Any) -> dict[str, Any]:
    if isinstance(returned, Command) and not (returned.goto or returned.graph or returned.resume):
        returned = returned.update
    if not isinstance(returned, Mapping | None):
        raise B4Error(f"`{who}` must give a dict of state updates or None. To steer, use `jump_to`.")
    return dict(returned or {})


def _withheld(messages: Sequence[BaseMessage], error: PIIDetectionError) -> list[BaseMessage]:
    """Replacements for the blocked messages. The hook stops at the first, so all unanswered input goes."""
    answered = max((at for at, each in enumerate(messages) if isinstance(each, AIMessage)), default=-1)
    blocked = []
    for at, each in enumerate(messages):
        is_input, is_new = isinstance(each, HumanMessage), at > answered
        has_match = any(match["value"] in each.text for match in error.matches)
        if (is_input and is_new) or (has_match and (is_input or is_new)):
            blocked.append(each.model_copy(update={"content": _WITHHELD}))
    return blocked


def _open_calls(messages: Sequence[BaseMessage], faults: Mapping[str, str]) -> list[Send]:
    last = next((each for each in reversed(messages) if not isinstance(each, ToolMessage)), None)
    unanswered = {each.tool_call_id for each in missing_results(messages)} - client_tools.open_calls(messages)
    return [
        Send(TOOL, ParsedCall(id, call["name"], call["args"], faults.get(id))._asdict())
        for call in (last.tool_calls if isinstance(last, AIMessage) else ())
        if (id := call["id"] or "") in unanswered
    ]


def _is_hidden(config: RunnableConfig) -> bool:
    """LangChain's middleware tags a call whose raw answer no client may see."""
    return TAG_NOSTREAM in (*config.get("tags", ()), *getattr(config.get("callbacks"), "tags", ()))


@contextmanager
def _attempt_config(config: RunnableConfig) -> Iterator[RunnableConfig]:
    """Holds back `tool_call`, since a hook may yet discard the answer. The tokens were used either way."""
    scope, hidden = scope_of(config), _is_hidden(config)
    unended: set[str | None] = set()

    def emit(name: EventName, data: Any, message_id: str | None = None) -> bool:
        if name == "tool_call" or (hidden and name != "usage"):
            return False
        seen = scope.emit(name, data, message_id)
        if name == "chunk":
            unended.add(message_id)
        elif name == "message_end" or (name == "withdraw" and not seen):
            unended.discard(message_id)
        return seen

    try:
        yield with_scope(config, dataclasses.replace(scope, emit=emit))
    except Exception:
        for id in unended:  # or the answer of a hook's retry or fallback would read as the rest of this one
            scope.emit("message_end", {"messageId": id}, id)
        raise


def _announce_new(
    messages: Sequence[BaseMessage],
    earlier: Sequence[BaseMessage],
    config: RunnableConfig,
    streamed: Container[str | None] = (),
) -> None:
    emit, known = scope_of(config).emit, {each.id for each in earlier}
    for message in messages:
        if message.id in known:
            continue
        if isinstance(message, ToolMessage):
            emit("tool_result", result_event(message))
        elif isinstance(message, AIMessage):
            reply = Reply(emit)
            if message.id not in streamed:
                reply.add(message)
            reply.announce(message.model_copy(update={"usage_metadata": None}), None, None)
