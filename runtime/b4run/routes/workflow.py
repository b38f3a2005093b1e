"""A `workflow` route: a function of the app, which gets its tools as `ctx.tools`."""

import functools
import inspect
import json
import keyword
import re
import uuid
from abc import abstractmethod
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from pydantic import TypeAdapter, ValidationError

from ..api.context import RuntimeContext, ToolContext, ToolResult
from ..contract.capabilities import offered_name
from ..contract.codes import Code
from ..contract.hints import suggest
from ..errors import B4Error, InvalidValues, describe
from ..spec import RouteSpec
from ..support.steps import recorded_step
from ..support.workers import call
from ..tools import Invocation, Tool, load_tools
from ..tools.annotations import adapter_for, parameter_type
from .params import with_params
from .program import Checkpointer, Graph, Program
from .scope import scope_of
from .services import Services


class _Channels(TypedDict, total=False):
    """Prefixed, to keep clear of the state of other routes that use the same thread."""

    b4_input: Any
    b4_params: Mapping[str, Any]
    b4_output: Any


class FunctionProgram(Program):
    """Makes one call the only node of a graph, so that it has the lifecycle of every other route."""

    @abstractmethod
    async def invoke(self, input: Any, params: Mapping[str, Any], config: RunnableConfig) -> Any: ...

    async def build(self, checkpointer: Checkpointer, config: RunnableConfig) -> Graph:
        async def node(state: _Channels, config: RunnableConfig) -> _Channels:
            return {
                "b4_output": self.as_json(await self.invoke(state["b4_input"], state["b4_params"], config))
            }

        builder = StateGraph(_Channels).add_node(self.route.kind, node).add_edge(START, self.route.kind)
        return builder.compile(checkpointer, name=self.route.key)

    async def accept(
        self, graph: Graph, config: RunnableConfig, input: Any, params: Mapping[str, Any]
    ) -> Any:
        return _Channels(b4_input=with_params(input, params), b4_params=params, b4_output=None)

    def continues(self, input: Any, *, failed: bool) -> bool:
        return input is None and not failed  # the call starts over, so a failure is not repeated unasked

    def for_other_hosts(self, graph: Graph) -> Graph:
        copy = super().for_other_hosts(graph)
        return copy.copy({"output_channels": "b4_output", "stream_channels": "b4_output"})

    def input_schema(self) -> dict[str, Any]:
        return {"type": "object"}

    def output_of(self, values: Any) -> Any:
        return (values or {}).get("b4_output")

    def state_of(self, values: Any) -> Any:
        output = self.output_of(values)
        return output if isinstance(output, dict) else {} if output is None else {"output": output}


class WorkflowProgram(FunctionProgram):
    def __init__(self, route: RouteSpec, services: Services) -> None:
        super().__init__(route, services)
        self._function: Any = route.entry
        self._parameters = _workflow_parameters(route)
        self._tools = load_tools(route.tools)
        self._toolsets = None
        if route.toolsets and services.lifetime:
            from .toolsets import RouteToolsets

            self._toolsets = RouteToolsets(route, services.lifetime)
            services.lifetime.checks.append(self._toolsets.tools)

    async def accept(
        self, graph: Graph, config: RunnableConfig, input: Any, params: Mapping[str, Any]
    ) -> Any:
        self._validated(with_params(input, params))
        return await super().accept(graph, config, input, params)

    async def invoke(self, input: Any, params: Mapping[str, Any], config: RunnableConfig) -> Any:
        fields = self.services.context_fields(self.route, config, params, self.services.gate(config))
        known, down = self._tools, []
        if self._toolsets:
            await self._toolsets.retry()
            known, down = known | self._toolsets.tools(), self._toolsets.down
        tools = WorkflowTools(known, fields, input if isinstance(input, dict) else {}, config, down)
        # Validated again, because the checkpoint holds the input as JSON and not as the app's objects.
        values = [self._validated(input), RuntimeContext(tools=tools, **fields)]
        given = list(zip(self._parameters, values, strict=False))
        args = [value for each, value in given if each.kind is not each.KEYWORD_ONLY]
        kwargs = {each.name: value for each, value in given if each.kind is each.KEYWORD_ONLY}
        return await call(self._function, *args, **kwargs)

    def input_schema(self) -> dict[str, Any]:
        return self._adapter.json_schema() or super().input_schema()

    def output_schema(self) -> dict[str, Any] | None:
        annotation = inspect.signature(self._function).return_annotation
        result = inspect.Parameter("result", inspect.Parameter.POSITIONAL_ONLY, annotation=annotation)
        declared = parameter_type(self._function, result)
        by_alias = bool(getattr(declared, "model_config", {}).get("serialize_by_alias"))  # as it is sent
        return adapter_for(declared).json_schema(mode="serialization", by_alias=by_alias) or None

    @functools.cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        try:
            return adapter_for(
                parameter_type(self._function, self._parameters[0]) if self._parameters else Any
            )
        except Exception as error:
            message = f"the type of the workflow's input cannot be used: {describe(error)}"
            raise B4Error(f"{self.route.source}: {message}", Code.TYPE) from error

    def _validated(self, input: Any) -> Any:
        try:
            return self._adapter.validate_json(json.dumps(input))
        except ValidationError as error:
            # A model that forbids extra keys need not list the route's parameters.
            extra = {each["loc"] for each in error.errors() if each["type"] == "extra_forbidden"}
            if unlisted := {name for name in self.route.params if (name,) in extra and name in input}:
                return self._validated({name: value for name, value in input.items() if name not in unlisted})
            raise InvalidValues.of(error.errors()) from None


def _workflow_parameters(route: RouteSpec) -> list[inspect.Parameter]:
    if callable(route.entry) and not isinstance(route.entry, type):
        every = inspect.signature(route.entry).parameters.values()
        named = [each for each in every if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        if all(each.default is not each.empty for each in named[2:]):
            if not named and any(each.kind is each.VAR_POSITIONAL for each in every):
                return [inspect.Parameter("state", inspect.Parameter.POSITIONAL_ONLY)]
            return named[:2]
    message = "`workflow` must be a function of `(state)` or `(state, ctx)`."
    raise B4Error(f"{route.source}: {message}", Code.ENTRY_SHAPE)


class WorkflowTools:
    """`ctx.tools`. `down` are the toolsets whose tools are not known."""

    def __init__(
        self,
        tools: Mapping[str, Tool],
        fields: Mapping[str, Any],
        state: Mapping[str, Any],
        config: RunnableConfig,
        down: Sequence[str],
    ) -> None:
        async def invoke(tool: Tool, /, **arguments: Any) -> Any:
            try:
                values = tool.parameters.from_python(arguments)
            except InvalidValues as error:
                raise ValueError(f"invalid arguments for the tool `{tool.name}`: {error}") from None
            context = ToolContext(
                tool_name=tool.name, tool_call_id=f"call_{uuid.uuid4().hex[:24]}", state=state, **fields
            )
            if before_call := scope_of(config).before_call:
                await before_call()
            with recorded_step("tool", tool.name, context.tool_call_id):
                result = await tool.run(values, Invocation(context, config, arguments))
            return result.result if isinstance(result, ToolResult) else result

        bound = {name: functools.partial(invoke, tool) for name, tool in tools.items()}
        # `get-it` is also `get_it`, and `import` is `import_`, as in the stubs.
        spelled = {
            name.replace("-", "_") + "_" * keyword.iskeyword(name): each for name, each in bound.items()
        }
        renamed = {alias: bound[name] for alias, name in _aliases(tools).items()}
        self.__bound, self.__down = renamed | spelled | bound, down

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        bound: dict[str, Callable[..., Awaitable[Any]]] = vars(self).get("_WorkflowTools__bound", {})
        if name not in bound:
            hint = suggest(name, bound) if bound else "It has no tools."
            if down := vars(self).get("_WorkflowTools__down"):
                hint = f"It may belong to a toolset that is unavailable: {', '.join(down)}."
            raise AttributeError(f"the route has no tool `{name}`. {hint}")
        return bound[name]


def _aliases(tools: Mapping[str, Tool]) -> dict[str, str]:
    """A renamed tool is also `math.add`, its own name, and `math_add` unless that could mean two tools."""
    own = {name: getattr(tool.original, "name", name) for name, tool in tools.items()}
    renamed = {each: name for name, each in own.items() if each != name and offered_name(each) == name}
    spelled = {each: re.sub(r"\W|^(?=\d)", "_", each) for each in renamed}
    uses = Counter(spelled.values())
    return {alias: renamed[each] for each, alias in spelled.items() if uses[alias] == 1} | renamed
