"""One state of an app, as the comparisons read it."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

from b4c import ir
from b4c.analysis.declarations import Declarations
from b4c.checks.subagents import Families

AGENT_OPTIONS = ("tools", "delegation", "subagents", "agent_middleware", "response_format")
PROMPT_OPTIONS = ("system_prompt", "model", "provider", "fallback", "model_options", "reasoning")
_CONFIG_OPTIONS = (
    "auth",
    "permissions",
    "sandbox",
    "limits",
    "workspace",
    "backends",
    "memory",
    "server",
    "database",
    "store",
    "webhooks",
)


class Snapshot:
    def __init__(self, root: str, app: ir.App, broken: Iterable[str] = ()) -> None:
        """`broken` are the files with errors, whose parts the IR may lack."""
        self.root, self.app, self.broken = root, app, frozenset(broken)
        self.routes = {route.id: route for route in app.routes}
        self.by_file = {route.file: route for route in app.routes}
        self.digests = {each.path: each.digest for each in app.files}
        self.families = Families(app.routes, is_complete=True)
        self.declared = Declarations(root, app)
        self._options: dict[str, dict[str, Any]] = {}

    @cached_property
    def config(self) -> dict[str, Any]:
        if not self.app.config:
            return dict.fromkeys(_CONFIG_OPTIONS)
        return self.declared.options(self.app.config.file, "config", _CONFIG_OPTIONS)

    def options(self, route: ir.Route) -> dict[str, Any]:
        """Those of its `Agent`. Another kind of route has None for each."""
        keys = (*AGENT_OPTIONS, *PROMPT_OPTIONS)
        if route.entry.kind != "agent":
            return dict.fromkeys(keys)
        if route.id not in self._options:
            self._options[route.id] = self.declared.options(route.file, "agent", keys)
        return self._options[route.id]


def part(value: Any, *path: str, default: Any = None) -> Any:
    """An item of nested options. Every part of what is computed is that same computed value."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
    return default if value is None else value


def option_place(route: ir.Route, *path: str) -> tuple[str, tuple[str, ...]]:
    """The file and the anchor of an agent's option, or else of the route's entry."""
    call = route.entry.call
    return (call.file, (*call.anchor, *path)) if call else (route.file, (route.entry.kind,))
