"""Writes values as Python source, laid out as ruff would."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from b4c_targets.render import literal

_WIDTH = 88


class Name(NamedTuple):
    """A value that is imported."""

    module: str
    name: str
    alias: str


def import_statement(value: Name) -> str:
    alias = "" if value.name == value.alias else f" as {value.alias}"
    return f"from {value.module} import {value.name}{alias}\n"


def assignment(name: str, value: object) -> str:
    return _laid_out(f"{name} = ", value, "") + "\n"


def config_module(options: Mapping[str, object]) -> str:
    imports = "".join(sorted(map(import_statement, _names_in(options))))
    lines = "".join(_laid_out(f"{name}=", value, "    ") + ",\n" for name, value in options.items())
    return "\n".join(filter(None, ("from b4run import Config\n", imports, f"config = Config(\n{lines})\n")))


def _names_in(value: object) -> Iterator[Name]:
    if isinstance(value, Name):
        yield value
    elif isinstance(value, Mapping):
        for member in value.values():
            yield from _names_in(member)


def _members(value: object) -> tuple[str, list[tuple[str, object]]]:
    """A container's brackets, and each member with the text before it."""
    if isinstance(value, dict):
        return "{}", [(f"{literal(key)}: ", member) for key, member in value.items()]
    return ("[]", [("", member) for member in value]) if isinstance(value, list) else ("", [])


def _on_one_line(value: object) -> str:
    brackets, members = _members(value)
    if brackets:
        return brackets[0] + ", ".join(key + _on_one_line(member) for key, member in members) + brackets[1]
    if isinstance(value, Name):
        return value.alias
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return literal(value) if isinstance(value, str) else repr(value)


def _laid_out(before: str, value: object, indent: str) -> str:
    line, (brackets, members) = indent + before + _on_one_line(value), _members(value)
    if len(line) < _WIDTH or not members:
        return line
    inner = "".join(_laid_out(key, member, indent + "    ") + ",\n" for key, member in members)
    return f"{indent}{before}{brackets[0]}\n{inner}{indent}{brackets[1]}"
