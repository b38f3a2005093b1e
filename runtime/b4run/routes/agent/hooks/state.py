"""An agent's state with the fields of its middleware's `state_schema`s, and what hooks may write to it."""

import copy
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

import typing_extensions
from langchain.agents.middleware.types import AgentState, OmitFromSchema
from langchain_core.messages import AIMessage, BaseMessage, convert_to_messages
from langgraph.channels import BaseChannel, EphemeralValue, UntrackedValue
from pydantic import ValidationError

from ....contract.codes import Code
from ....errors import B4Error, InvalidValues, describe
from ....models.conversation import merge_messages
from ....spec import RouteSpec
from ....support.jsonable import NotJson, jsonable
from ....support.logs import log
from ....tools.annotations import is_class
from ..fields import UNSET, FieldChannel, StateField, replace
from ..state import RouteState
from ..structured import CHANNEL

FAULTS = "b4_faults"  # why calls of the model's last answer must not run, by their ids
GOES_ON = "b4_goes_on"  # whether a call of this round left the turn open

_EMPTY = (list, dict, set, str, int, float, bool)


class HookedState(RouteState):
    def __init__(self, route: RouteSpec, built_in: Sequence[StateField], middleware: Sequence[Any]) -> None:
        super().__init__(route, *built_in, StateField(FAULTS))
        self._added: dict[str, Any] = {}  # annotations, for LangGraph
        self._inputs: dict[str, StateField] = {}
        self._private: set[str] = set()
        self.uncopied: set[str] = set()
        for each in middleware:
            for name, hint in _hints(route, each):
                if name.startswith("b4_") or any(name == field.name for field in built_in):
                    message = f"`{each.name}` has a state field `{name}`, and the route has a built-in one."
                    raise B4Error(f"{route.source}: {message}", Code.STATE)
                if name not in self._all:  # else the route's own declaration holds
                    self._add(name, hint)

    @property
    def channels(self) -> list[str]:
        return [*super().channels, *(name for name in self._added if name not in self._private)]

    @property
    def readable(self) -> list[str]:
        return [*super().channels, *self._added]

    def from_input(self, input: Mapping[str, Any]) -> dict[str, Any]:
        update = super().from_input(input)
        for name in self._inputs.keys() & input.keys():
            try:
                update[name] = self._inputs[name].read_update(input[name])
            except ValidationError as error:
                raise InvalidValues.of(error.errors(), name) from None
        return update

    def checked(self, update: Mapping[str, Any], current: Mapping[str, Any]) -> dict[str, Any]:
        added = {name: value for name, value in update.items() if name in self._added}
        for name in added.keys() - self._private:
            try:
                jsonable(added[name])
            except NotJson as error:
                raise InvalidValues([(name, f"{error}. Mark it `PrivateStateAttr`")]) from None
        own = {name: value for name, value in update.items() if name not in added}
        return {**(super().checked(own, current) if own else {}), **added}

    def for_hook(self, values: Mapping[str, Any]) -> Any:
        """With copies of the messages, since an edit in place must reach what is saved only as an update."""
        shown = {name: values[name] for name in self.readable if name in values}
        return {**shown, "messages": copies(values.get("messages", ()))}

    def from_hook(
        self,
        who: str,
        update: Mapping[str, Any],
        current: Mapping[str, Any],
        edited: Sequence[BaseMessage] = (),
    ) -> tuple[dict[str, Any], list[BaseMessage]]:
        """The update, and the messages after it. A bad one, once saved, would break the thread."""
        rest, given = dict(update), {}
        try:
            messages = with_ids(rest.pop("messages", []))
            returned = {each.id for each in messages}
            messages[:0] = with_ids([each for each in edited if each.id not in returned])
            merged = merge_messages(current["messages"], messages) if messages else current["messages"]
            if CHANNEL in rest and CHANNEL in self._all:
                given[CHANNEL] = jsonable(rest.pop(CHANNEL))
            for name in rest.keys() - self.fields.keys() - self._added.keys():
                log.warning("`%s` wrote `%s`, which no state schema declares, so it is dropped.", who, name)
                del rest[name]
            given |= self.checked(rest, current)
        except (InvalidValues, NotJson, ValueError, TypeError, NotImplementedError) as error:
            raise B4Error(f"The state update of `{who}` is invalid: {describe(error)}") from error
        return ({**given, "messages": messages} if messages else given), merged

    def _annotations(self) -> dict[str, Any]:
        goes_on = Annotated[Any, EphemeralValue(bool, guard=False)]
        return {**super()._annotations(), **self._added, GOES_ON: goes_on}

    def _add(self, name: str, hint: Any) -> None:
        bare, marks = _unwrapped(hint)
        omitted = [each for each in marks if isinstance(each, OmitFromSchema)]
        reducers = [each for each in marks if callable(each) and not isinstance(each, type)]
        channels = [each for each in marks if isinstance(each, BaseChannel) or is_class(each, BaseChannel)]
        reducer, kind = reducers[-1] if reducers else replace, get_origin(bare) or bare
        if any(each is UntrackedValue or isinstance(each, UntrackedValue) for each in channels):
            self._added[name] = Annotated[Any, UntrackedValue(object, guard=False)]
            self.uncopied.add(name)
        elif channels:
            self._added[name] = Annotated[bare, channels[0]]
        else:
            default = kind if reducers and kind in _EMPTY else lambda: UNSET
            self._added[name] = Annotated[Any, FieldChannel(StateField(name, Any, default, reducer))]
        if any(each.output for each in omitted):
            self._private.add(name)
        if any(each.input for each in omitted):
            self._inputs.pop(name, None)
        else:
            self._inputs[name] = StateField(name, bare, reducer=reducer)


def copies(messages: Sequence[BaseMessage]) -> list[Any]:
    """A deep copy is slow, so of the messages before the model's last, only the content gets one."""
    last = max((index for index, each in enumerate(messages) if isinstance(each, AIMessage)), default=0)
    return [
        each.model_copy(update={"content": copy.deepcopy(each.content)}, deep=index >= last)
        for index, each in enumerate(messages)
    ]


def with_ids(given: Any) -> list[BaseMessage]:
    """Copies, in which every message and every call has an id."""
    messages = [
        each.model_copy() for each in convert_to_messages(given if isinstance(given, list) else [given])
    ]
    for message in messages:
        message.id = message.id or str(uuid.uuid4())
        if isinstance(message, AIMessage):
            calls: dict[str, Any] = {}
            for each in message.tool_calls:
                id = each.get("id")
                id = id if id and id not in calls else f"call_{uuid.uuid4().hex[:24]}"
                calls[id] = {**each, "id": id}
            message.tool_calls = list(calls.values())
    return messages


def _hints(route: RouteSpec, middleware: Any) -> Iterator[tuple[str, Any]]:
    try:
        hints = typing_extensions.get_type_hints(middleware.state_schema, include_extras=True)
    except Exception as error:
        message = f"the `state_schema` of `{middleware.name}` cannot be read: {describe(error)}"
        raise B4Error(f"{route.source}: {message}", Code.STATE) from error
    return ((name, hint) for name, hint in hints.items() if name not in AgentState.__annotations__)


def _unwrapped(hint: Any) -> tuple[Any, list[Any]]:
    marks: list[Any] = []
    while get_origin(hint) in (Annotated, Required, NotRequired):
        hint, *more = get_args(hint)
        marks = [*more, *marks]
    return hint, marks
