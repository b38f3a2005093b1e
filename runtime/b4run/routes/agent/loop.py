"""The agent loop: the model, then one task for each tool call that it made, then the model again.

Each call is its own task, so its result is saved when it finishes, whatever happens to the others.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphRecursionError
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

from ...api.agent import Agent
from ...api.context import ToolContext
from ...capabilities.base import CONTEXT_INTRODUCTION, CallContext
from ...contract.capabilities import BUILT_IN_TOOLS
from ...contract.scope import KEYS, names_under
from ...errors import B4Error, RunError
from ...langgraph_internals import CONFIG_KEY_READ, is_cached
from ...models.conversation import missing_results, paired
from ...models.reply import ParsedCall, result_event
from ...spec import RouteSpec, ToolSpec
from ...support.workers import call
from ..program import Checkpointer, Graph
from ..scope import scope_of
from ..services import Services
from . import client_tools
from .abilities import Abilities
from .answering import Answerer, Offer
from .calls import CallRunner
from .fields import StateField
from .state import RouteState, StateView
from .structured import CHANNEL

if TYPE_CHECKING:
    from ...capabilities.subagents import Subagent

MODEL, TOOL = "model", "tools"

_DEFAULT_STEPS = 100
_REPLACES = "This section has changed, and replaces the one in the system prompt."
_MAX_TURNS = 256  # forgetting one costs only a miss of the cache


class Loop:
    def __init__(
        self, route: RouteSpec, agent: Agent, services: Services, more_tools: Sequence[ToolSpec] = ()
    ) -> None:
        self.route = route
        self._agent = agent
        self._services = services
        self.answerer = Answerer(agent)
        room = self.answerer.model.window.room
        self._abilities = Abilities(route, agent, services, self._dispatch, room, more_tools)
        self._sections = _Sections(self._abilities)
        fields = [
            StateField(name, default=default)
            for each in self._abilities.capabilities
            for name, default in each.state.items()
        ]
        self._built_in_fields = [*fields, *([StateField(CHANNEL)] if agent.response_format else [])]
        self.state = RouteState(route, *self._built_in_fields)
        self._bound_tools: object = None  # a toolset that comes up late brings more
        self.max_steps = self._limit = agent.recursion_limit or _DEFAULT_STEPS
        self._calls = CallRunner(route, services, self._abilities, self.state)
        self._loops: dict[str, Loop] = services.shared(Loop, dict)
        self._loops[route.id] = self

    def compile(self, checkpointer: Checkpointer) -> Graph:
        builder = StateGraph(self.state.schema())
        self._add_nodes(builder)
        graph = builder.compile(checkpointer, name=self.route.key)
        graph.output_channels = graph.stream_channels = self.state.channels
        return graph.with_config(recursion_limit=self.max_steps)

    @cached_property
    def as_subgraph(self) -> Graph:
        return self.compile(None)

    async def prepare(self) -> None:
        if (tools := await self._abilities.current()) is not self._bound_tools:
            offers = [tool.offer() for tool in tools.values()]
            await self.answerer.prepare(offers, tools)
            for model in (self.answerer.model, *self.answerer.fallbacks):
                model.window.reserve(offers)
            self._bound_tools = tools

    def announce(self, update: Mapping[str, Any], config: RunnableConfig) -> None:
        """Called from the graph's stream and not by the task, so a result that a client has seen is saved."""
        if TOOL in update and not is_cached(update):
            emit, message = scope_of(config).emit, update[TOOL]["messages"][0]
            emit("tool_result", result_event(message))
            for capability in self._abilities.capabilities:
                for name, data in capability.events(update[TOOL], message.tool_call_id):
                    emit(name, data)

    def check_edit(self, route_id: str | None, tool: str, arguments: Mapping[str, Any]) -> None:
        """A tool that is not known yet, such as a toolset's, has its arguments checked when it runs."""
        if (loop := self._loops.get(route_id or self.route.id)) and (
            found := loop._abilities.tools.get(tool)
        ):
            found.parameters.from_model(arguments)

    def lacks_tool(self, route_id: str | None, tool: str) -> bool:
        """A toolset that has not been opened may have any tool."""
        loop = self._loops.get(route_id or self.route.id)
        return loop is None or not (loop.route.toolsets or tool in loop._abilities.offered)

    def explained(self, error: Exception) -> Exception:
        if isinstance(error, GraphRecursionError):
            return RunError(f"The agent did not finish within its `recursion_limit` of {self._limit} steps.")
        return error

    def _add_nodes(self, builder: StateGraph[Any]) -> None:
        builder.add_node(MODEL, self._ask_model, destinations=(TOOL, END))
        builder.add_node(TOOL, self._call_tool, destinations=(MODEL, END))
        builder.add_edge(START, MODEL)

    async def _ask_model(self, state: Any, config: RunnableConfig) -> Command[Any]:
        await self.prepare()
        shown, closing_results, update = await self._history(state, config)
        own = await self._own_prompt(state, config)
        sections, trailing = await self._sections.of({**state, **update}, config)
        text = "\n\n".join(filter(None, (own, sections)))
        prompt = [*([SystemMessage(text, id=None)] if text else []), *shown, *trailing]
        offer = None
        if theirs := self._client_tools(config):
            offer = Offer(
                [*(tool.offer() for tool in self._abilities.tools.values()), *theirs],
                chat=self.answerer.model.chat,
            )
        answer = await self.answerer.answer(prompt, config, offer)
        client_tools.mark_calls(answer.message, answer.calls, theirs)
        left_open = client_tools.open_calls([answer.message])
        return Command(
            update={
                "messages": [*answer.mended, *closing_results, answer.message],
                **update,
                **answer.parsed,
            },
            goto=[Send(TOOL, each._asdict()) for each in answer.calls if each.id not in left_open],
        )

    def _client_tools(self, config: RunnableConfig) -> list[Any]:
        """A subagent has none. A name in a rule is the server's, even while its toolset is down."""
        scope, structured = scope_of(config), self.answerer.structured
        if scope.depth or not scope.client_tools:
            return []
        taken = {
            *BUILT_IN_TOOLS,
            *self._abilities.built_in,
            *self._abilities.tools,
            *(tool.name for tool in self.route.tools),
            *(name for key in KEYS for name in names_under(self._agent.tools or {}, key)),
            structured.name if structured else None,
        }
        return client_tools.allowed_tools(scope.client_tools, taken, self._services.gate(config))

    def _awaits_client(self, config: RunnableConfig) -> bool:
        """For a call's task: whether the same answer has a call that the client has yet to run."""
        if not self.route.client_tools:
            return False
        return client_tools.awaits_client(config["configurable"][CONFIG_KEY_READ]("messages"), config)

    async def _history(
        self, state: Mapping[str, Any], config: RunnableConfig
    ) -> tuple[Sequence[BaseMessage], Sequence[BaseMessage], dict[str, Any]]:
        """What the model is shown, the results that open calls get, and the capabilities' update."""
        history = paired(state["messages"])  # another route may have written it
        given = client_tools.given_results(history, config)
        closing_results = [*given, *missing_results([*history, *given])]
        shown: Sequence[BaseMessage] = [*history, *closing_results]
        update: dict[str, Any] = {}
        for capability in self._abilities.capabilities:
            shown, changes = await capability.history(state, shown)
            update |= changes
        return shown, closing_results, update

    async def _own_prompt(self, state: Mapping[str, Any], config: RunnableConfig) -> str | None:
        if not callable(prompt := self._agent.system_prompt):
            return prompt
        fields = self._services.context_fields(self.route, config, state, self._services.gate(config))
        if not isinstance(text := await call(prompt, ToolContext(state=StateView(state), **fields)), str):
            raise B4Error(
                f"{self.route.source}: `system_prompt` returned a {type(text).__name__}, not a string."
            )
        return text

    async def _call_tool(self, state: Any, config: RunnableConfig) -> Command[Any]:
        """Its `state` is the one call that it was sent."""
        update, ends_turn = await self._calls.run(ParsedCall(**state), config, self.answerer.structured)
        return Command(update=update, goto=() if ends_turn or self._awaits_client(config) else MODEL)

    async def _dispatch(self, child: "Subagent", input: str, ctx: CallContext) -> str:
        from .dispatch import run_child

        return await run_child(self._loops[child.route_id], child, input, ctx)


class _PromptParts(NamedTuple):
    system: str  # follows the agent's own prompt
    trailing: list[BaseMessage]


class _Sections:
    """What capabilities add to a request: text for the system prompt, and a message after the conversation.

    Providers cache a request's prefix, so whatever changes while an agent works goes last.
    """

    def __init__(self, abilities: Abilities) -> None:
        self._abilities = abilities
        self._first: dict[object, str] = {}  # editable sections, as each turn first saw them

    async def of(self, state: Mapping[str, Any], config: RunnableConfig) -> _PromptParts:
        system, context, offered = [], [], self._abilities.offered
        for capability in self._abilities.capabilities:
            text = first = await capability.prompt(state, offered)
            if capability.prompt_is_editable:
                first = self._first.setdefault((capability, _turn(state, config)), text)
                if len(self._first) > _MAX_TURNS:
                    del self._first[next(iter(self._first))]
            if text != first:
                heading = first.partition("\n")[0]
                context.append(f"{text or heading}\n\n({_REPLACES})")
            system.append(first)
            context.append(await capability.context(state, offered))
        trailing: list[BaseMessage] = []
        if any(context):
            text = "\n\n".join(filter(None, (CONTEXT_INTRODUCTION, *context)))
            trailing.append(HumanMessage(text, additional_kwargs={"b4_context": True}))
        return _PromptParts("\n\n".join(filter(None, system)), trailing)


def _turn(state: Mapping[str, Any], config: RunnableConfig) -> object:
    request = next((each.id for each in reversed(state["messages"]) if each.type == "human"), None)
    scope = scope_of(config)
    return config.get("configurable", {}).get("thread_id"), scope.owner, scope.run_id, request
