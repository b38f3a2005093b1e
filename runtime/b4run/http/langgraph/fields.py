"""Reads the fields of LangGraph's request bodies. To its clients, null is the same as absent."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...runs import refusals
from ..bodies import invalid

_KINDS = {dict: "an object", list: "an array", str: "a string", bool: "true or false"}


def field(body: Mapping[str, Any], name: str, kind: type, required: bool = False) -> Any:
    value = body.get(name)
    if not isinstance(value, kind) and (required or value is not None):
        raise invalid(f"`{name}` must be {_KINDS[kind]}.")
    return value


def strings(body: Mapping[str, Any], name: str, required: bool = False) -> list[str]:
    values = field(body, name, list, required) or []
    if not all(isinstance(each, str) for each in values):
        raise invalid(f"`{name}` must be an array of strings.")
    return values


def choice(body: Mapping[str, Any], name: str, *allowed: str) -> str:
    """The first is the default."""
    if (value := body.get(name) or allowed[0]) not in allowed:
        raise invalid(f"`{name}` must be one of: {', '.join(allowed)}.")
    return str(value)


def only(body: Mapping[str, Any], *names: str, within: str = "") -> None:
    """An option that is not served is refused, since to skip it would be to do something else."""
    for name, value in body.items():
        if value and name not in names:
            raise refusals.not_served(f"`{within}{name[:100]}` in this request")


def selected(whole: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    return {name: whole[name] for name in names if name in whole} if names else whole


def checkpoint_of(body: Mapping[str, Any]) -> tuple[str, str | None]:
    """Its namespace and id. Any `thread_id` in it is not read: the thread is the one that was judged."""
    checkpoint = field(body, "checkpoint", dict) or {}
    id = field(checkpoint, "checkpoint_id", str) or field(body, "checkpoint_id", str)
    namespace = field(checkpoint, "checkpoint_ns", str) or ""
    if not f"{namespace}{id}".isprintable():
        raise refusals.unknown_checkpoint()
    return namespace, id or None
