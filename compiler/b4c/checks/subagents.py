"""Which routes are subagents, and whether each parent's names for them are sound.

A registration that cannot be traced to one route for certain is left to start-up.
"""

from collections import defaultdict
from collections.abc import Sequence

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4run.contract.capabilities import NAME, NAME_HINT
from b4run.contract.codes import Code


class Families:
    def __init__(self, routes: Sequence[ir.Route], is_complete: bool) -> None:
        """`is_complete` is false when an error keeps some route out of `routes`."""
        self.subagents: set[str] = set()  # by file
        self.keys: dict[str, dict[str, str]] = {}  # of `subagents=`, by the parent's file and the child's
        self.diagnostics: list[Diagnostic] = []
        self._routes = {route.file: route for route in routes}
        self._by_statement: dict[tuple[str, int], list[tuple[ir.AgentCall, ir.Route]]] = defaultdict(list)
        agents = [route for route in routes if route.entry.kind == "agent"]
        self._knows_all = is_complete and all(route.entry.call for route in agents)
        for route in agents:
            if call := route.entry.call:
                self._by_statement[call.file, call.order].append((call, route))
        for route in agents:
            if route.children or route.entry.subagents:
                self._check(route)

    def _check(self, parent: ir.Route) -> None:
        keys: dict[str, str] = {}  # by the child's file
        all_traced = parent.entry.call is not None
        for name, call in parent.entry.subagents:
            child = self._trace(parent, name, call) if name is not None and call else None
            if name is None or child is None:
                all_traced = False
            elif (first := keys.setdefault(child.file, name)) != name:
                message = f"`{child.id}` is registered twice, as {first!r} and as {name!r}"
                self._refuse(parent, name, message, "Keep one key, so that one rule governs it.")
        self.keys[parent.file] = keys
        self.subagents.update(keys.keys() - {parent.file}, (child.file for child in parent.children))

        for name, id, file in parent.children:
            if (route := self._routes.get(file)) and route.entry.kind != "agent":
                kind = route.entry.kind
                message = f"a route in `subagents/` must be an agent, and `{id}` is a {kind}"
                hint = "Export an `agent`, or move the folder out of `subagents/`."
                self.diagnostics.append(Diagnostic(Code.SUBAGENTS, message, file, hint, (kind,)))
            elif file in keys or not all_traced:  # a key replaces the folder's name
                continue
            elif not NAME.fullmatch(name):
                message = f"a subagent cannot be named {name!r}, as its folder is"
                self.diagnostics.append(Diagnostic(Code.SUBAGENTS, message, file, NAME_HINT))
            elif name in keys.values():
                message = f"the key {name!r} is also the folder name of another subagent, `{id}`"
                self._refuse(parent, name, message, "Choose another key, or register that one too.")

    def _trace(self, parent: ir.Route, name: str, call: ir.AgentCall) -> ir.Route | None:
        near = self._by_statement.get((call.file, call.order), [])
        same = [route for other, route in near if other == call and call.is_whole]
        if len(same) == 1:
            return same[0]
        if same:
            message = f"{name!r} could mean `{same[0].id}` or `{same[1].id}`, which export the same `Agent`"
            self._refuse(parent, name, message, "Give each route an `Agent(...)` of its own.")
        elif self._knows_all and all(other.is_whole and other.anchor == call.anchor for other, _ in near):
            hint = "Export it as `agent` from a route's `index.py`, and import it from there."
            self._refuse(parent, name, f"the subagent {name!r} is no route's agent", hint)
        return None

    def _refuse(self, parent: ir.Route, name: str, message: str, hint: str) -> None:
        if call := parent.entry.call:
            anchor = (*call.anchor, "subagents", name)
            self.diagnostics.append(Diagnostic(Code.SUBAGENTS, message, call.file, hint, anchor))
