"""The names that capabilities bring to an agent, and which of its tools the model is offered."""

import re
from collections.abc import Collection, Iterable, Mapping

TASK = "task"
TOOLS: Mapping[str, tuple[str, ...]] = {
    "workspace": ("listDir", "readFile", "writeFile", "runBash"),
    "planning": ("writeTodos",),
    "skills": ("readSkill",),
    "memory": ("recall", "remember"),
}
"""By feature. `task` is apart: delegation governs it, and no tool scope can name it."""

STATE_FIELDS: Mapping[str, tuple[str, ...]] = {"planning": ("todos",)}

TOOL_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
"""What model providers accept."""

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]*")
"""Of a subagent, or of a skill's folder."""
NAME_HINT = "Use letters, digits, `_` and `-`, and start with a letter or a digit."


def built_in_tools(features: Collection[str]) -> list[str]:
    return [name for feature, names in TOOLS.items() if feature in features for name in names]


def offered_tools(
    authored: Iterable[str],
    built_in: Iterable[str],
    allow: Collection[str],
    deny: Collection[str],
    is_subagent: bool,
) -> list[str]:
    """`allow` only grants a subagent the built-in tools that it would not have. `deny` wins."""
    granted = (name for name in built_in if not is_subagent or name in allow)
    return [name for name in (*authored, *granted) if name not in deny]
