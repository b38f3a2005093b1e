"""The signatures of the tools that capabilities give an agent."""

from b4c import ir
from b4run.contract.capabilities import TASK, TOOLS, built_in_tools

_STR = ir.TypeName("builtins", "str")
_LIST = ir.TypeName("builtins", "list")
_DICT = ir.TypeName("builtins", "dict")
_TEXT: ir.Annotation = (_STR,)
_TODOS: ir.Annotation = (_LIST, "[Todo]")
_TAGS = ir.Argument("tags", (_LIST, "[", _STR, "] | None"), False)

TYPES = {
    "runBash": ("CommandResult", [("stdout", "str"), ("stderr", "str"), ("exitCode", "int")]),
    "writeTodos": (
        "Todo",
        [("content", "str"), ("status", 'typing.Literal["pending", "in_progress", "completed"]')],
    ),
}
"""The typed dict that a tool's signature needs the stub to define."""


def _signature(docstring: str, result: ir.Annotation, *arguments: str | ir.Argument) -> ir.Signature:
    listed = (ir.Argument(each, _TEXT, True) if isinstance(each, str) else each for each in arguments)
    return ir.Signature(tuple(listed), None, result, docstring)


_SIGNATURES = {
    "listDir": _signature(
        "List a folder of the workspace.", (_LIST, "[", _STR, "]"), ir.Argument("path", _TEXT, False)
    ),
    "readFile": _signature("Read a text file of the workspace.", _TEXT, "path"),
    "writeFile": _signature("Write a text file in the workspace.", _TEXT, "path", "content"),
    "runBash": _signature("Run a shell command in the workspace.", ("CommandResult",), "command"),
    "writeTodos": _signature(
        "Replace the whole plan.", (_DICT, "[", _STR, ", ", *_TODOS, "]"), ir.Argument("todos", _TODOS, True)
    ),
    "readSkill": _signature(
        "Read a skill's instructions, or another file of its folder.",
        _TEXT,
        "name",
        ir.Argument("path", (_STR, " | None"), False),
    ),
    "recall": _signature(
        "Search long-term memory.",
        _TEXT,
        *(ir.Argument(name, (_STR, " | None"), False) for name in ("query", "kind", "since", "until")),
        _TAGS,
        ir.Argument("limit", (ir.TypeName("builtins", "int"),), False),
    ),
    TASK: _signature("Hand a task to a subagent, and get its answer.", _TEXT, "subagent", "input"),
}


def built_ins(route: ir.Route, app: ir.App) -> list[ir.Tool]:
    if route.entry.kind != "agent":
        return []
    features = app.features_of(route)
    names = [*built_in_tools(features), *([TASK] if "subagents" in features else [])]
    if app.config and app.config.memory_tools is not None:
        names = [name for name in names if name in app.config.memory_tools or name not in TOOLS["memory"]]
    signatures = _SIGNATURES | {"remember": _remember(route.memory.data if route.memory else ir.ANY)}
    return [ir.Tool(name, "", name, "", ir.Schema("{}"), signatures[name]) for name in names]


def _remember(data: ir.Annotation) -> ir.Signature:
    confidence = ir.Argument("confidence", (ir.TypeName("builtins", "float"),), False)
    arguments = ir.Argument("data", data, True), "content", _TAGS, confidence
    return _signature("Store a record in long-term memory.", _TEXT, *arguments)
