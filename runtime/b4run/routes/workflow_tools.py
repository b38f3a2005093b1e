"""What a workflow calls its tools through."""

import functools
import keyword
import re
import uuid
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig

from ..api.context import ToolContext, ToolResult
from ..contract.hints import suggest
from ..contract.tool_names import offered_name
from ..errors import InvalidValues
from ..tools import Invocation, Tool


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
