"""Rebuilds a stored object, although its class may have moved or changed since it was stored."""

import dataclasses
import functools
import importlib
import operator
import os
import sys
import sysconfig
from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import Enum
from typing import Any

from pydantic import BaseModel, TypeAdapter

_GROUP = "_group_"  # how the package of a `(group)` folder begins
_ROUTE_FILES = ("index", "state")
# LangGraph's own forms call whatever they name. Ours are stored in their place, and check the class first.
_NARROWED = {"value": "enum", "keywords": "record"}
_LIBRARIES = tuple(sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))


class Unbuilt:
    """The plain data of an object that cannot be rebuilt. A typed state field validates it as any other.

    It remembers its class, and is stored again as that object, so code that has the class gets it back.
    """

    form: str
    class_name: str
    details: Sequence[Any]

    def plain(self) -> Any:
        return type(self).__bases__[0](self)


class _Dict(dict[Any, Any], Unbuilt): ...


class _List(list[Any], Unbuilt): ...


class _Tuple(tuple[Any, ...], Unbuilt): ...


class _Str(str, Unbuilt): ...


class _Int(int, Unbuilt): ...


class _Float(float, Unbuilt): ...


_UNBUILT: dict[type, Any] = {each.__bases__[0]: each for each in (_Dict, _List, _Tuple, _Str, _Int, _Float)}


def name_of(cls: type) -> str:
    cls = getattr(cls, "__pydantic_generic_metadata__", {}).get("origin") or cls
    return f"{cls.__module__}:{cls.__qualname__}"


def rebuilt(form: str, class_name: str, content: Any, *details: Any) -> Any:
    module, _, name = class_name.partition(":")
    with suppress(Exception):  # importing and building run the app's code
        try:
            cls = operator.attrgetter(name)(importlib.import_module(module))
        except (ImportError, AttributeError):
            cls = _moved(module, name, form, content, details)
        return _BUILDERS[form](cls, content, *details)
    if type(content) not in _UNBUILT:
        return content
    kept = _UNBUILT[type(content)](content)
    kept.form, kept.class_name, kept.details = _NARROWED.get(form, form), class_name, details
    return kept


def _moved(module: str, name: str, form: str, content: Any, details: Sequence[Any]) -> Any:
    """The class of that name that can hold all of `content`. Of several, the one nearest the old place."""
    old, ranked = _ungrouped(module), {}
    route_stayed = old[0] == "app" and len(old) > 2 and module.rpartition(".")[0] in sys.modules
    for place in _modules_with(name.partition(".")[0], old[0], len(sys.modules)):
        with suppress(Exception):
            cls = operator.attrgetter(name)(sys.modules[place])
            new = _ungrouped(cls.__module__)
            if route_stayed and new[-1] in _ROUTE_FILES and new[:-1] != old[: len(new) - 1]:
                continue  # another route's class, which only shares the name
            if cls.__module__ == place and (new == old or _has_room(cls, form, content)):
                _BUILDERS[form](cls, content, *details)
                is_exact = isinstance(content, dict) and _field_names(cls) == {*content}
                ranked[cls] = new == old, new[:-1] == old[:-1], is_exact, new[-1] == old[-1]
    best = max(ranked.values())
    (found,) = (cls for cls, rank in ranked.items() if rank == best)  # a tie raises: a guess could be wrong
    return found


def _ungrouped(module: str) -> list[str]:
    return [part for part in module.split(".") if not part.startswith(_GROUP)]


@functools.lru_cache(maxsize=256)
def _modules_with(name: str, package: str, module_count: int) -> list[str]:
    """The loaded modules of the app or of `package` that have `name`. The count renews the cache.

    A class of the runtime never stands in for one of the app, nor the other way round.
    """
    found = []
    for place, module in sys.modules.copy().items():
        names = getattr(module, "__dict__", {})
        top = place.partition(".")[0]
        if name in names and (top == "b4run") == (package == "b4run"):
            file = names.get("__file__")
            if top == package or (file and not file.startswith(_LIBRARIES)):
                found.append(place)
    return found


def _has_room(cls: Any, form: str, content: Any) -> bool:
    if form in ("value", "enum"):
        return issubclass(cls, Enum)
    return form == "json" or _field_names(cls) >= {*content}


def _field_names(cls: Any) -> set[str]:
    if dataclasses.is_dataclass(cls):
        return {each.name for each in dataclasses.fields(cls)}
    if issubclass(cls, BaseModel):
        return {*cls.model_fields}
    return set(getattr(cls, "_fields", None) or getattr(cls, "__fields__", ()))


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


def _enum(cls: Any, value: Any) -> Any:
    if not issubclass(cls, Enum):
        raise TypeError("the class is no longer an enum")
    return cls(value)


def _record(cls: Any, fields: dict[str, Any]) -> Any:
    return cls(**fields) if issubclass(cls, tuple) else _dataclass(cls, fields)


def _dump(cls: Any, fields: dict[str, Any]) -> Any:
    construct = cls.model_construct if issubclass(cls, BaseModel) else cls.construct
    try:
        return cls(**fields)
    except Exception:
        return construct(**fields)


_BUILDERS: dict[str, Callable[..., Any]] = {
    "model": _model,
    "dataclass": _dataclass,
    "enum": _enum,
    "record": _record,
    "dump": _dump,
    "json": lambda cls, content: TypeAdapter(cls).validate_python(content),
    "value": lambda cls, content: cls(content),
    "keywords": lambda cls, content: cls(**content),
}
