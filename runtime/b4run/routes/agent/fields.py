"""One field of an agent's state, and the LangGraph channel that holds it."""

import copy
import inspect
from collections.abc import Callable, MutableSequence, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Final, Self, get_origin

from langgraph.channels import BaseChannel
from langgraph.errors import EmptyChannelError
from langgraph.types import Overwrite
from pydantic import TypeAdapter, ValidationError

from ...errors import InvalidValues, StateMismatch
from ...support.logs import log
from ...tools.annotations import adapter_for, alternatives, parameter_type, split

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
class Field:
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

    def fits(self, value: Any) -> bool:
        try:
            self.adapter.validate_python(value, by_name=True)
        except ValidationError:
            return False
        return True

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


class FieldChannel(BaseChannel[Any, Any, Any]):
    """Unlike LangGraph's own, it starts from a default and takes parallel replacements, in call order."""

    __slots__ = ("_field", "_unsaved", "_value")

    def __init__(self, field: Field, value: Any = UNSET, *, unsaved: bool = False) -> None:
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
        except ValidationError as error:
            default = self._field.default()
            if checkpoint is None:  # the default of many a field whose type does not say so
                return type(self)(self._field, default)
            if type(checkpoint) is type(default) and not self._field.fits(default):  # pydantic allows that
                return type(self)(self._field, checkpoint)
            # Going on would store another value over it, and the old code could not get it back.
            raise StateMismatch(
                f"The thread's stored `{self._field.name}` does not fit the route's `State` "
                f"({InvalidValues.of(error.errors(), self._field.name)}). It is kept as it is, and the "
                "thread runs again once the type accepts it."
            ) from None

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
