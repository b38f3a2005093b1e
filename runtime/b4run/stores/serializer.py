"""LangGraph's serializer, with the app's own values stored so that they come back as they were.

LangGraph stores a model's dump and validates it on loading. That loses aliased and excluded fields, and
runs validators a second time. Here a model is its class and its fields. Huge integers and URLs fit too.
"""

import dataclasses
import importlib
import logging
import operator
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from pydantic import BaseModel, TypeAdapter
from pydantic_core import to_jsonable_python

_TAGGED = "b4+"  # before the type of a value that has tags in it
_TAG = "\0b4"  # a tag is `{_TAG: [kind, *parts]}`
_PLAIN = frozenset({str, bytes, float, bool, type(None)})
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}

# The app's own classes come back from its own database. LangGraph's advice on that, to pass an allow
# list to the checkpointer, is not something that an app can act on here.
logging.getLogger(JsonPlusSerializer.__module__).addFilter(
    lambda record: not str(record.msg).startswith("Deserializing unregistered type")
)


class Serializer(JsonPlusSerializer):
    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            return self._dumps(_Tagger(None), obj)
        except TypeError:  # something inside has no form in msgpack, so look at every leaf
            return self._dumps(_Tagger(JsonPlusSerializer()), obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, content = data
        value = super().loads_typed((kind.removeprefix(_TAGGED), content))
        return _untagged(value) if kind.startswith(_TAGGED) else value

    def _dumps(self, tagger: "_Tagger", obj: Any) -> tuple[str, bytes]:
        kind, data = super().dumps_typed(tagger.tagged(obj))
        return _TAGGED + kind if tagger.used else kind, data


class _Tagger:
    def __init__(self, trial: JsonPlusSerializer | None) -> None:
        """With a `trial` serializer, each leaf is tried, and LangChain's objects are opened if need be."""
        self.used = False
        self._trial = trial

    def tagged(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if kind is int:
            return value if -(2**63) <= value < 2**64 else self._tag("int", f"{value:x}")
        if kind is list:
            return [self.tagged(item) for item in value]
        if isinstance(value, dict):
            if _TAG in value or not all(type(key) is str for key in value):
                return self._tag("dict", self.tagged([[key, item] for key, item in value.items()]))
            return {key: self.tagged(item) for key, item in value.items()}
        if kind in _COLLECTIONS.values():
            return self._tag(kind.__name__, [self.tagged(item) for item in value])
        if kind is Send:
            return Send(value.node, self.tagged(value.arg), timeout=value.timeout)
        is_ours = not kind.__module__.startswith(("langchain_core.", "langgraph."))
        if isinstance(value, BaseModel) and (is_ours or not self._fits(value)):
            fields = {name: item for name, item in vars(value).items() if name in kind.model_fields}
            parts = [fields, value.model_extra, sorted(value.model_fields_set)]
            return self._tag("model", _name(kind), *self.tagged(parts))
        if dataclasses.is_dataclass(kind) and (is_ours or not self._fits(value)):
            fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
            return self._tag("dataclass", _name(kind), self.tagged(fields))
        if self._fits(value):
            return value
        try:
            return self._tag("json", _name(kind), self.tagged(to_jsonable_python(value)))
        except ValueError:
            raise TypeError(f"a value of type {kind.__name__} cannot be stored") from None

    def _fits(self, value: Any) -> bool:
        try:
            return self._trial is None or bool(self._trial.dumps_typed(value))
        except TypeError:
            return False

    def _tag(self, *parts: Any) -> dict[str, Any]:
        self.used = True
        return {_TAG: parts}


def _name(cls: type) -> str:
    cls = getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls
    return f"{cls.__module__}:{cls.__qualname__}"


def _untagged(value: Any) -> Any:
    if type(value) is list:
        return [_untagged(item) for item in value]
    if type(value) is Send:
        return Send(value.node, _untagged(value.arg), timeout=value.timeout)
    if type(value) is not dict:
        return value
    if _TAG not in value:
        return {key: _untagged(item) for key, item in value.items()}
    kind, first, *rest = _untagged(value[_TAG])
    if kind == "int":
        return int(first, 16)
    if kind == "dict" or kind in _COLLECTIONS:
        return _COLLECTIONS.get(kind, dict)(first)
    try:
        module, _, qualified = first.partition(":")
        cls = operator.attrgetter(qualified)(importlib.import_module(module))
        if kind == "json":
            return TypeAdapter(cls).validate_python(rest[0])
        return _model(cls, *rest) if kind == "model" else _dataclass(cls, *rest)
    except Exception:  # the class has moved or changed: a typed state field validates the plain data
        return rest[0]


def _model(cls: type[BaseModel], fields: dict[str, Any], extra: Any, were_set: list[str]) -> BaseModel:
    kept = {name: item for name, item in fields.items() if name in cls.model_fields}
    model = cls.model_construct(_fields_set=set(were_set), **kept)
    vars(model).update(kept)  # it reads an alias before a name
    if extra and model.model_extra is not None:
        model.model_extra.update(extra)
    if not cls.model_fields.keys() <= vars(model).keys():
        raise ValueError("the class has a new field with no default")
    return model


def _dataclass(cls: Any, fields: dict[str, Any]) -> Any:
    made = object.__new__(cls)
    for each in dataclasses.fields(cls):
        if each.name in fields or each.default is not dataclasses.MISSING:
            value = fields.get(each.name, each.default)
        else:
            value = each.default_factory()  # type: ignore[operator]  # with none, it should raise
        object.__setattr__(made, each.name, value)
    return made
