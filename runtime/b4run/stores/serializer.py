"""LangGraph's serializer, extended to the integers that JSON allows and msgpack does not."""

import logging
from collections.abc import Callable
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from pydantic import BaseModel

_WIDE = "wide+"  # before the type of a value in which some strings stand for integers
_MARK = "\0int:"

# The app's own classes come back from its own database. LangGraph's advice on that, to pass an allow
# list to the checkpointer, is not something that an app can act on here.
logging.getLogger(JsonPlusSerializer.__module__).addFilter(
    lambda record: not str(record.msg).startswith("Deserializing unregistered type")
)


class Serializer(JsonPlusSerializer):
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            return super().dumps_typed(obj)
        except TypeError:
            kind, data = super().dumps_typed(_map_leaves(obj, _narrowed))
            return _WIDE + kind, data

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, content = data
        value = super().loads_typed((kind.removeprefix(_WIDE), content))
        return _map_leaves(value, _widened) if kind.startswith(_WIDE) else value


def _narrowed(value: Any) -> Any:
    return f"{_MARK}{value:x}" if type(value) is int and not -(2**63) <= value < 2**64 else value


def _widened(value: Any) -> Any:
    return int(value.removeprefix(_MARK), 16) if isinstance(value, str) and value.startswith(_MARK) else value


def _map_leaves(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {key: _map_leaves(item, change) for key, item in value.items()}
    if type(value) in (list, tuple):
        return [_map_leaves(item, change) for item in value]
    if isinstance(value, Send):
        return Send(value.node, _map_leaves(value.arg, change), timeout=value.timeout)
    if isinstance(value, BaseModel):
        return value.model_copy(update=_map_leaves(dict(value), change))
    return change(value)
