"""A scope as text, such as `workspace=shop|route=/support|user=ann`."""

import re
from collections.abc import Mapping

from ..contract.memory import DIMENSIONS

_ESCAPES = {"%": "%25", "|": "%7C", "=": "%3D", "\0": "%00"}
_UNESCAPES = {escaped: character for character, escaped in _ESCAPES.items()}


def serialize_namespace(scope: Mapping[str, str]) -> str:
    """Writes a scope as a namespace such as `route=/support|user=ann`, escaping `|`, `=` and `%`.

    It raises `ValueError` for an empty value or an unknown dimension, which would name a wider namespace
    than was meant.
    """
    if not scope:
        raise ValueError("a namespace needs at least one dimension")
    for name, value in scope.items():
        if name not in DIMENSIONS:
            raise ValueError(f"{name!r} is not a dimension: use {', '.join(DIMENSIONS)}")
        if not isinstance(value, str) or not value:
            raise ValueError(f"the dimension `{name}` must be a string that is not empty, not {value!r}")
    table = str.maketrans(_ESCAPES)
    return "|".join(f"{name}={scope[name].translate(table)}" for name in DIMENSIONS if name in scope)


def parse_namespace(namespace: str) -> dict[str, str]:
    """The dimensions of a namespace, and their values."""
    parts = (part.partition("=") for part in namespace.split("|"))
    return {name: _unescape(value) for name, equals, value in parts if equals and name in DIMENSIONS}


def _unescape(value: str) -> str:
    return re.sub("|".join(_UNESCAPES), lambda found: _UNESCAPES[found[0]], value)
