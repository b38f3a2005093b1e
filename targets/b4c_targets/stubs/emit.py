"""`_route.pyi` and `_route.py` for each route, and `b4_routes.pyi` for the app."""

from collections import Counter
from functools import partial

from b4c import ir
from b4c.names import SOURCE_ROOT, Places, parent

from ..manifest import slug
from ..render import LINE_LENGTH, escape, literal, render, render_afresh, reuse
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
        folder, built_in = parent(route.file), built_ins(route, app)
        tools = [
            (each.name, each.attribute, each.description, each.signature)
            for each in (*route.tools, *built_in)
        ]
        types = dict(TYPES[tool.name] for tool in built_in if tool.name in TYPES)
        inputs = (folder, route.params, tools, types, bool(route.toolsets), app.places)
        files[f"{folder}/_route.py"] = at_run_time
        files[f"{folder}/_route.pyi"] = reuse(("stub", inputs), partial(_route_stub, *inputs))
    return files


def _route_stub(
    folder: str,
    params: tuple[ir.Param, ...],
    tools: list[tuple[str, str, str, ir.Signature]],
    types: dict[str, list[tuple[str, str]]],
    has_toolsets: bool,
    places: Places,
) -> bytes:
    # Inside the class, a tool named `list` would hide the type of that name.
    taken = {*_OWN_NAMES, *types, *(attribute for _, attribute, _, _ in tools)}
    imports = StubImports(folder, taken, places)
    methods = [
        {
            "name": attribute,
            "arguments": _arguments(signature, imports),
            "result": imports.spell(signature.result),
            "docstring": _docstring(signature.docstring or description),
        }
        for _, attribute, description, signature in tools
    ]
    return render_afresh(
        "stubs/templates/_route.pyi.jinja",
        imports=imports.lines(),
        params=[(param.name, _PARAM_TYPES[param.kind]) for param in params],
        types=types,
        methods=methods,
        has_toolsets=has_toolsets,
        tool_name=_ANY_NAME if has_toolsets else _literals("ToolName", [name for name, *_ in tools]),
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
