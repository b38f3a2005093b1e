"""The built-in tools' schemas, derived as the runtime derives them. The tools are never called."""

import copy
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

from b4run.capabilities.memory.capability import LongTermMemory
from b4run.capabilities.planning import Planning
from b4run.capabilities.skills import Skills
from b4run.capabilities.subagents import Subagent, Subagents
from b4run.capabilities.workspace import WorkspaceTools
from b4run.spec import ToolSpec
from b4run.tools import load_tools

from .places import Json

_UNUSED: Any = None  # what only a call needs
_COLLECTION: Any = SimpleNamespace(declared=SimpleNamespace(schema=Any, kind=None), writes="candidate")


def offer(name: str, subagents: tuple[str, ...]) -> Json:
    """The description and the parameters. The `data` of `remember` is left open, for the route's schema."""
    return copy.deepcopy(_offer(name, subagents))


@lru_cache(maxsize=512)
def _offer(name: str, subagents: tuple[str, ...]) -> Json:
    children = [
        Subagent(each, "", None) for each in subagents or ("…",)
    ]  # or they are known only at start-up
    capabilities = (
        WorkspaceTools(_UNUSED),
        Planning(()),
        Skills(()),
        LongTermMemory(_COLLECTION, _UNUSED),
        Subagents(children, {}, _UNUSED, _UNUSED),
    )
    found = next(tool for each in capabilities for tool in each.tools if tool.name == name)
    tool = load_tools([ToolSpec(name, found.function, "b4run", {"deferred": True})])[name]
    return {"description": found.description, "parameters": tool.schema}
