"""The signatures of the tools that capabilities give an agent."""

import re
from functools import lru_cache

from b4c import ir
from b4run.contract.capabilities import BUILT_IN_TOOLS, MEMORY_DATA, built_in_tools

TYPES = {
    "runBash": ("CommandResult", [("stdout", "str"), ("stderr", "str"), ("exitCode", "int")]),
    "writeTodos": (
        "Todo",
        [("content", "str"), ("status", 'typing.Literal["pending", "in_progress", "completed"]')],
    ),
}
"""The typed dict that a tool's signature needs the stub to define."""


def built_ins(route: ir.Route, app: ir.App) -> list[ir.Tool]:
    if route.entry.kind != "agent":
        return []
    names = built_in_tools(app.features_of(route))
    if app.config and (kept := app.config.memory_tools) is not None:
        names = [name for name in names if name in kept or BUILT_IN_TOOLS[name].feature != "memory"]
    data = route.memory.data if route.memory else ir.ANY
    return [ir.Tool(name, "", name, "", ir.Schema("{}"), _signature(name, data)) for name in names]


@lru_cache(maxsize=256)
def _signature(name: str, data: ir.Annotation) -> ir.Signature:
    tool = BUILT_IN_TOOLS[name]
    arguments = tuple(
        ir.Argument(parameter, data if text == MEMORY_DATA else _annotation(text), parameter in tool.required)
        for parameter, text in {**tool.required, **tool.optional}.items()
    )
    return ir.Signature(arguments, None, _annotation(tool.result), tool.docstring)


def _annotation(text: str) -> ir.Annotation:
    """The lower-case names are Python's own types, which a tool of the same name would hide in a stub."""
    pieces = re.split(r"\b([a-z]+)\b", text)
    return tuple(ir.TypeName("builtins", each) if at % 2 else each for at, each in enumerate(pieces) if each)
