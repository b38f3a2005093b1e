"""The app as a Mermaid flowchart. Ids are generated, so a name from the app is only ever a label."""

import re
from collections.abc import Iterator

from b4c import ir
from b4c.checks.subagents import Families

_SPECIAL = re.compile(r"[^\w /.,()\[\]-]|(?<![^\W_])_|_(?![^\W_])")  # Markdown reads `_x_` as emphasis
_ENDS = {"__start__": "START", "__end__": "END"}


def flowchart(app: ir.App) -> Iterator[str]:
    ids = {route.file: f"r{index}" for index, route in enumerate(app.routes)}
    registered = Families(app.routes, is_complete=False).keys
    tools: dict[str, str] = {}  # by file, since routes share them
    yield "flowchart LR"
    for route in app.routes:
        id = ids[route.file]
        yield f"  {id}[{_label(f'{route.id} ({route.entry.kind})')}]"
        denied = dict(route.entry.scope).get("deny", ())
        named = [(each.file, each.name) for each in route.tools if each.name not in denied]
        named += ((each.file, f"{each.name} (toolset)") for each in route.toolsets)
        for file, name in named:
            if file not in tools:
                tools[file] = f"t{len(tools)}"
                yield f"  {tools[file]}([{_label(name)}])"
            yield f"  {id} --- {tools[file]}"
        children = {each.file: each.name for each in route.children} | registered.get(route.file, {})
        yield from (
            f"  {id} ==>|{_label(name)}| {ids[file]}" for file, name in children.items() if file in ids
        )
        if route.entry.graph and route.entry.graph.has_all_edges:
            yield from _graph(id, route.id, route.entry.graph)


def _graph(id: str, title: str, graph: ir.Graph) -> Iterator[str]:
    has_end = any(edge.target == "__end__" for edge in graph.edges)
    names = ("__start__", *graph.nodes, *(["__end__"] if has_end else []))
    ids = {name: f"{id}n{index}" for index, name in enumerate(names)}
    yield f"  subgraph {id}g [{_label(title)}]"
    for name, node in ids.items():
        yield f"    {node}(({_ENDS[name]}))" if name in _ENDS else f"    {node}({_label(name)})"
    for source, target, conditional in graph.edges:
        if source in ids and target in ids:
            yield f"    {ids[source]} {'-.->' if conditional else '-->'} {ids[target]}"
    yield "  end"
    yield f"  {id} --- {id}g"


def _label(text: str) -> str:
    return '"' + _SPECIAL.sub(lambda found: f"#{ord(found[0])};", text) + '"'
