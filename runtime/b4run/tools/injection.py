"""The parameters that the runtime fills, and the model never sees."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.runtime import get_runtime
from pydantic import BaseModel

from ..api.context import ToolContext
from .annotations import alternatives, is_class, split


class Invocation(NamedTuple):
    context: ToolContext
    config: RunnableConfig
    arguments: Mapping[str, Any]  # as the caller gave them, for traces
    peers: Callable[[], list[Any]] = list  # the agent's tools, as LangChain's


Filler = Callable[[Invocation], Any]


def filler_for(annotation: Any) -> Filler | None:
    for member in (annotation, *alternatives(annotation)):
        bare, metadata = split(member)
        if bare is RunnableConfig:
            return lambda invocation: invocation.config
        if is_class(bare, ToolContext):
            return lambda invocation: invocation.context
        if _is_library_class(bare, "ToolRuntime"):
            return lambda invocation: _tool_runtime(bare, invocation)
        for marker in metadata:
            if filler := _marker_filler(marker, bare):
                return filler
    return None


def _marker_filler(marker: Any, bare: Any) -> Filler | None:
    cls = marker if isinstance(marker, type) else type(marker)
    if _is_library_class(cls, "InjectedToolCallId"):
        return lambda invocation: invocation.context.tool_call_id
    if _is_library_class(cls, "InjectedStore"):
        return lambda invocation: get_runtime().store
    if _is_library_class(cls, "InjectedState"):
        if key := getattr(marker, "field", None):
            return lambda invocation: invocation.context.state.get(key)
        return lambda invocation: _state_as(bare, invocation.context.state)
    return None


def _is_library_class(annotation: Any, name: str) -> bool:
    """By name, so that an app which uses none of these never imports `langgraph.prebuilt`."""
    bases = getattr(getattr(annotation, "__origin__", annotation), "__mro__", ())
    return any(base.__name__ == name and base.__module__.startswith("lang") for base in bases)


def _state_as(cls: Any, state: Mapping[str, Any]) -> Any:
    if is_class(cls, BaseModel):
        return cls.model_construct(**{name: state[name] for name in cls.model_fields if name in state})
    if isinstance(cls, type) and dataclasses.is_dataclass(cls):
        return cls(**{each.name: state[each.name] for each in dataclasses.fields(cls) if each.name in state})
    return dict(state)


def _tool_runtime(cls: Any, invocation: Invocation) -> Any:
    runtime, cls = get_runtime(), getattr(cls, "__origin__", cls)
    values = {
        "state": dict(invocation.context.state),
        "context": runtime.context,
        "config": invocation.config,
        "stream_writer": runtime.stream_writer,
        "tool_call_id": invocation.context.tool_call_id,
        "store": runtime.store,
        "tools": invocation.peers(),
        "execution_info": getattr(runtime, "execution_info", None),
        "server_info": getattr(runtime, "server_info", None),
    }
    # An older LangGraph's class has fewer fields.
    return cls(**{each.name: values[each.name] for each in dataclasses.fields(cls) if each.name in values})
