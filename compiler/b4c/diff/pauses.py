"""Whether a route still asks a person wherever its code called `interrupt()`."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from b4c import ir
from b4c.analysis.interrupts import Interrupts

from .changes import Change, listed, not_comparable
from .snapshot import Snapshot


def compare_interrupts(base: Snapshot, head: Snapshot, old: ir.Route, new: ir.Route) -> Iterator[Change]:
    kind = new.entry.kind
    if old.entry.kind != kind:
        return
    # An agent's own code is its middleware and its predicates, which are compared whole.
    exports = [] if kind == "agent" else [((old.file, str(kind)), (new.file, str(kind)))]
    if kind in ("agent", "workflow"):
        tools = {each.name: (each.file, each.attribute) for each in new.tools}
        exports += [
            ((each.file, each.attribute), tools[each.name]) for each in old.tools if each.name in tools
        ]
    for before, (file, name) in exports:
        if (was := base.declared.interrupts(*before)).asks:
            for message in _lost_asks(new.id, was, head.declared.interrupts(file, name)):
                yield Change("authority", new.id, message, file, (name,))
    if (graph := old.entry.graph) and (now_graph := new.entry.graph) and graph.has_all_edges:
        guards, now_guards = _pausing_nodes(base, old), _pausing_nodes(head, new)
        # A node that has stopped pausing is reported as that.
        opened = _reached(now_graph, now_guards | guards) - _reached(graph, guards)
        if guards and (names := sorted(opened & set(graph.nodes) & _reached(graph, set()))):
            message = f"`{new.id}` can now reach {listed(names)} without passing a node that pauses"
            yield Change("authority", new.id, message, new.file, ("graph",))


def _lost_asks(id: str, was: Interrupts, now: Interrupts) -> Iterator[str]:
    counts, now_counts = (Counter(each.function for each in side.asks) for side in (was, now))
    direct, now_direct = ([each for each in side.asks if each.is_direct] for side in (was, now))
    for name in sorted(counts):
        where = f" in `{name}`" if name else ""
        if name in now.functions:
            asks, heirs = ([each for each in side.asks if each.function == name] for side in (was, now))
            is_lost = now_counts[name] < counts[name]
        else:  # it may have been renamed, or its code moved into its caller
            asks, heirs = [each for each in direct if each.function == name], now_direct
            is_lost = bool(asks) and now_counts[name] < counts[name] and len(now_direct) < len(direct)
        if is_lost:
            yield f"`{id}` has lost an `interrupt()`{where}"
        elif not all(any(heir.conditions <= each.conditions for heir in heirs) for each in asks):
            yield not_comparable(f"when `{id}` calls `interrupt()`{where}")


def _pausing_nodes(snapshot: Snapshot, route: ir.Route) -> set[str]:
    """Those that a run cannot pass without a pause, unless a condition lets it."""
    breakpoints = snapshot.declared.mentions(route.file, "graph").breakpoints
    return snapshot.declared.interrupts(route.file, "graph").nodes.union(*breakpoints.values())


def _reached(graph: ir.Graph, guards: set[str]) -> set[str]:
    """The nodes that a run can get to from the start, short of the guards."""
    targets = defaultdict(list)
    for edge in graph.edges:
        targets[edge.source].append(edge.target)
    reached, pending = set[str](), ["__start__"]
    while pending and "*" not in guards:
        found = set(targets.pop(pending.pop(), ())) - guards
        reached |= found
        pending += found
    return reached
