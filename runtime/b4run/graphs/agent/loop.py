"""The agent loop: the model, then one task for each tool call that it made, then the model again.

Each call is its own task, so its result is saved when it finishes, whatever happens to the others.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send

from ...agent import Agent
from ...context import ToolContext
from ...contract.hints import suggest
from ...errors import B4Error, InvalidValues, describe
from ...logs import log
from ...spec import RouteSpec
from ...workers import call
from ..history import missing_results, paired
from ..models import Model
from ..program import Checkpointer, Graph
from ..reply import Call
from ..scope import context_fields
from ..tools import Failed, Invocation, load_tools
from .fields import Field
from .results import result_message, unpack
from .state import State, StateView
from .structured import CHANNEL, Structured

MODEL, TOOL = "model", "tools"

_DEFAULT_STEPS = 100
_FORMAT_ATTEMPTS = 3

# How a task that was sent one call reads the state, as in LangGraph's own ToolNode. Sending the state
# along with each call would store the whole conversation again for each.
_READ_STATE = "__pregel_read"


class Loop:
    def __init__(self, route: RouteSpec, agent: Agent) -> None:
        self._route = route
        self._agent = agent
        self._tools = load_tools(route.tools)
        self.state = State(route, *([Field(CHANNEL)] if agent.response_format else []))
        self.model = Model(agent)
        self.max_steps = agent.recursion_limit or _DEFAULT_STEPS

    def compile(self, checkpointer: Checkpointer) -> Graph:
        builder = StateGraph(self.state.schema())
        builder.add_node(MODEL, self._ask_model, destinations=(TOOL, END))
        builder.add_node(TOOL, self._call_tool, destinations=(MODEL, END))
        builder.add_edge(START, MODEL)
        return builder.compile(checkpointer, name=self._route.key).with_config(recursion_limit=self.max_steps)

    async def prepare(self) -> None:
        if not self.model.ready:
            offers = [tool.offer() for tool in self._tools.values()]
            if structured := self._structured:
                await self.model.prepare([*offers, *structured.offers()], **structured.options())
            else:
                await self.model.prepare(offers)

    @cached_property
    def _structured(self) -> Structured | None:
        format = self._agent.response_format
        return Structured(format, self._tools, native=self.model.takes_json_schema) if format else None

    async def _ask_model(self, state: Any, config: RunnableConfig) -> Command[Any]:
        await self.prepare()
        history = paired(state["messages"])  # another route may have written it
        leftovers = missing_results(history)
        prompt = [*await self._system_messages(state, config), *history, *leftovers]
        if self._structured:
            answer, calls, parsed = await self._ask_for_format(self._structured, prompt, config)
            update = {CHANNEL: parsed}
        else:
            (answer, calls), update = await self.model.ask(prompt, config), {}
        return Command(
            update={"messages": [*leftovers, answer], **update},
            goto=[Send(TOOL, each._asdict()) for each in calls],
        )

    async def _system_messages(self, state: Mapping[str, Any], config: RunnableConfig) -> list[BaseMessage]:
        text: Any = self._agent.system_prompt
        if callable(text) and not isinstance(text := await call(text, self._context(state, config)), str):
            raise B4Error(
                f"{self._route.source}: `system_prompt` returned a {type(text).__name__}, not a string."
            )
        if self._structured:
            text = f"{text}\n\n{self._structured.instruction}".lstrip()
        return [SystemMessage(text)] if text else []

    async def _ask_for_format(
        self, structured: Structured, prompt: list[BaseMessage], config: RunnableConfig
    ) -> tuple[AIMessage, list[Call], Any]:
        """An answer in the wrong form is corrected here, and neither it nor the correction is stored."""
        for _ in range(_FORMAT_ATTEMPTS):
            answer, calls = await self.model.ask(prompt, config)
            try:
                return answer, calls, None if calls else structured.from_text(answer.text)
            except InvalidValues as error:
                fault = str(error)
            # Only OpenAI takes a system message in the middle of a conversation.
            correction = SystemMessage if structured.native else HumanMessage
            prompt = [*prompt, answer, correction(f"That is not valid: {fault}. {structured.instruction}")]
        raise B4Error(f"The model's answer does not fit `{structured.name}`: {fault}.")

    async def _call_tool(self, state: Any, config: RunnableConfig) -> Command[Any]:
        """Whatever goes wrong becomes an error result, so that the model can try again."""
        request = Call(**state)  # what it was sent
        try:
            result, update, ends_turn = await self._perform(request, config)
            message = result_message(request, result)
        except GraphBubbleUp:  # an interrupt
            raise
        except Exception as error:
            log.warning(
                "The tool `%s` of %s failed: %s",
                request.name,
                self._route.key,
                describe(error),
                exc_info=error,
            )
            message, update, ends_turn = (
                result_message(request, Failed(f"Error: {describe(error)}")),
                {},
                False,
            )
        done = ends_turn and message.status == "success"
        return Command(update={**update, "messages": [message]}, goto=() if done else MODEL)

    async def _perform(self, request: Call, config: RunnableConfig) -> tuple[Any, Mapping[str, Any], bool]:
        """The result, the state update, and whether the turn ends with them."""
        tool = self._tools.get(request.name)
        try:
            if request.fault:
                return _refused(request.fault)
            if self._structured and request.name == self._structured.name:
                parsed = self._structured.from_arguments(request.args)
                return parsed, {CHANNEL: parsed}, True
            if tool is None:
                hint = suggest(request.name, self._tools) if self._tools else "There are no tools."
                return _refused(f"there is no tool named `{request.name}`. {hint.removesuffix('.')}")
            values = tool.parameters.from_model(request.args)
        except InvalidValues as error:
            return _refused(f"invalid arguments: {error}")
        state = config["configurable"][_READ_STATE](self.state.channels)
        invocation = Invocation(self._context(state, config, request.id), config, request.args)
        result, update = unpack(await tool.call(values, invocation))
        try:
            return result, self.state.checked(update, state) if update else {}, tool.ends_turn
        except InvalidValues as error:
            raise B4Error(f"the tool ran, but its state update is invalid: {error}") from error

    def _context(self, state: Mapping[str, Any], config: RunnableConfig, call_id: str = "") -> ToolContext:
        return ToolContext(
            tool_call_id=call_id, state=StateView(state), **context_fields(self._route, config, state)
        )


def _refused(why: str) -> tuple[Failed, Mapping[str, Any], bool]:
    return Failed(f"Error: the call was not run: {why}"), {}, False
