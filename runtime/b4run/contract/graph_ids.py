"""The rules over `Config(graph_ids=...)` that need the app's routes, for the compiler and for start-up."""

from collections.abc import Collection, Iterator, Mapping

from .codes import Code
from .hints import suggest
from .shapes import Problem, shown


def check_graph_ids(graph_ids: Mapping[str, str], keys: Collection[str]) -> Iterator[Problem]:
    # A route that has a graph id gives up its short names to the other ids, and keeps its key.
    named = {key: key for key in keys}
    for key in {*keys} - {*graph_ids.values()}:
        route_id = key.rpartition("#")[0]
        named |= {route_id: key, route_id.removeprefix("/"): key}
    for id, key in graph_ids.items():
        if key not in keys:
            hint = suggest(key, keys, "Write a route's key, such as `/support#graph`.")
            yield Problem(Code.CONFIG, ("graph_ids", id), f"there is no route {shown(key)}", hint)
        elif named.get(id, key) != key:
            message = f"the graph id {shown(id)} would name both `{key}` and `{named[id]}`"
            hint = f"Rename the folder of `{named[id]}`, or give that route a graph id of its own."
            yield Problem(Code.CONFIG, ("graph_ids", id), message, hint)
