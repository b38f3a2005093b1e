"""What the Routes page shows. It comes from the compiler, so none of the app's code runs."""

import json

from b4c import ir
from b4c.checks.subagents import Families
from b4c.checks.targets import check_targets, chosen_targets
from b4c.pipeline.locate import locate_all
from b4c_targets.target import target_names

from ..backend import CompiledApp
from .places import Json, SourcePlaces
from .tools import ToolListing


def describe(root: str, compiled: CompiledApp) -> Json:
    """Each tool is given once, under `tools`. A route names its own, with the rules that it sets."""
    app, sources = compiled.app, SourcePlaces(root)
    families = Families(app.routes, is_complete=False)
    tools = ToolListing(app, sources, compiled.diagnostics)
    ids = {route.file: route.id for route in app.routes}
    routes = []
    for route in app.routes:
        subagents = _subagents(route, families.keys.get(route.file, {}), ids)
        is_subagent = route.file in families.subagents
        names = sorted(each["name"] for each in subagents if each["name"])
        routes.append(
            {
                **_route(route, sources),
                "is_subagent": is_subagent,
                "subagents": subagents,
                "tools": tools.of(route, is_subagent, names),
            }
        )
    return {
        "routes": routes,
        "tools": tools.described,
        "diagnostics": [sources.diagnostic(each) for each in compiled.diagnostics],
        "targets": [_target(name, app, sources) for name in target_names()],
    }


def _route(route: ir.Route, sources: SourcePlaces) -> Json:
    entry, schedule = route.entry, route.schedule
    return {
        "id": route.id,
        "key": route.key,
        "kind": entry.kind,
        "description": entry.description,
        "source": sources.place(route.file, (entry.kind,)),
        "provider": entry.provider,
        "fallback_providers": entry.fallback_providers,
        "params": [param.name for param in route.params],
        "skills": [skill.name for skill in route.skills],
        "schedule": schedule and {"cron": schedule.cron, "timezone": schedule.timezone},
        "input": entry.input and json.loads(entry.input.json),
        "state": route.state and json.loads(route.state.schema.json),
        "graph": entry.graph and entry.graph.to_json(),
        "delegation": sources.option(entry.call, "delegation"),
        "has_middleware": entry.has_middleware,
        "computed_rules": [key for key, names in entry.scope if None in names],
    }


def _subagents(route: ir.Route, keys: dict[str, str], ids: dict[str, str]) -> list[Json]:
    """`route` is None for one that has an error, or that only start-up can trace."""
    folders = {child.file: child.name for child in route.children}
    found: list[Json] = [
        {"name": name, "route": ids.get(file), "in_folder": file in folders, "registered": file in keys}
        for file, name in (folders | keys).items()  # a key replaces the folder's name
    ]
    untraced = dict.fromkeys(name for name, _ in route.entry.subagents if name not in keys.values())
    return found + [
        {"name": name, "route": None, "in_folder": False, "registered": True} for name in untraced
    ]


def _target(name: str, app: ir.App, sources: SourcePlaces) -> Json:
    found = locate_all(sources.root, check_targets(app, [name]))
    return {
        "name": name,
        "chosen": name in chosen_targets(app, ()),
        "serves": not any(each.is_error for each in found),
        "diagnostics": [sources.diagnostic(each) for each in found],
    }
