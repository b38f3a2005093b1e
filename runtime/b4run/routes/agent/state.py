"""An agent's state: `messages`, the route's parameters, and the fields of its `State` class."""

import copy
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Annotated, Any, TypedDict, get_origin

from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from ...contract.codes import Code
from ...contract.hints import suggest
from ...errors import B4Error, InvalidValues, describe
from ...models.conversation import merge_messages
from ...spec import RouteSpec
from ...support.compat import Overwrite
from ...support.jsonable import NotJson, jsonable
from ...tools.annotations import adapter_for, declared_fields
from .fields import UNSET, FieldChannel, StateField, append, is_list, replace

_HAVE_EMPTY_VALUES = (list, dict, set, str, int, float, bool)


class RouteState:
    uncopied: Collection[str] = ()  # fields that hold live objects

    def __init__(self, route: RouteSpec, *built_in: StateField) -> None:
        """Clients and tools cannot write the `built_in` fields."""
        self._route = route
        try:
            declared = dict(declared_fields(route.state)) if route.state else {}
        except Exception as error:
            message = f"the route's `State` cannot be read: {describe(error)}"
            raise B4Error(f"{route.source}: {message}", Code.STATE) from error
        self._lists_messages = declared.pop("messages", None) is not None
        self.fields = {name: _field(route, name, info) for name, info in declared.items()}
        for name, reducer in route.reducers.items():
            if name not in self.fields or not callable(reducer):
                hint = suggest(name, self.fields) if self.fields else "Declare it in the route's `state.py`."
                message = f"the reducer `{name}` must be a function named after a field of `State`. {hint}"
                raise B4Error(f"{route.source}: {message}", Code.REDUCER)
        if "messages" in route.params:
            raise B4Error(
                f"{route.source}: an agent's route parameter cannot be `messages`.", Code.ROUTE_PATH
            )
        if taken := [field.name for field in built_in if field.name in (*self.fields, *route.params)]:
            message = f"the route has a built-in field `{taken[0]}`, so nothing else can have that name."
            raise B4Error(f"{route.source}: {message}", Code.STATE)
        others = [*(StateField(name) for name in route.params if name not in self.fields), *built_in]
        self._all = {**self.fields, **{field.name: field for field in others}}

    @property
    def channels(self) -> list[str]:
        """Those that clients see. A capability's own bookkeeping starts with `b4_`."""
        return ["messages", *(name for name in self._all if not name.startswith("b4_"))]

    @property
    def readable(self) -> list[str]:
        """Those that a tool call reads."""
        return self.channels

    def schema(self) -> Any:
        """For `StateGraph`."""
        make: Any = TypedDict
        return make("RouteState", self._annotations(), total=False)

    def _annotations(self) -> dict[str, Any]:
        channels = {name: Annotated[Any, FieldChannel(field)] for name, field in self._all.items()}
        return {"messages": Annotated[list[Any], merge_messages], **channels}

    def from_input(self, input: Mapping[str, Any]) -> dict[str, Any]:
        """The part of a client's input that is state."""
        keys = ((name, key) for name, field in self.fields.items() for key in (field.alias, name))
        return {name: input[key] for name, key in keys if key and key in input}

    def checked(self, update: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, Any]:
        """The update, typed, if the state would be valid after it. Raises `InvalidValues`."""
        if unknown := [name for name in update if name not in self.fields]:
            raise InvalidValues((str(name), "The state has no such field") for name in unknown)
        typed = dict(update)
        after = self._with_defaults(current)
        for name, value in update.items():
            field = self.fields[name]
            if field.reducer is not replace:
                typed[name] = _attempt(name, field.read_update, value)
            after[name] = _attempt(name, field.merge, after[name], typed[name])
        whole = self._validated({name: value for name, value in after.items() if value is not UNSET}, update)
        for name, value in update.items():
            if self.fields[name].reducer is replace:
                typed[name] = (
                    whole[name] if name in whole else _attempt(name, self.fields[name].read_update, value)
                )
            try:  # or the output of this run, and of every later one, would fail
                jsonable(typed[name].value if isinstance(typed[name], Overwrite) else typed[name])
            except NotJson as error:
                raise InvalidValues([(name, str(error))]) from None
        return typed

    def check_together(self, updates: Iterable[Mapping[str, Any]], current: Mapping[str, Any]) -> None:
        """For updates that each passed `checked`, in the order of applying. Raises `InvalidValues`."""
        after, updated = self._with_defaults(current), {}
        for update in updates:
            for name in update.keys() & self.fields.keys():
                updated[name] = after[name] = _attempt(
                    name, self.fields[name].merge, after[name], update[name]
                )
        self._validated({name: value for name, value in after.items() if value is not UNSET}, updated)

    def _with_defaults(self, current: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: current[name] if name in current else each.default() for name, each in self.fields.items()
        }

    @functools.cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return adapter_for(self._route.state)

    def _validated(self, values: dict[str, Any], update: Mapping[str, Any]) -> Mapping[str, Any]:
        """Runs the class's own validators. Empty if only fields outside the update fail them."""
        try:
            given = {**values, "messages": []} if self._lists_messages else values
            whole = self._adapter.validate_python(given, by_name=True)
        except ValidationError as error:
            updated = {key for name in update for key in (name, self.fields[name].alias)}
            if faults := [each for each in error.errors() if not each["loc"] or each["loc"][0] in updated]:
                raise InvalidValues.of(faults) from None
            return {}
        return whole if isinstance(whole, dict) else {name: getattr(whole, name) for name in update}


class StateView(Mapping[str, Any]):
    """The state for the app's code to read. It gets copies, made only of what it reads."""

    def __init__(self, values: Mapping[str, Any], uncopied: Collection[str] = ()) -> None:
        self._values, self._uncopied = values, uncopied

    def __getitem__(self, name: str) -> Any:
        return self._values[name] if name in self._uncopied else copy.deepcopy(self._values[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


def _attempt(name: str, function: Callable[..., Any], *args: Any) -> Any:
    try:
        return function(*args)
    except ValidationError as error:
        raise InvalidValues.of(error.errors(), name) from None
    except Exception as error:
        raise InvalidValues([(name, f"The field's reducer refused it ({describe(error)})")]) from error


def _field(route: RouteSpec, name: str, info: FieldInfo) -> StateField:
    annotated = next(
        (each for each in reversed(info.metadata) if callable(each) and not isinstance(each, type)), None
    )
    usual = append if is_list(info.annotation) else replace
    # A parameter comes again with every run, so it must not pile up.
    reducer = replace if name in route.params else route.reducers.get(name) or annotated or usual
    kind = list if is_list(info.annotation) else get_origin(info.annotation) or info.annotation

    def default() -> Any:
        if not (info.is_required() or info.default_factory_takes_validated_data):
            return info.get_default(call_default_factory=True)
        # A reducer needs something to start from.
        return kind() if reducer is not replace and kind in _HAVE_EMPTY_VALUES else UNSET

    alias = info.validation_alias if isinstance(info.validation_alias, str) else None
    return StateField(name, info.annotation, default, reducer, alias)
