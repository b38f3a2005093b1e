"""What a generated manifest builds: the app's own objects, beside what the compiler found out."""

import json
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, Literal

from .config import Config

Kind = Literal["agent", "workflow", "graph", "chain"]
ParamKind = Literal["one", "rest", "optional_rest"]  # [name], [...name], [[...name]]


@dataclass(frozen=True)
class ToolSpec:
    name: str
    function: object  # a function, or a LangChain tool
    source: str  # the path in the app, for messages
    # `description`, `parameters` and `deferred`. If deferred, start-up derives the parameters again
    # and takes only missing descriptions from here.
    schema: Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class RouteSpec:
    id: str
    kind: Kind
    entry: object
    source: str
    params: Mapping[str, ParamKind] = field(default_factory=dict)
    tools: Sequence[ToolSpec] = ()
    state: type | None = None
    reducers: Mapping[str, Callable[[Any, Any], Any]] = field(default_factory=dict)
    plan: str | None = None
    route_memory: str | None = None

    @property
    def key(self) -> str:
        return f"{self.id}#{self.kind}"


@dataclass(frozen=True, kw_only=True)
class AppSpec:
    name: str
    routes: Sequence[RouteSpec]
    config: Config = field(default_factory=Config)


def load_json(module: str, name: str) -> Any:
    """A JSON file beside `module`, in a folder or in a zip."""
    return json.loads(pkgutil.get_data(module, name) or b"")


def supply(module: ModuleType, name: str, value: object) -> None:
    """Bind a name that `module` imports only under `TYPE_CHECKING`, so its annotations can be resolved."""
    vars(module).setdefault(name, value)
