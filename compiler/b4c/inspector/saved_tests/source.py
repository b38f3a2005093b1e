"""The text of a saved test. Whatever came from the run goes through `repr`, and so stays data."""

from typing import Any

from b4run.errors import redact

from .scenario import Draft, Result

_WIDTH = 100
_INDENT = "    "


def render(draft: Draft) -> str:
    names = ["Scenario"]
    if draft.arguments.get("tool_results") or draft.results:
        names.append("ToolCallResult")
    lines = [f"assert {actual} == {_literal(wanted, 1, len(actual) + 11)}" for actual, wanted in draft.equal]
    lines += (f"assert {_literal(each, 1, 30)} in result.tool_results" for each in draft.results)
    if draft.state:
        names.append("explain")
        lines += [f"state = {_literal(draft.state, 1, 8)}", "assert explain(state, result.state) is None"]
    arguments = [_literal(draft.name, 2)]
    arguments += (f"{name}={_literal(value, 2, len(name) + 1)}" for name, value in draft.arguments.items())
    check = ""
    if lines:
        check = "\ndef check(result):\n" + "".join(f"{_INDENT}{line}\n" for line in lines) + "\n\n"
        arguments.append("check=check")
    return (
        '"""Generated from a recorded run by b4c inspect. It is yours to edit."""\n\n'
        f"from b4c.testing import {', '.join(names)}\n\n{check}"
        f"scenarios = [\n{_INDENT}{_lines('Scenario(', arguments, ')', 1)},\n]\n"
    )


def _literal(value: Any, depth: int, taken: int = 0) -> str:
    """`taken` is how much of the line is in use, past the indentation."""
    if isinstance(value, Result):
        opening, closing = "ToolCallResult(", ")"
        items = [_literal(value.name, depth + 1), _literal(value.content, depth + 1)]
        items += ["is_error=True"] * value.is_error + [f"id={_literal(value.id, depth + 1)}"]
    elif isinstance(value, dict):
        opening, closing = "{", "}"
        keys = [_literal(key, depth + 1) for key in value]
        pairs = zip(keys, value.values(), strict=True)
        items = [f"{key}: {_literal(each, depth + 1, len(key) + 2)}" for key, each in pairs]
    elif isinstance(value, list):
        opening, closing = "[", "]"
        items = [_literal(each, depth + 1) for each in value]
    elif isinstance(value, str):
        text = repr(redact(value))
        return text if '"' in text else f'"{text[1:-1]}"'
    else:
        return repr(value)
    line = opening + ", ".join(items) + closing
    fits = "\n" not in line and len(_INDENT) * depth + taken + len(line) < _WIDTH
    return line if fits or not items else _lines(opening, items, closing, depth)


def _lines(opening: str, items: list[str], closing: str, depth: int) -> str:
    body = "".join(f"{_INDENT * (depth + 1)}{item},\n" for item in items)
    return f"{opening}\n{body}{_INDENT * depth}{closing}"
