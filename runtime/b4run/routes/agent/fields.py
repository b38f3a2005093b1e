"""One field of an agent's state, and the LangGraph channel that holds it."""

import contextlib
import copy
import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, MutableSequence, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Final, Self, get_origin

from annotated_types import BaseMetadata
from langgraph.channels import BaseChannel
from langgraph.errors import EmptyChannelError
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from ...errors import InvalidValues, StateMismatch
from ...support.compat import Overwrite
from ...support.logs import log
from ...tools.annotations import adapter_for, alternatives, declared_fields, parameter_type, split

UNSET: Final[Any] = object()

Reducer = Callable[[Any, Any], Any]


def replace(current: Any, incoming: Any) -> Any:
    return incoming


def append(current: Any, incoming: Any) -> Any:
    return None if incoming is None else [*(current or ()), *incoming]


def is_list(annotation: Any) -> bool:
    kinds = [split(member)[0] for member in alternatives(annotation)]
    return bool(kinds) and all(
        (get_origin(kind) or kind) in (list, Sequence, MutableSequence) for kind in kinds
    )


@dataclass(frozen=True)
class StateField:
    name: str
    type: Any = Any  # without its constraints, which hold for the merged value and not for each update
    default: Callable[[], Any] = lambda: UNSET
    reducer: Reducer = replace
    alias: str | None = None

    @cached_property
    def adapter(self) -> TypeAdapter[Any]:
        return adapter_for(self.type)

    def read_update(self, incoming: Any) -> Any:
        """The update as the type that the reducer takes. Raises `ValidationError`."""
        if isinstance(incoming, Overwrite):
            return Overwrite(self.adapter.validate_python(incoming.value, by_name=True))
        if self._reducer_adapter:
            return self._reducer_adapter.validate_python(incoming)
        try:
            return self.adapter.validate_python(incoming, by_name=True)
        except ValidationError:
            if self.reducer in (replace, append):
                raise
            return incoming  # the reducer may take another type, so its result is what counts

    def check_stored(self, value: Any) -> None:
        """Raises `StateMismatch` if the value was stored by code whose type for it was looser."""
        try:
            self.adapter.validate_python(value, by_name=True)
        except ValidationError as error:
            default = self.default()  # pydantic validates no default, so one of another type can be stored
            is_default = type(value) is type(default) and any(_faults(self.adapter, default, ()))
            faults = [] if is_default else InvalidValues.of(error.errors(), self.name).issues
        else:
            faults = list(itertools.islice(_faults_of_objects(value, (self.name,)), InvalidValues.SHOWN))
        if faults:
            raise StateMismatch(
                f"The thread's stored `{self.name}` does not fit the route's `State`: "
                f"{InvalidValues(faults)}. It is kept, and the thread runs again once the type accepts it."
            )

    def merge(self, current: Any, incoming: Any) -> Any:
        if isinstance(incoming, Overwrite):
            return incoming.value
        if self.reducer in (replace, append):
            return self.reducer(None if current is UNSET else current, incoming)
        if current is UNSET:
            return incoming
        # Copies, because a reducer may change its arguments in place and is applied more than once.
        return self.reducer(copy.deepcopy(current), copy.deepcopy(incoming))

    @cached_property
    def _reducer_adapter(self) -> TypeAdapter[Any] | None:
        try:
            incoming = list(inspect.signature(self.reducer).parameters.values())[1]
            annotation = parameter_type(self.reducer, incoming)
            return None if annotation is Any else adapter_for(annotation)
        except Exception:  # a built-in, or a type that exists only for type checkers
            return None


def _faults(adapter: TypeAdapter[Any], value: Any, path: tuple[str, ...]) -> list[tuple[str, str]]:
    try:
        adapter.validate_python(value, by_name=True)
    except ValidationError as error:
        return InvalidValues.of(error.errors(), *path).issues
    return []


def _faults_of_objects(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """Pydantic takes an instance of the right class on trust, but a stored one was rebuilt unchecked."""
    if isinstance(value, dict | list | tuple | set):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _faults_of_objects(each, (*path, str(key)))
    elif isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
        cls: Any = type(value)
        for name, (adapter, default) in _attributes(cls).items():
            if (each := getattr(value, name, None)) is not None and each != default:
                yield from _faults(adapter, each, (*path, name)) or _faults_of_objects(each, (*path, name))


@functools.cache
def _attributes(cls: Any) -> dict[str, tuple[TypeAdapter[Any], Any]]:
    """Each one's type and default. Without validators, which may not take their own result."""
    found = {}
    with contextlib.suppress(NameError, PydanticUserError):  # a type that exists only for type checkers
        for name, info in declared_fields(cls):
            limits = [each for each in info.metadata if isinstance(each, BaseMetadata)]
            annotation: Any = Annotated[(info.annotation, *limits)] if limits else info.annotation
            found[name] = adapter_for(annotation), info.default
    return found


class FieldChannel(BaseChannel[Any, Any, Any]):
    """Unlike LangGraph's own, it starts from a default and takes parallel replacements, in call order."""

    __slots__ = ("_field", "_unsaved", "_value")

    def __init__(self, field: StateField, value: Any = UNSET, *, unsaved: bool = False) -> None:
        super().__init__(Any, field.name)
        self._field = field
        self._value = value
        self._unsaved = unsaved

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FieldChannel) and other._field is self._field

    @property
    def ValueType(self) -> Any:
        return self._field.type

    @property
    def UpdateType(self) -> Any:
        return self._field.type

    def copy(self) -> Self:
        return type(self)(self._field, self._value, unsaved=self._unsaved)

    def from_checkpoint(self, checkpoint: Any) -> Self:
        if checkpoint is FieldChannel(self._field).checkpoint():  # LangGraph's mark for "nothing stored"
            return type(self)(self._field, self._field.default(), unsaved=True)
        try:
            return type(self)(self._field, self._field.adapter.validate_python(checkpoint, by_name=True))
        except ValidationError:
            # None is the default of many a field whose type does not say so. Any other value stays as it is
            # stored, so that the old code can get it back, and `Field.check_stored` refuses the run.
            return type(self)(self._field, self._field.default() if checkpoint is None else checkpoint)

    def is_available(self) -> bool:
        return self._value is not UNSET

    def get(self) -> Any:
        if self._value is UNSET:
            raise EmptyChannelError
        return self._value

    def update(self, values: Sequence[Any]) -> bool:
        # A default counts as a change once, so that one from a factory, such as an id, is saved and stays.
        changed, self._unsaved = bool(values) or self._unsaved, False
        for value in values:
            try:
                self._value = self._field.merge(self._value, value)
            except Exception:
                # Each update passed alone. Raising would fail every later read of this checkpoint too.
                log.exception("The reducer of `%s` failed, so an update is dropped.", self._field.name)
        return changed
