"""Reads the app's annotations at run time, and makes pydantic validators from them."""

import dataclasses
import functools
import inspect
import sys
import typing
from collections.abc import Callable, Iterator
from types import SimpleNamespace, UnionType
from typing import Annotated, Any, NotRequired, Required, Union, get_args, get_origin

import typing_extensions
from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo


def parameter_type(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    """One at a time, since other annotations may use names that exist only for type checkers."""
    if parameter.annotation is parameter.empty:
        return Any
    holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
    inner = _innermost(function)
    variables = {each.__name__: each for each in getattr(inner, "__type_params__", ())}
    return typing.get_type_hints(holder, getattr(inner, "__globals__", {}), variables, include_extras=True)[
        "it"
    ]


def _innermost(function: Any) -> Any:
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _innermost(function.func)
    if inspect.isroutine(function):
        return function
    cls: Any = function
    return inspect.unwrap(cls.__init__ if isinstance(function, type) else type(function).__call__)


def split(annotation: Any) -> tuple[Any, list[Any]]:
    """The type, and the metadata of any `Annotated` around it."""
    origin = get_origin(annotation)
    if origin in (Annotated, Required, NotRequired, typing_extensions.ReadOnly):
        inner, *outer = get_args(annotation)
        bare, metadata = split(inner)
        return bare, [*metadata, *outer]
    return annotation, []


def alternatives(annotation: Any) -> Iterator[Any]:
    """The members of a union other than None, or else the annotation itself."""
    bare, _ = split(annotation)
    if get_origin(bare) in (Union, UnionType):
        for member in get_args(bare):
            yield from alternatives(member)
    elif isinstance(bare, typing_extensions.TypeAliasType) or type(bare).__name__ == "TypeAliasType":
        yield from alternatives(bare.__value__)
    elif bare is not type(None):
        yield annotation


def declared_fields(cls: Any) -> Iterator[tuple[str, FieldInfo]]:
    if is_class(cls, BaseModel):
        cls.model_rebuild()
        yield from cls.model_fields.items()
    elif dataclasses.is_dataclass(cls):
        hints = typing_extensions.get_type_hints(cls, include_extras=True)
        for each in dataclasses.fields(cls):
            yield each.name, FieldInfo.from_annotated_attribute(hints[each.name], each)
    elif typing_extensions.is_typeddict(cls):
        for name, hint in typing_extensions.get_type_hints(cls, include_extras=True).items():
            bare, metadata = split(hint)
            annotation: Any = Annotated[(bare, *metadata)] if metadata else bare
            yield name, FieldInfo.from_annotation(annotation)
    else:
        raise TypeError("it must be a pydantic model, a dataclass or a TypedDict")


def is_class(annotation: Any, base: type | tuple[type, ...]) -> bool:
    cls = get_origin(annotation) or annotation
    return isinstance(cls, type) and issubclass(cls, base)


def adapter_for(annotation: Any, *members: Any) -> TypeAdapter[Any]:
    """`members` are the types inside `annotation`, if it is a function."""
    seen: set[int] = set()
    for each in (annotation, *members):
        _make_ready(each, seen)
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True))
    except PydanticUserError as error:
        if error.code != "type-adapter-config-unused":
            raise
        adapter = TypeAdapter(annotation)
    adapter.rebuild(raise_errors=True)
    return adapter


def _make_ready(annotation: Any, seen: set[int]) -> None:
    for argument in (get_origin(annotation), *get_args(annotation)):
        if argument is not None:
            _make_ready(argument, seen)
    if not isinstance(annotation, type) or id(annotation) in seen:
        return
    seen.add(id(annotation))
    if issubclass(annotation, BaseModel):
        # A name that it imports under TYPE_CHECKING was bound only after the class was made.
        annotation.model_rebuild(raise_errors=False)
    elif typing_extensions.is_typeddict(annotation) or dataclasses.is_dataclass(annotation):
        try:
            hints = typing_extensions.get_type_hints(annotation, include_extras=True)
        except NameError:
            return  # pydantic may still find the name, and otherwise says which it is
        for hint in hints.values():
            _make_ready(hint, seen)
        if sys.version_info < (3, 12) and typing.is_typeddict(annotation):
            _lend_schema(annotation, hints)


def _lend_schema(cls: Any, hints: dict[str, Any]) -> None:
    """On Python 3.11 pydantic refuses `typing.TypedDict`, so it gets a twin from `typing_extensions`."""
    if hasattr(cls, "__get_pydantic_core_schema__"):
        return
    fields = {
        name: hint if name in cls.__required_keys__ or get_origin(hint) is Required else NotRequired[hint]
        for name, hint in hints.items()
    }
    make: Any = typing_extensions.TypedDict
    twin = make(cls.__name__, fields)
    twin.__doc__, twin.__module__ = cls.__doc__, cls.__module__
    if config := getattr(cls, "__pydantic_config__", None):
        twin.__pydantic_config__ = config
    cls.__get_pydantic_core_schema__ = staticmethod(lambda source, handler: handler.generate_schema(twin))
