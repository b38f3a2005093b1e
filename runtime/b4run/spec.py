"""What a generated manifest builds: the app's own objects, beside what the compiler found out."""

import json
import os
import pkgutil
import sys
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Final, Literal

from .api.config import Config
from .contract.codes import Code
from .contract.exports import check_client_context
from .errors import B4Error, describe
from .support.logs import format_traceback

Kind = Literal["agent", "workflow", "graph", "chain"]
ParamKind = Literal["one", "rest", "optional_rest"]  # [name], [...name], [[...name]]
NO_GATE: Final = object()  # not None, which a gate's file could export by mistake
_LANGGRAPH_IDS = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")


@dataclass(frozen=True)
class ToolSpec:
    name: str
    function: object  # a function, or a LangChain tool
    source: str  # the path in the app, for messages
    # `description`, `parameters` and `deferred`. If deferred, start-up derives the parameters again
    # and takes only missing descriptions from here.
    schema: Mapping[str, Any]


@dataclass(frozen=True)
class ToolsetSpec:
    name: str
    toolset: object  # a list of LangChain tools, a function that returns one, or an `McpServer`
    source: str


@dataclass(frozen=True, kw_only=True)
class SkillSpec:
    name: str
    description: str
    body: str
    folder: str  # in the bundle
    files: Sequence[str] = ()  # the others in that folder, at any depth


@dataclass(frozen=True, kw_only=True)
class ExposedSpec:
    """How a route is offered over MCP or A2A. `routes/exposed.py` completes it."""

    name: str
    protocols: Sequence[str]
    description: str = ""
    input_schema: Mapping[str, Any] | None = None  # a workflow's, if the compiler could read all of it


@dataclass(frozen=True, kw_only=True)
class RouteSpec:
    id: str
    kind: Kind
    entry: object
    source: str
    params: Mapping[str, ParamKind] = field(default_factory=dict)
    tools: Sequence[ToolSpec] = ()
    toolsets: Sequence[ToolsetSpec] = ()
    client_context: Sequence[str] = ()  # the keys that a run body's `context` may set
    exposed: ExposedSpec | None = None
    client_tools: bool = False  # an AG-UI request's `tools` are offered to the model
    client_steering: bool = False  # users may skip the graph's nodes and edit its unfinished runs
    state: type | None = None
    reducers: Mapping[str, Callable[[Any, Any], Any]] = field(default_factory=dict)
    plan: Sequence[tuple[str, str]] | None = None  # each item's content and status
    route_memory: str | None = None
    memory: tuple[object, str] | None = None  # what `memory.py` exports, and that file's path
    schedule: tuple[object, str] | None = None  # likewise, of `schedule.py`
    skills: Sequence[SkillSpec] = ()
    children: Mapping[str, str] = field(default_factory=dict)  # the ids of those in `subagents/`, by folder

    @property
    def key(self) -> str:
        return f"{self.id}#{self.kind}"


@dataclass(frozen=True, kw_only=True)
class AppSpec:
    name: str
    routes: Sequence[RouteSpec]
    config: Config = field(default_factory=Config)
    workspace: str | None = None  # the bundled folder, if the app has one; an empty one is not on disk
    middleware: object = NO_GATE
    thread_access: object = NO_GATE
    lifespan: object = None
    api: object = None

    @property
    def has_owners(self) -> bool:
        """Whether a gate other than the API key tells callers apart."""
        gates = (self.middleware, self.thread_access)
        return self.config.auth is not None or any(gate is not NO_GATE for gate in gates)

    @property
    def has_background(self) -> bool:
        return self.config.background is not None or any(route.schedule for route in self.routes)

    @property
    def saves_assistants(self) -> bool:
        """Whether clients can save assistants. The compiler has the same rule for bundling the code."""
        return any(route.kind == "graph" or route.client_context for route in self.routes)

    def exposed_by(self, protocol: str) -> dict[str, RouteSpec]:
        """The routes that the protocol offers, by their names there."""
        return {
            route.exposed.name: route
            for route in self.routes
            if route.exposed and protocol in route.exposed.protocols
        }

    def graph_id(self, key: str) -> str:
        """The route's first id in `graph_ids`, or else its key."""
        return next((id for id, each in (self.config.graph_ids or {}).items() if each == key), key)

    def assistant_id(self, key: str) -> str:
        """Of the route's own assistant. A moved graph keeps the one that LangGraph's server gave it."""
        if (id := self.graph_id(key)) != key:
            return str(uuid.uuid5(_LANGGRAPH_IDS, id))
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"b4run:{key}"))


def load_json(module: str, name: str) -> Any:
    """A JSON file beside `module`, in a folder or in a zip."""
    return json.loads(pkgutil.get_data(module, name) or b"")


@contextmanager
def gate(code: str, source: str) -> Iterator[None]:
    """Wraps the import of a gate, without which the server must not start."""
    try:
        yield
    except Exception as error:
        print(format_traceback(error), file=sys.stderr)
        raise B4Error(f"{source} failed to load: {describe(error)}", Code(code)) from None


def client_context(keys: Any, source: str) -> Sequence[str]:
    for problem in check_client_context(keys):
        raise B4Error(f"{source}: {problem.message}. {problem.hint}", problem.code)
    return tuple(keys)


def beside(file: str, name: str) -> str:
    return os.path.join(os.path.dirname(os.path.abspath(file)), name)


def supply(module: ModuleType, name: str, value: object) -> None:
    """Bind a name that `module` imports only under `TYPE_CHECKING`, so its annotations can be resolved."""
    vars(module).setdefault(name, value)
