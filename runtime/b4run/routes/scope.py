"""What the host of a run gives the graph's nodes, through LangGraph's config."""

import threading
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from langchain_core.runnables import RunnableConfig
from langgraph.types import StreamMode

from ..api.auth import Principal
from ..api.files import Files
from ..events import Emit
from ..stores import Grants

if TYPE_CHECKING:
    from ..memory import MemoryStore

_KEY = "__b4_scope"  # LangGraph keeps names with this prefix out of traces and checkpoints


class Tap(Protocol):
    """Sees a run as LangGraph streams it."""

    extra_modes: Sequence[StreamMode]  # those that it needs beyond what every run streams

    wants_events: bool  # LangChain's own, which come as parts of the mode `events`

    def on_graph(self, graph: Any, principal: Principal | None) -> None: ...

    def on_part(self, namespace: tuple[str, ...], mode: str, data: Any) -> None: ...

    def around(self, emit: Emit) -> Emit: ...


class Trail(Protocol):
    """Learns where in its thread a run stores its work."""

    def on_checkpoint(self, parent: RunnableConfig, id: str) -> None: ...

    def on_values(self, values: Any) -> None: ...

    def on_subagent(self, call_id: str, namespace: str) -> None: ...


class StateHolder(Protocol):
    def may_hold(self, name: str, value: Any) -> bool: ...


@dataclass(frozen=True, kw_only=True)
class RunLabels:
    """What a wire says about a run, for its config. All of it is JSON data."""

    assistant_id: str | None = None  # by default, that of the route's own assistant
    graph_id: str | None = None  # by default, the route's
    metadata: Mapping[str, Any] = field(default_factory=dict)  # the assistant's, then the client's
    tags: Sequence[str] = ()
    run_name: str | None = None
    client_tools: Sequence[Mapping[str, Any]] = ()  # that an AG-UI client runs, in OpenAI's format
    client_results: Sequence[Mapping[str, Any]] = ()  # its tool messages, for a run that continues


@dataclass(frozen=True, kw_only=True)
class Scope:
    """The defaults suit a host such as LangGraph's server, which streams tokens by its own means."""

    emit: Emit = lambda *event: True
    cancelled: threading.Event = field(default_factory=threading.Event)
    # Once it is set, the run has ended, and what is left of the run may not write.
    abandoned: threading.Event | None = None
    middleware: Mapping[str, Any] = field(default_factory=dict)
    principal: Principal | None = None  # the requester
    # Whose the thread is, as a key for what is kept per owner. None in an app that has one owner.
    owner: str | None = None
    thread_created_at: str = ""  # tells the thread from an earlier one that had its id
    context: Mapping[str, Any] = field(default_factory=dict)  # LangGraph's; see `run_context`
    run_id: str = ""
    executes: bool = False  # nodes will run, as they do not for a check or a write to the state
    writes_only: bool = False
    reviewed: Collection[str] = ()  # the ids of calls whose review an earlier run has spent
    answered: Collection[str] = ()  # the ids of prompts whose answer an earlier run has spent
    before_call: Callable[[], Awaitable[None]] | None = None  # awaited just before a route starts a tool
    # The state updates of an agent's parallel calls: by the round's checkpoint id, then by call id.
    updates: dict[str, dict[str, Mapping[str, Any]]] = field(default_factory=dict)
    other_routes: Sequence[StateHolder] = ()  # that have run on the thread
    # Fields that hold another route's value, of another type. This route sees its own default there.
    foreign: set[str] = field(default_factory=set)
    grants: Grants | None = None
    files: Files | None = None
    memories: Callable[[], Awaitable["MemoryStore"]] | None = None
    is_hosted: bool = False  # by LangGraph's server
    tap: Tap | None = None
    trail: Trail | None = None
    breakpoints: Mapping[str, Any] = field(default_factory=dict)  # the client's; see `Options`
    client_tools: Sequence[Mapping[str, Any]] = ()  # these two are from `RunLabels`
    client_results: Sequence[Mapping[str, Any]] = ()
    depth: int = 0  # of subagents
    call_id: str | None = None  # the `task` call that started this subagent


def run_config(thread_id: str, params: Mapping[str, Any], scope: Scope | None = None) -> RunnableConfig:
    # These values can come from the client, so none may land on a key that steers LangGraph.
    given = {**params, **scope.context} if scope else params
    if scope and "principal" not in scope.middleware and (scope.principal or "principal" not in given):
        given = {**given, "principal": scope.principal}
    configurable = {
        name: value for name, value in given.items() if not name.startswith(("__", "checkpoint_", "run_id"))
    }
    return {"configurable": {**configurable, "thread_id": thread_id, _KEY: scope}}


def root_config(thread_id: str) -> RunnableConfig:
    """For a checkpointer: the thread's own checkpoints, without those of its subgraphs."""
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}}


def scope_of(config: RunnableConfig) -> Scope:
    return config.get("configurable", {}).get(_KEY) or Scope()


def at_checkpoint(config: RunnableConfig, id: str | None) -> RunnableConfig:
    """With None, at the thread's last."""
    kept = {name: value for name, value in config["configurable"].items() if name != "checkpoint_id"}
    return {**config, "configurable": {**kept, "checkpoint_ns": "", "checkpoint_id": id} if id else kept}


def with_scope(config: RunnableConfig, scope: Scope) -> RunnableConfig:
    return {**config, "configurable": {**config.get("configurable", {}), _KEY: scope}}


def user_key(id: str) -> str:
    """The `Scope.owner` of a signed-in user's runs."""
    return f"user:{id}"
