"""LangGraph's serializer, with the app's own values stored so that they come back as they were.

LangGraph stores a model's dump and validates it on loading. That loses aliased and excluded fields, and
runs validators a second time. Here a model is its class and its fields. Huge integers and URLs fit too,
and a datetime keeps its zone.
"""

import copy
import dataclasses
import importlib
import logging
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import suppress
from datetime import datetime, time, timezone
from enum import Enum
from typing import Any
from zoneinfo import ZoneInfo

import ormsgpack
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.serde import jsonplus
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Send
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ..langgraph_internals import replace_msgpack_hook
from .classes import Unbuilt, name_of, rebuilt

_TAGGED = "b4+"  # before the type of a value that has tags in it
_TAG = "\0b4"  # a tag is `{_TAG: [kind, *parts]}`
_PLAIN = frozenset({str, bytes, float, bool, type(None)})
_MESSAGES = {
    cls: (cls.__module__, cls.__name__) for cls in (AIMessage, HumanMessage, SystemMessage, ToolMessage)
}
_MESSAGES_BY_NAME = {cls.__name__: cls for cls in _MESSAGES}
# With these, and no `default`, msgpack refuses whatever would not read back as the same type.
_ONLY_PLAIN = (
    ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
_COLLECTIONS = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAPPINGS: dict[str, Any] = {
    "dict": dict,
    "OrderedDict": OrderedDict,
    "Counter": lambda pairs: Counter(dict(pairs)),
}
_FACTORIES = (list, dict, set, int, float, str)
_EXTENSIONS = {  # the forms in which LangGraph stores an object with the name of its class
    jsonplus.EXT_CONSTRUCTOR_SINGLE_ARG: "value",
    jsonplus.EXT_CONSTRUCTOR_KW_ARGS: "keywords",
    jsonplus.EXT_PYDANTIC_V1: "dump",
    jsonplus.EXT_PYDANTIC_V2: "dump",
}

# The app's own classes come back from its own database. LangGraph's advice on that, to pass an allow
# list to the checkpointer, is not something that an app can act on here.
logging.getLogger(JsonPlusSerializer.__module__).addFilter(
    lambda record: not str(record.msg).startswith("Deserializing unregistered type")
)


class Serializer(JsonPlusSerializer):
    def __init__(self) -> None:
        super().__init__()
        self._standard_hook = replace_msgpack_hook(self, self._load_extension)

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        try:
            return self._dumps(_Tagger(None), obj)
        except TypeError:  # something inside has no form in msgpack, so look at every leaf
            return self._dumps(_Tagger(JsonPlusSerializer()), obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        kind, content = data
        value = super().loads_typed((kind.removeprefix(_TAGGED), content))
        return _untagged(value) if kind.startswith(_TAGGED) else value

    def _load_extension(self, code: int, data: bytes) -> Any:
        """LangGraph's own hook forgets the class of an object if that class has moved."""
        if code not in _EXTENSIONS:
            return self._standard_hook(code, data)
        module, name, content, *_ = ormsgpack.unpackb(
            data, ext_hook=self._load_extension, option=ormsgpack.OPT_NON_STR_KEYS
        )
        return rebuilt(_EXTENSIONS[code], f"{module}:{name}", content)

    def _dumps(self, tagger: "_Tagger", obj: Any) -> tuple[str, bytes]:
        kind, data = super().dumps_typed(tagger.tagged(obj))
        return _TAGGED + kind if tagger.used else kind, data


def is_stored_as(value: Any, kind: str, data: bytes) -> bool:
    """Whether it is a message of plain data with this stored form. It is much quicker than to serialize it.

    Were LangGraph to change its form, this would only say no.
    """
    names = _MESSAGES.get(type(value))
    if names is None or kind != "msgpack" or value.__pydantic_extra__:
        return False
    try:
        packed = ormsgpack.packb([*names, vars(value), "model_validate_json"], option=_ONLY_PLAIN)
    except TypeError:
        return False
    return data == ormsgpack.packb(ormsgpack.Ext(jsonplus.EXT_PYDANTIC_V2, packed))


def load_valid_message(data: bytes) -> Any:
    """A new object, without validation. Only for data that validation is known to leave as it is."""
    _, name, fields, _ = ormsgpack.unpackb(data, ext_hook=_unpack_extension)
    message = object.__new__(_MESSAGES_BY_NAME[name])
    message.__setstate__(
        {
            "__dict__": fields,
            "__pydantic_fields_set__": set(fields),
            "__pydantic_extra__": {},
            "__pydantic_private__": None,  # left out, it becomes `{}`, and `==` tells the two apart
        }
    )
    return message


def _unpack_extension(code: int, data: bytes) -> Any:
    return ormsgpack.unpackb(data)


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
        if kind in _MESSAGES and self._trial is None and _is_plain(vars(value)):  # the most common object
            return value
        if isinstance(value, Unbuilt):
            return self._tag(value.form, value.class_name, *self.tagged([value.plain(), *value.details]))
        if isinstance(value, dict):
            return self._mapping(value)
        if kind in _COLLECTIONS.values():
            return self._tag(kind.__name__, [self.tagged(item) for item in value])
        if kind is deque:
            return self._tag("deque", self.tagged([*value]), value.maxlen)
        if kind is bytearray:
            return self._tag("bytearray", bytes(value))
        if kind is Send:
            return _with_arg(value, self.tagged(value.arg))
        if isinstance(value, datetime | time):
            return self._tag("datetime" if isinstance(value, datetime) else "time", *_clock_parts(value))
        if isinstance(value, Enum):
            return self._tag("enum", name_of(kind), self.tagged(value.value))
        is_ours = not kind.__module__.startswith(("langchain_core.", "langgraph."))
        if isinstance(value, tuple) and hasattr(kind, "_make"):
            if not is_ours:
                return kind._make(map(self.tagged, value))
            return self._tag("record", name_of(kind), self.tagged(kind._asdict(value)))
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(kind):
            if is_ours or not self._fits(value):
                return self._object(value)
            if not _is_plain(vars(value) if isinstance(value, BaseModel) else _fields(value)):
                with suppress(TypeError):  # its own dump may leave out what cannot be stored
                    return self._object(value)
        if self._fits(value):
            return value
        try:
            return self._tag("json", name_of(kind), self.tagged(to_jsonable_python(value)))
        except ValueError:
            raise TypeError(f"a value of type {kind.__name__} cannot be stored") from None

    def _mapping(self, value: dict[Any, Any]) -> Any:
        kind = type(value)
        keeps_type = kind is OrderedDict or kind is Counter
        factory = value.default_factory if isinstance(value, defaultdict) else None
        has_factory = factory in _FACTORIES
        if not (keeps_type or has_factory or _TAG in value) and all(type(key) is str for key in value):
            return {key: self.tagged(item) for key, item in value.items()}
        pairs = self.tagged([[key, item] for key, item in value.items()])
        if factory and has_factory:
            return self._tag("defaultdict", pairs, factory.__name__)
        return self._tag(kind.__name__ if keeps_type else "dict", pairs)

    def _object(self, value: Any) -> Any:
        kind = type(value)
        if not isinstance(value, BaseModel):
            return self._tag("dataclass", name_of(kind), self.tagged(_fields(value)))
        fields = {name: item for name, item in vars(value).items() if name in kind.model_fields}
        parts = [fields, value.model_extra, sorted(value.model_fields_set)]
        return self._tag("model", name_of(kind), *self.tagged(parts))

    def _fits(self, value: Any) -> bool:
        try:
            return self._trial is None or bool(self._trial.dumps_typed(value))
        except TypeError:
            return False

    def _tag(self, *parts: Any) -> dict[str, Any]:
        self.used = True
        return {_TAG: parts}


def _with_arg(send: Send, arg: Any) -> Send:
    send = copy.copy(send)  # its other fields differ between versions of LangGraph
    send.arg = arg
    return send


def _fields(value: Any) -> dict[str, Any]:
    return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}


def _is_plain(value: Any) -> bool:
    """Whether LangGraph's own form keeps all of it, as it does for nearly every message."""
    items = value.values() if type(value) is dict else value
    for item in items:
        kind = type(item)
        if kind is dict or kind is list:
            if item and not _is_plain(item):
                return False
        elif kind not in _PLAIN and kind is not int:
            return False
    return True


def _clock_parts(value: datetime | time) -> tuple[str, int, str | None, str | None]:
    """Its text with the offset, its fold, the key of its zone, and the name of a fixed offset."""
    zone = value.tzinfo
    is_named = isinstance(zone, timezone) and value.tzname() != timezone(zone.utcoffset(None)).tzname(None)
    return value.isoformat(), value.fold, _zone_key(zone), value.tzname() if is_named else None


def _zone_key(zone: Any) -> str | None:
    """The key of a zone of `pytz` or `dateutil` is the library's name and the zone's own parts."""
    if isinstance(zone, ZoneInfo):
        return zone.key
    library = type(zone).__module__.partition(".")[0]
    if library == "pytz" and getattr(zone, "zone", None):
        # Its zone object also fixes the offset, which the arguments of its pickled form give.
        return " ".join(map(str, ("pytz", zone.zone, *zone.__reduce__()[1][1:])))
    if library == "dateutil" and (file := getattr(zone, "_filename", None)):  # it has no public name
        return f"dateutil {file.rpartition('zoneinfo/')[2]}"
    return None


def _in_zone(value: Any, key: str) -> Any:
    match key.split(" "):
        case ["pytz", name, *parts]:
            arguments = [*map(int, parts[:2]), *parts[2:]]
            return value.replace(tzinfo=importlib.import_module("pytz.tzinfo").unpickler(name, *arguments))
        case ["dateutil", name]:
            # The name can be that of a file, such as /etc/localtime, which differs between machines.
            moved = value.replace(tzinfo=importlib.import_module("dateutil.tz").gettz(name))
            return moved if moved.utcoffset() == value.utcoffset() else value
    return value.replace(tzinfo=ZoneInfo(key))


def _clock(cls: Any, text: str, fold: int, key: str | None, name: str | None) -> Any:
    value = cls.fromisoformat(text).replace(fold=fold)
    if key:
        # On a machine without that zone or its library, the offset keeps the moment.
        with suppress(KeyError, ValueError, ImportError):
            return _in_zone(value, key)
    return value.replace(tzinfo=timezone(value.utcoffset(), name)) if name else value


def _untagged(value: Any) -> Any:
    if type(value) is list:
        return [_untagged(item) for item in value]
    if type(value) is Send:
        return _with_arg(value, _untagged(value.arg))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_untagged, value))
    if type(value) is not dict:
        return value
    if _TAG not in value:
        return {key: _untagged(item) for key, item in value.items()}
    kind, first, *rest = _untagged(value[_TAG])
    if kind == "int":
        return int(first, 16)
    if make := _COLLECTIONS.get(kind) or _MAPPINGS.get(kind):
        return make(first)
    if kind == "defaultdict":
        return defaultdict(next(each for each in _FACTORIES if each.__name__ == rest[0]), first)
    if kind == "deque":
        return deque(first, *rest)
    if kind == "bytearray":
        return bytearray(first)
    if kind in ("datetime", "time"):
        return _clock(datetime if kind == "datetime" else time, first, *rest)
    if kind in ("value", "keywords"):  # never written as tags, so the strict setting would miss them
        raise ValueError(f"`{kind}` is not a tag")
    return rebuilt(kind, first, *rest)
