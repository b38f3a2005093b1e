"""Rules over what capabilities give an agent: its tool scope, and the names that are taken."""

import json
from collections.abc import Iterator, Sequence

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.discovery.layout import AppLayout
from b4c.names import stem
from b4run.contract.capabilities import STATE_FIELDS, built_in_tools
from b4run.contract.codes import Code
from b4run.contract.memory import unresolved
from b4run.contract.scope import check_tool_scope

from .subagents import Families

_OWN_PREFIX = "b4_"


def check_capabilities(app: ir.App, layout: AppLayout) -> Iterator[Diagnostic]:
    families = Families(app.routes, is_complete=len(app.routes) == len(layout.routes))
    yield from families.diagnostics
    own_tools = {folder.file: folder.tools for folder in layout.routes}
    for route in app.routes:
        if route.entry.kind != "agent":
            continue
        features = app.features_of(route)
        if features:
            yield from _check_tool_names(route, features)
        if route.params or route.state:
            yield from _check_field_names(route, features)
        if route.memory:
            file, has_resolver = route.memory.file, app.config and app.config.resolves_scope
            for code, path, message, hint in unresolved(route.memory.scope, has_resolver, _signs_in(app)):
                yield Diagnostic(code, message, file, hint, ("memory", *path))
        is_subagent = route.file in families.subagents
        # The names that toolsets and middleware bring are known only at start-up, which checks them.
        if route.entry.scope and not ("toolsets" in features or route.entry.has_middleware):
            # By file, so that a tool with an error of its own is not also an unknown name.
            authored = [stem(file) for file in (*layout.shared_tools, *own_tools[route.file])]
            yield from _check_scope(route, authored, features, is_subagent)
        if is_subagent and route.entry.call:
            yield from _check_withheld(route, features)
    if app.config and "tool_output" in app.config.options and not app.has_workspace:
        message = "`tool_output` has no effect, because the app has no workspace to save outputs in"
        hint = "Add a `workspace` folder to the app's root, or remove the option."
        yield Diagnostic(Code.NO_EFFECT, message, app.config.file, hint, ("config", "tool_output"))


def _signs_in(app: ir.App) -> bool:
    """Whether a run can have a principal on some target."""
    return (
        any(each.name == "middleware" for each in app.features)
        or (app.config is not None and "auth" in app.config.options)
        or (app.langgraph is not None and "auth" in json.loads(app.langgraph.json))
    )


def _check_scope(
    route: ir.Route, authored: Sequence[str], features: dict[str, str], is_subagent: bool
) -> Iterator[Diagnostic]:
    if call := route.entry.call:
        for code, path, message, hint in check_tool_scope(
            dict(route.entry.scope), authored, built_in_tools(features), is_subagent
        ):
            where = "" if call.file == route.file else f" (in `{route.id}`)"
            yield Diagnostic(code, message + where, call.file, hint, (*call.anchor, *path))


def _check_withheld(route: ir.Route, features: dict[str, str]) -> Iterator[Diagnostic]:
    scope = dict(route.entry.scope)
    named = {*scope.get("allow", ()), *scope.get("deny", ())}
    for feature in ("planning", "skills", "memory"):
        tool = built_in_tools([feature])[0]
        if feature in features and named.isdisjoint((tool, None)):
            message = f"`{route.id}` is a subagent, so it is not offered `{tool}`, which this file needs"
            hint = f'Pass `tools={{"allow": ["{tool}"]}}` to its `Agent`.'
            yield Diagnostic(Code.NO_EFFECT, message, features[feature], hint)


def _check_tool_names(route: ir.Route, features: dict[str, str]) -> Iterator[Diagnostic]:
    taken = {name: file for feature, file in features.items() for name in built_in_tools([feature])}
    for tool in route.tools:
        if tool.name in taken:
            message = f"`{tool.name}` is also a built-in tool, which comes with `{taken[tool.name]}`"
            hint = "Rename the file and its function."
            yield Diagnostic(Code.BUILT_IN_CLASH, message, tool.file, hint, (tool.attribute,))


def _check_field_names(route: ir.Route, features: dict[str, str]) -> Iterator[Diagnostic]:
    taken = {name: file for feature, file in features.items() for name in STATE_FIELDS.get(feature, ())}

    def clash(name: str) -> str | None:
        if name in taken:
            return f"`{name}` is also the state field that comes with `{taken[name]}`"
        return (
            f"`{name}` starts with `b4_`, as only b4c's own fields may" if name[:3] == _OWN_PREFIX else None
        )

    for param in route.params:
        if message := clash(param.name):
            yield Diagnostic(Code.BUILT_IN_CLASH, message, route.file, "Rename the parameter's folder.")
    if route.state:
        for field in route.state.fields or ():
            if message := clash(field):
                hint = "Rename the field."
                yield Diagnostic(Code.BUILT_IN_CLASH, message, route.state.file, hint, ("State", field))
