"""An agent's tool in the form that LangChain's middleware reads."""

import copy
from typing import Any

from langchain_core.tools import BaseTool

from ..errors import B4Error
from .tool import Tool


class StandIn(BaseTool):
    """It describes the tool and cannot run it, since that would go around the permission gates."""

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        raise B4Error(f"`{self.name}` cannot be invoked directly. In `wrap_tool_call`, call `handler`.")


def stand_in(tool: Tool) -> StandIn:
    if tool.stand_in is None:
        tool.stand_in = StandIn(
            name=tool.name,
            description=tool.description,
            args_schema={"properties": {}, **copy.deepcopy(dict(tool.schema))},
            return_direct=tool.ends_turn,
            tags=getattr(tool.original, "tags", None),
            metadata=getattr(tool.original, "metadata", None),
            extras=getattr(tool.original, "extras", None),
        )
    made: StandIn = tool.stand_in
    return made


def offer(tool: Any) -> Any:
    """What `bind_tools` gets for a tool of a middleware's request. Only a whole tool carries `extras`."""
    if not isinstance(tool, StandIn) or tool.extras:
        return tool
    function = {"name": tool.name, "description": tool.description, "parameters": tool.args_schema}
    return {"type": "function", "function": function}
