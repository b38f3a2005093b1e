"""What the host of a run gives the graph's nodes, through LangGraph's config."""

import copy
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig

from ..events import Emit
from ..spec import RouteSpec

_KEY = "__b4_scope"  # LangGraph keeps names with this prefix out of traces and checkpoints


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The defaults suit a host such as LangGraph's server, which streams tokens by its own means."""

    emit: Emit = lambda name, data: True
    cancelled: threading.Event = field(default_factory=threading.Event)
    middleware: Mapping[str, Any] = field(default_factory=dict)


def run_config(thread_id: str, params: Mapping[str, Any], scope: Scope | None = None) -> RunnableConfig:
    # A parameter's value comes from the client, so it must not land on a key that steers LangGraph.
    configurable = {
        name: value for name, value in params.items() if not name.startswith(("__", "checkpoint_", "run_id"))
    }
    return {"configurable": {**configurable, "thread_id": thread_id, _KEY: scope}}


def scope_of(config: RunnableConfig) -> Scope:
    return config.get("configurable", {}).get(_KEY) or Scope()


def context_fields(route: RouteSpec, config: RunnableConfig, values: Mapping[str, Any]) -> dict[str, Any]:
    """What `ToolContext` and `RuntimeContext` share. The route's parameters are among `values`."""
    scope = scope_of(config)
    return {
        "route_id": route.id,
        "thread_id": str(config.get("configurable", {}).get("thread_id", "")),
        "params": {name: copy.copy(values.get(name, [])) for name in route.params},
        "middleware": scope.middleware,
        "cancelled": scope.cancelled,
    }
