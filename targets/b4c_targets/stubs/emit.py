"""`_route.pyi` and `_route.py` for each route, and `b4_routes.pyi` for the app."""

from collections import Counter

from b4c import ir
from b4c.names import SOURCE_ROOT, Places, parent

from ..manifest import slug
from ..render import LINE_LENGTH, escape, literal, render
from .built_ins import TYPES, built_ins
from .imports import StubImports

STUB_NAMES = ("_route.py", "_route.pyi", "b4_routes.pyi")
_OWN_NAMES = ("Context", "Params", "ToolContext", "ToolName", "Tools", "b4run", "typing", "builtins")
_ANY_NAME = "ToolName: typing.TypeAlias = str"  # a toolset's names are known only at start-up
_PARAM_TYPES = {"one": "str", "rest": "list[str]", "optional_rest": "list[str]"}


def emit_stubs(app: ir.App) -> dict[str, bytes]:
    files = {f"{SOURCE_ROOT}/b4_routes.pyi": _app_stub(app)}
    at_run_time = render("templates/_route.py.jinja")
    for route in app.routes:
        files[f"{parent(route.file)}/_route.py"] = at_run_time
        files[f"{parent(route.file)}/_route.pyi"] = _route_stub(
            route, [*route.tools, *built_ins(route, app)], app.places
        )
    return files


def _route_stub(route: ir.Route, tools: list[ir.Tool], places: Places) -> bytes:
    types = dict(TYPES[tool.name] for tool in tools[len(route.tools) :] if tool.name in TYPES)
    # Inside the class, a tool named `list` would hide the type of that name.
    imports = StubImports(
        parent(route.file), taken={*_OWN_NAMES, *types, *(tool.attribute for tool in tools)}, places=places
    )
    methods = [
        {
            "name": tool.attribute,
            "arguments": _arguments(tool.signature, imports),
            "result": imports.spell(tool.signature.result),
            "docstring": _docstring(tool.signature.docstring or tool.description),
        }
        for tool in tools
    ]
    return render(
        "stubs/templates/_route.pyi.jinja",
        imports=imports.lines(),
        params=[(param.name, _PARAM_TYPES[param.kind]) for param in route.params],
        types=types,
        methods=methods,
        has_toolsets=bool(route.toolsets),
        tool_name=_ANY_NAME if route.toolsets else _literals("ToolName", [tool.name for tool in tools]),
    )


def _arguments(signature: ir.Signature, imports: StubImports) -> list[str]:
    names = {argument.name for argument in signature.arguments}
    # Pyright accepts another name for `self` only if it starts with an underscore.
    lines = [_unused("_self" if "self" in names else "self", names), "/", *(["*"] if names else [])]
    for name, annotation, required in signature.arguments:
        lines.append(f"{name}: {imports.spell(annotation)}{'' if required else ' = ...'}")
    if signature.rest:
        lines.append(f"**{_unused('arguments', names)}: {imports.spell(signature.rest)}")
    return lines


def _unused(name: str, names: set[str]) -> str:
    return _unused(f"{name}_", names) if name in names else name


def _docstring(text: str) -> str:
    """A triple-quoted literal, indented for a method."""
    escaped = "\n".join(map(escape, text.split("\n"))).replace('"', '\\"')
    first, *rest = (line.rstrip() for line in escaped.strip().split("\n"))
    lines = [first, *(line and f"        {line}" for line in rest), *(["        "] if rest else [])]
    return '"""' + "\n".join(lines) + '"""' if first else ""


def _literals(alias: str, values: list[str]) -> str:
    start = f"{alias}: typing.TypeAlias = typing."
    if not values:
        return f"{start}Never"
    line = f"{start}Literal[{', '.join(map(literal, values))}]"
    if len(line) <= LINE_LENGTH:
        return line
    return f"{start}Literal[\n" + "".join(f"    {literal(value)},\n" for value in values) + "]"


def _app_stub(app: ir.App) -> bytes:
    seen = Counter({"RouteParams": 1})
    routes = []
    for route in app.routes:
        name = slug(route).title().replace("_", "") + "Params"
        seen[name] += 1
        types = [
            (
                each.name,
                "typing.NotRequired[list[str]]" if each.kind == "optional_rest" else _PARAM_TYPES[each.kind],
            )
            for each in route.params
        ]
        routes.append((route.id, name + (str(seen[name]) if seen[name] > 1 else ""), types))
    return render(
        "stubs/templates/b4_routes.pyi.jinja",
        route_id=_literals("RouteId", [route.id for route in app.routes]),
        route_key=_literals("RouteKey", [route.key for route in app.routes]),
        routes=routes,
    )
