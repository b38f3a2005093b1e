"""Names that the test kit and the inspector, which writes tests for it, must agree on."""

from collections.abc import Mapping
from typing import Any

SAVED_TESTS = "saved_*_test.py"
SUMMARY_PROMPT = "Summarise this conversation for the assistant"  # how the summarizer's prompt starts

INERT_TOOLS = frozenset({"task", "writeTodos", "readSkill"})
"""The built-in tools that touch nothing outside their thread, and so run in a replay."""


def prompt_name(kind: str | None, detail: Mapping[str, Any]) -> str:
    """A prompt's key in a scenario's `answers`."""
    return str(detail.get("toolName") or detail.get("subagentName") or kind or "interrupt")
