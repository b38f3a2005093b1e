"""Whether each route has the parameters, the state fields and the tools that its code asks for."""

import json
import keyword
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from b4c import ir
from b4c.analysis.report import KeyUse, Report, ToolUse
from b4c.diagnostics import Diagnostic
from b4c.discovery.layout import AppLayout, RouteFolder
from b4c.names import parent, stem
from b4run.contract.capabilities import STATE_FIELDS
from b4run.contract.codes import Code
from b4run.contract.hints import suggest

_STRUCTURED = "structured_response"


def check_fit(app: ir.App, layout: AppLayout, reports: Iterable[Report]) -> Iterator[Diagnostic]:
    keys: dict[str, list[KeyUse]] = defaultdict(list)
    tools: dict[str, list[ToolUse]] = defaultdict(list)
    for fact in (fact for report in reports for fact in report.facts):
        if isinstance(fact, KeyUse):
            keys[fact.owner].append(fact)
        elif isinstance(fact, ToolUse):
            tools[fact.owner].append(fact)
    if not (keys or tools):
        return
    folders = {folder.file: folder for folder in layout.routes}
    # By place and key, so that code which many routes share gets one finding.
    lacking: dict[tuple[object, ...], tuple[KeyUse, Collection[str], dict[str, None]]] = {}
    for route in app.routes:
        folder, called = folders[route.file], tools.get(route.file, [])
        if called and route.entry.kind == "workflow":
            yield from _check_calls(route, called, (*layout.shared_tools, *folder.tools))
        uses = [use for file in _files_run(route, called) for use in keys.get(file, ())]
        known = _known_keys(app, route, folder) if uses else {}
        for use in uses:
            names = known[use.mapping]
            if names is None or use.key in names or (use.is_optional and _is_shared(use, route)):
                continue
            if use.mapping != "state" or not (use.key == _STRUCTURED or use.key.startswith("b4_")):
                lacking.setdefault((use.place, use.mapping, use.key), (use, names, {}))[2][route.id] = None
    for use, names, routes in lacking.values():
        yield _unknown_key(use, names, [*routes], is_shared_tool=use.owner in layout.shared_tools)


def _is_shared(use: KeyUse | ToolUse, route: ir.Route) -> bool:
    return not use.place.file.startswith(f"{parent(route.file)}/")


def _spelled(name: str) -> str:
    """As an attribute of `ctx.tools`."""
    return name.replace("-", "_") + "_" * keyword.iskeyword(name)


def _files_run(route: ir.Route, called: list[ToolUse]) -> Iterator[str]:
    """The route's file, and those of the tools that it can certainly call."""
    yield route.file
    own = f"{parent(route.file)}/"
    if route.entry.kind == "workflow":
        names = {_spelled(each.name) for each in called if not (each.is_optional or each.may_be_missing)}
        yield from (
            each.file for each in route.tools if each.file.startswith(own) or _spelled(each.name) in names
        )
    elif route.entry.kind == "agent":
        denied = dict(route.entry.scope).get("deny", ())
        is_unsure = None in denied or route.entry.is_open or not route.entry.call
        for tool in route.tools:
            if tool.name not in denied and (not is_unsure or tool.file.startswith(own)):
                yield tool.file


def _known_keys(app: ir.App, route: ir.Route, folder: RouteFolder) -> dict[str, Collection[str] | None]:
    """None where any key may do. On a workflow, a tool's state is the run's input."""
    params, entry = [each.name for each in route.params], route.entry
    fields = route.state.fields if route.state else None if folder.state else ()
    if fields is None or entry.kind != "agent" or entry.has_middleware or entry.is_open or not entry.call:
        return {"params": params, "state": None, "update": None}
    built_in = [name for feature in app.features_of(route) for name in STATE_FIELDS.get(feature, ())]
    return {
        "params": params,
        "state": {"messages", *fields, *params, *built_in},
        "update": set(fields) - {"messages"},
    }


def _unknown_key(use: KeyUse, names: Collection[str], routes: list[str], is_shared_tool: bool) -> Diagnostic:
    what = "parameter" if use.mapping == "params" else "state field"
    message = f"`{routes[0]}` has no {what} `{use.key}`" + " that a tool can update" * (
        use.mapping == "update"
    )
    if others := len(routes) - 1:
        message += f", nor has `{routes[1]}`" if others == 1 else f", nor have {others} other routes"
    if use.mapping == "params":
        otherwise = f"A parameter comes from a folder of the route's path, such as `[{use.key}]`."
    else:
        otherwise = "Declare it in the `State` of the route's `state.py`."
    if is_shared_tool:
        otherwise = (
            "Every route has a shared tool. Move it to the routes that it is for, name it in "
            '`tools={"deny": [...]}` of the others, or test for the key with `in`.'
        )
    return use.place.diagnostic(Code.UNKNOWN_KEY, message, suggest(use.key, names, otherwise))


def _check_calls(route: ir.Route, uses: list[ToolUse], files: Iterable[str]) -> Iterator[Diagnostic]:
    # By file, so that a tool with an error of its own is not also an unknown name.
    names = {_spelled(stem(file)) for file in files}
    tools = {_spelled(each.name): each for each in route.tools}
    for use in uses:
        name = _spelled(use.name)
        if name not in names and not route.toolsets:
            if not (use.may_be_missing or (use.is_optional and _is_shared(use, route))):
                hint = suggest(name, names, f"Create `tools/{use.name}.py` in the route's folder.")
                yield use.place.diagnostic(Code.TOOL_CALL, f"`{route.id}` has no tool `{use.name}`", hint)
        elif use.has_positional:
            arguments = tools[name].signature.arguments if name in tools else ()
            hint = f"Write `{name}({arguments[0].name}=...)`." if arguments else "Name each argument."
            message = f"`ctx.tools` takes the arguments of `{use.name}` only by name"
            yield use.place.diagnostic(Code.TOOL_CALL, message, hint)
        elif name in tools and not (use.is_optional and _is_shared(use, route)):
            yield from _check_arguments(route, use, tools[name])


def _check_arguments(route: ir.Route, use: ToolUse, tool: ir.Tool) -> Iterator[Diagnostic]:
    arguments, given = tool.signature.arguments, dict(use.keywords)
    what = f"the tool `{tool.name}` of `{route.id}`"
    names = {each.name for each in arguments}
    if others := [name for name in given if name not in names]:
        aliases = json.loads(tool.parameters.json).get("properties", {}).keys() - names
        if tool.signature.rest is None:
            for name in (each for each in others if each not in aliases):
                hint = suggest(name, names - given.keys()) if names - given.keys() else "Remove it."
                yield given[name].diagnostic(Code.TOOL_CALL, f"{what} has no argument `{name}`", hint)
        if tool.signature.rest is None or aliases:
            return  # each of the others may be meant for one that seems to be missing
    if use.is_complete and (
        missing := [one.name for one in arguments if one.required and one.name not in given]
    ):
        listed = ", ".join(f"`{name}`" for name in missing)
        yield use.place.diagnostic(Code.TOOL_CALL, f"{what} needs {listed}", f"Pass `{missing[0]}=...`.")
