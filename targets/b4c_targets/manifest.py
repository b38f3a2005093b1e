"""`b4_manifest.py`: a plain import of everything that a route is made of, and the app's spec."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from b4c import ir
from b4c.names import identifier, is_within, module_name, parent, root_name
from b4run.contract.codes import Code

from .render import import_line, literal, render_afresh, reuse

_GATE_CODES = {"middleware": Code.MIDDLEWARE_LOAD.value, "thread_access": Code.THREAD_POLICY_LOAD.value}
_EXPORTS = {"lifespan": "lifespan", "api": "app"}
_ToolImport = tuple[str, str, str]  # a tool's name, its file, and its name there


class _Tool(NamedTuple):
    name: str  # these three are Python expressions
    function: str
    source: str


class _Skill(NamedTuple):
    skill: ir.Skill
    folder: str
    files: list[str]


class _Route(NamedTuple):
    route: ir.Route
    entry: str
    state: str | None
    reducers: list[tuple[str, str]]
    shared_tools: list[str]
    tools: list[_Tool]
    toolsets: list[tuple[ir.Toolset, str]]
    client_context: str | None
    memory: str | None
    schedule: str | None


class _Imports:
    """Gives each imported object one readable name of its own."""

    def __init__(self, bundled: Mapping[str, str]) -> None:
        self._bundled = bundled
        self._aliases: dict[tuple[str, str], str] = {}
        self._taken: set[str] = set()

    def module(self, file: str) -> str:
        if file in self._bundled:
            return module_name(self._bundled[file])
        folder, _, name = file.rpartition("/")  # a generated `__init__.py` or `_route.py`
        inside = next(path for path in self._bundled if path.startswith(f"{folder}/"))
        depth = inside.count("/") - folder.count("/")
        return module_name(f"{self._bundled[inside].rsplit('/', depth)[0]}/{name}")

    def add(self, module: str, attribute: str, wanted: str) -> str:
        if (module, attribute) not in self._aliases:
            self._aliases[module, attribute] = self.reserve(wanted)
        return self._aliases[module, attribute]

    def reserve(self, wanted: str) -> str:
        name, count = wanted, 1
        while name in self._taken:
            count += 1
            name = f"{wanted}_{count}"
        self._taken.add(name)
        return name

    def lines(self) -> list[str]:
        # `import a.b as c` would read the attribute `b`, which a package's `__init__.py` can rebind.
        return [
            import_line(module, attribute, alias) if attribute else f"import {module} as {alias}"
            for (module, attribute), alias in sorted(self._aliases.items())
        ]


def render_manifest(app: ir.App, bundled: Mapping[str, str], connects_sdk: bool) -> bytes:
    # Only what the manifest shows is passed on, so that it is reused after most edits.
    routes = [
        (
            route._replace(entry=_shown_entry(route.entry), tools=()),
            [(tool.name, tool.file, tool.attribute) for tool in route.tools],
        )
        for route in app.routes
    ]
    late_imports = sorted(set(_late_imports(app)), key=lambda late: (late.file, late.name))
    shown = ir.App(ir.Project(app.project.name), (), (), (), app.config, features=app.features)
    inputs = (routes, late_imports, bundled, connects_sdk)
    key = ("manifest", app.project.name, app.config, app.features, inputs)
    return reuse(key, lambda: _render(shown, *inputs))


def _shown_entry(entry: ir.Entry) -> ir.Entry:
    return ir.Entry(
        entry.kind,
        entry.description if entry.expose else "",
        input=entry.input if entry.expose else None,
        has_client_context=entry.has_client_context,
        client_tools=entry.client_tools,
        client_steering=entry.client_steering,
        expose=entry.expose,
    )


def _render(
    app: ir.App,
    with_tools: Sequence[tuple[ir.Route, Sequence[_ToolImport]]],
    late_imports: Sequence[ir.LateImport],
    bundled: Mapping[str, str],
    connects_sdk: bool,
) -> bytes:
    imports = _Imports(bundled)
    for name in ("app_config", *ir.GATES):
        imports.reserve(name)
    hosting = [
        (name, imports.add(imports.module(file), _EXPORTS[name], f"app_{name}"))
        for name, file in app.features
        if name in _EXPORTS
    ]
    shared: dict[str, tuple[str, _Tool]] = {}
    routes = [_route(route, tools, imports, shared) for route, tools in with_tools]
    supplies = [(imports.module(late.file), late.name, _late_value(late, imports)) for late in late_imports]
    return render_afresh(
        "templates/b4_manifest.py.jinja",
        name=app.project.name,
        gates=[
            (name, literal(_GATE_CODES[name]), literal(file), imports.module(file))
            for name, file in app.features
            if name in ir.GATES
        ],
        hosting=hosting,
        connects_sdk=connects_sdk,
        import_names=[(root_name(path), _bundled_folder(parent(path), app)) for path in app.places.nested],
        has_config=app.config is not None,
        has_schemas=any(tools or route.exposed_input for route, tools in with_tools),
        imports=imports.lines(),
        supplies=supplies,
        shared_tools=[shared[file] for file in sorted(shared)],
        routes=routes,
        skills={route.file: [_skill(each, bundled) for each in route.skills] for route, _ in with_tools},
        has_workspace=app.has_workspace_folder,
    )


def _bundled_folder(folder: str, app: ir.App) -> str:
    root = next(each for each in app.places.roots if is_within(folder, each))
    return root_name(root) + folder[len(root) :]


def _skill(skill: ir.Skill, bundled: Mapping[str, str]) -> _Skill:
    inside = f"{parent(skill.file)}/"
    return _Skill(skill, parent(bundled[skill.file]), [path.removeprefix(inside) for path in skill.others])


def slug(route: ir.Route) -> str:
    """A short lower-case identifier for a route. Two routes can share one."""
    words = "_".join(re.findall(r"[a-z0-9]+", route.id.lower()))[-40:].strip("_")
    return words if words[:1].isalpha() else f"route_{words}".rstrip("_")


def _route(
    route: ir.Route, all_tools: Sequence[_ToolImport], imports: _Imports, shared: dict[str, tuple[str, _Tool]]
) -> _Route:
    prefix, folder = slug(route), parent(route.file)

    def named(file: str, attribute: str, prefix: str = prefix) -> str:
        return imports.add(imports.module(file), attribute, f"{prefix}_{attribute.lower()}")

    def spec(name: str, file: str, attribute: str, prefix: str) -> _Tool:
        return _Tool(literal(name), named(file, attribute, prefix), literal(file))

    def is_own(file: str) -> bool:
        return parent(parent(file)) == folder

    def toolset(each: ir.Toolset) -> str:
        owner = prefix if is_own(each.file) else "shared"
        return named(each.file, "toolset", f"{owner}_{identifier(each.name)}".lower())

    entry = named(route.file, route.entry.kind)
    shared_tools, tools = [], []
    for name, file, attribute in all_tools:
        if is_own(file):
            tools.append(spec(name, file, attribute, prefix))
            continue
        if file not in shared:
            shared[file] = imports.reserve(f"{attribute.upper()}_TOOL"), spec(name, file, attribute, "shared")
        shared_tools.append(shared[file][0])
    return _Route(
        route,
        entry,
        named(route.state.file, "State") if route.state else None,
        [(each.field, named(each.file, identifier(each.field))) for each in route.reducers],
        shared_tools,
        tools,
        [(each, toolset(each)) for each in route.toolsets],
        named(route.file, "client_context") if route.entry.has_client_context else None,
        named(route.memory.file, "memory") if route.memory else None,
        named(route.schedule.file, "schedule") if route.schedule else None,
    )


def _late_imports(app: ir.App) -> Iterator[ir.LateImport]:
    for route in app.routes:
        for tool in route.tools:
            yield from tool.parameters.late_imports
        if route.state:
            yield from route.state.schema.late_imports
        if route.memory and route.memory.schema:
            yield from route.memory.schema.late_imports
        if route.entry.input:
            yield from route.entry.input.late_imports


def _late_value(late: ir.LateImport, imports: _Imports) -> str:
    module = imports.module(late.module) if late.module.endswith(".py") else late.module
    return imports.add(module, late.attribute or "", identifier(f"late_{late.name}"))
