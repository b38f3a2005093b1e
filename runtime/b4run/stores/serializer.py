"""LangGraph's serializer, extended to what has a JSON form but none in msgpack: huge integers and URLs."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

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
            with warnings.catch_warnings():
                # A model's field now holds its JSON form, which validation turns back on loading.
                warnings.filterwarnings("ignore", "Pydantic serializer warnings")
                kind, data = super().dumps_typed(_map_leaves(obj, self._storable))
            return _WIDE + kind, data

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, content = data
        value = super().loads_typed((kind.removeprefix(_WIDE), content))
        return _map_leaves(value, _widened) if kind.startswith(_WIDE) else value

    def _storable(self, value: Any) -> Any:
        try:
            super().dumps_typed(value)
        except TypeError as error:
            if type(value) is int:
                return f"{_MARK}{value:x}"
            try:
                plain = to_jsonable_python(value)  # a typed state field turns it back when it is loaded
            except ValueError:
                raise error from None
            return _map_leaves(plain, self._storable)
        return value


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
