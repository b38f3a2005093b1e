"""Rules over routes and their parts."""

import json
import re
from collections.abc import Iterator, Sequence

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.discovery.layout import RouteFolder
from b4c.names import parent
from b4run.contract.codes import Code
from b4run.contract.graph_ids import check_graph_ids
from b4run.contract.hints import suggest
from b4run.contract.schedules import check_params
from b4run.contract.shapes import UNKNOWN

_AGENT_FEATURES = ("planning", "route_memory", "skills", "subagents", "memory")
# MCP's rule for a tool's name. An A2A agent's is a segment of a URL, where the same characters are safe.
_EXPOSED_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


def check_ids(folders: Sequence[RouteFolder]) -> Iterator[Diagnostic]:
    first: dict[str, str] = {}
    for folder in folders:
        if (other := first.setdefault(folder.id, folder.file)) != folder.file:
            message = f"this and `{other}` are both the route `{folder.id}`"
            hint = "A `(group)` is not part of the id. Rename or remove one of the folders."
            yield Diagnostic(Code.DUPLICATE_ROUTE, message, folder.file, hint)


def check_named_graphs(app: ir.App, folders: Sequence[RouteFolder]) -> Iterator[Diagnostic]:
    if app.config and len(app.routes) == len(folders):  # a route that does not compile has no key
        keys = [route.key for route in app.routes]
        for code, path, message, hint in check_graph_ids(dict(app.config.graph_ids), keys):
            yield Diagnostic(code, message, app.config.file, hint, ("config", *path))


def check_exposed(routes: Sequence[ir.Route]) -> Iterator[Diagnostic]:
    first: dict[tuple[str, str], ir.Route] = {}
    for route in (each for each in routes if each.entry.expose):
        name, hint = (
            route.exposed_name,
            "The name is the id's fixed segments, joined by `_`. Rename a folder.",
        )
        holders = [first.setdefault((protocol, name), route) for protocol in route.entry.expose]
        taken = (
            {"message", "thread_id"} if route.entry.kind == "agent" and "mcp" in route.entry.expose else ()
        )
        if not name:
            message = f"`{route.id}` has no fixed segment, so it has no name to be exposed under"
            hint = "Move the route into a folder with a plain name."
        elif not _EXPOSED_NAME.fullmatch(name):
            message = f"the exposed name `{name}` must be at most 128 ASCII letters, digits, `_`, `-` or `.`"
        elif other := next((each for each in holders if each is not route), None):
            message = f"this and `{other.file}` are both exposed as `{name}`"
        elif clash := next((each.name for each in route.params if each.name in taken), None):
            message = f"the parameter `{clash}` has the name of an argument of the agent's MCP tool"
            hint = "Rename the folder."
        else:
            continue
        yield Diagnostic(Code.EXPOSE, message, route.file, hint, ("expose",))


def check_route(route: ir.Route, folder: RouteFolder) -> Iterator[Diagnostic]:
    spelled: dict[str, ir.Tool] = {}
    for tool in route.tools:
        if (other := spelled.setdefault(tool.attribute, tool)) is not tool:
            message = f"this and `{other.file}` are both `ctx.tools.{tool.attribute}`"
            yield Diagnostic(Code.NAME_CLASH, message, tool.file, "Rename one of them.")
    if (schedule := route.schedule) and schedule.input is not None:
        input = json.loads(schedule.input)
        if schedule.computed:
            input |= dict.fromkeys(schedule.computed, UNKNOWN)
        for code, path, message, hint in check_params(input, dict(route.params)):
            yield Diagnostic(code, message, schedule.file, hint, ("schedule", *path))
    if route.entry.kind in ("graph", "chain"):
        for file in folder.toolsets:
            message = f"only an agent or a workflow uses a toolset, and `{route.id}` is a {route.entry.kind}"
            yield Diagnostic(Code.NO_EFFECT, message, file, "Move or remove it.")
    if route.entry.kind != "agent":
        unused = [feature.file for feature in folder.features if feature.name in _AGENT_FEATURES]
        for file in (*unused, *folder.reducers):
            message = f"only an agent uses this file, and `{route.id}` is a {route.entry.kind}"
            yield Diagnostic(Code.NO_EFFECT, message, file, "Move or remove it.")
        return
    if any(param.name == "messages" for param in route.params):
        message = "an agent's parameter cannot be named `messages`, which is the conversation"
        yield Diagnostic(Code.ROUTE_PATH, message, route.file, "Rename the folder.")
    for reducer in route.reducers:
        if folder.state is None:
            message = f"there is no state field `{reducer.field}`, because the route has no `state.py`"
            hint = f"Add `{parent(route.file)}/state.py` with a `State` class that has this field."
        elif route.state and route.state.fields is not None and reducer.field not in route.state.fields:
            message = f"`State` has no field `{reducer.field}`"
            hint = suggest(reducer.field, route.state.fields, f"Add the field in `{folder.state}`.")
        else:
            continue
        yield Diagnostic(Code.REDUCER, message, reducer.file, hint, (reducer.field,))
