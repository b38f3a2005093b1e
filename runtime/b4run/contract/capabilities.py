"""The built-in tools, the names that capabilities take, and which tools a model is offered."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple


class BuiltInTool(NamedTuple):
    """Types are source text, for the stubs. The capability's function takes the same parameters."""

    feature: str  # what gives a route the tool
    description: str  # for the model
    docstring: str  # for the stubs
    required: Mapping[str, str] = {}
    optional: Mapping[str, str] = {}
    result: str = "str"


TASK = "task"
"""Delegation governs this tool, so no tool scope can name it."""

MEMORY_DATA = "<data>"  # stands for the type that the route's `Memory` declares

BUILT_IN_TOOLS: Mapping[str, BuiltInTool] = {
    "listDir": BuiltInTool(
        "workspace",
        "List the names in a folder of the workspace.",
        "List a folder of the workspace.",
        optional={"path": "str"},
        result="list[str]",
    ),
    "readFile": BuiltInTool(
        "workspace",
        "Read a UTF-8 text file from the workspace.",
        "Read a text file of the workspace.",
        required={"path": "str"},
    ),
    "writeFile": BuiltInTool(
        "workspace",
        "Create or replace a text file, and any folders above it.",
        "Write a text file in the workspace.",
        required={"path": "str", "content": "str"},
    ),
    "runBash": BuiltInTool(
        "workspace",
        "Run a bash command in the workspace. It gets no input, and background jobs end with it.",
        "Run a shell command in the workspace.",
        required={"command": "str"},
        result="CommandResult",
    ),
    "writeTodos": BuiltInTool(
        "planning",
        "Replace the plan with this list.",
        "Replace the whole plan.",
        required={"todos": "list[Todo]"},
        result="dict[str, list[Todo]]",
    ),
    "readSkill": BuiltInTool(
        "skills",
        "Read a skill's instructions, or one of the files that they mention.",
        "Read a skill's instructions, or another file of its folder.",
        required={"name": "str"},
        optional={"path": "str | None"},
    ),
    "recall": BuiltInTool(
        "memory",
        "Search long-term memory.",
        "Search long-term memory.",
        optional=dict.fromkeys(("query", "kind", "since", "until"), "str | None")
        | {"tags": "list[str] | None", "limit": "int"},
    ),
    "remember": BuiltInTool(
        "memory",
        "Store a record in long-term memory, for later conversations.",
        "Store a record in long-term memory.",
        required={"data": MEMORY_DATA, "content": "str"},
        optional={"tags": "list[str] | None", "confidence": "float"},
    ),
    TASK: BuiltInTool(
        "subagents",
        "Give a task to a subagent, and wait for its answer.",
        "Hand a task to a subagent, and get its answer.",
        required={"subagent": "str", "input": "str"},
    ),
}

STATE_FIELDS: Mapping[str, tuple[str, ...]] = {"planning": ("todos",)}

TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
"""What model providers accept."""
_LONGEST_STEM = 55  # with `_` and the digest, 64 characters


NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
"""Of a subagent, or of a skill's folder."""
NAME_HINT = "Use letters, digits, `_` and `-`, and start with a letter or a digit."


def built_in_tools(features: Collection[str]) -> list[str]:
    return [name for name, tool in BUILT_IN_TOOLS.items() if tool.feature in features]


def offered_tools(
    authored: Iterable[str],
    built_in: Iterable[str],
    allow: Collection[str],
    deny: Collection[str],
    is_subagent: bool,
) -> list[str]:
    """A subagent gets `task`, and only those other built-in tools that `allow` names. `deny` wins."""
    granted = (name for name in built_in if not is_subagent or name in allow or name == TASK)
    return [name for name in (*authored, *granted) if name not in deny]


def offered_name(name: str) -> str:
    """The name under which a model is offered a toolset's tool: its own, if providers take that.

    It depends on no other tool, so a stored call or grant never comes to mean another one when a server's
    list changes. The digest keeps `a.b`, `a/b` and `a_b` apart.
    """
    if TOOL_NAME.fullmatch(name):
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not stem[:1].isalpha():
        stem = f"tool_{stem}"
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()
    return f"{stem[:_LONGEST_STEM]}_{digest[:8]}"
