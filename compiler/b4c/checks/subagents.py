"""Which routes are subagents, and whether each parent's names for them are sound.

A registration that cannot be traced to one route for certain is left to start-up.
"""

from collections import defaultdict
from collections.abc import Sequence

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code
from b4run.contract.delegation import NamingFault, name_subagents, registration_fault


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
        registered = [
            (name, child)
            for name, call in parent.entry.subagents
            if name is not None and call and (child := self._trace(parent, name, call))
        ]
        folders = {}
        for name, id, file in parent.children:
            if (route := self._routes.get(file)) and (kind := route.entry.kind) != "agent":
                message = f"a route in `subagents/` must be an agent, and `{id}` is a {kind}"
                hint = "Export an `agent`, or move the folder out of `subagents/`."
                self.diagnostics.append(Diagnostic(Code.SUBAGENTS, message, file, hint, (kind,)))
            elif parent.entry.call and len(registered) == len(parent.entry.subagents):
                folders[name] = id  # only then is it certain that no key replaces the folder's name
        names, faults = name_subagents([(name, child.id) for name, child in registered], folders)
        for fault in faults:
            self._report(parent, fault)
        keys = self.keys[parent.file] = {child.file: names[child.id] for _, child in registered}
        self.subagents.update(keys.keys() - {parent.file}, (child.file for child in parent.children))

    def _trace(self, parent: ir.Route, name: str, call: ir.AgentCall) -> ir.Route | None:
        near = self._by_statement.get((call.file, call.order), [])
        same = [route for other, route in near if other == call and call.is_whole]
        if len(same) == 1:
            return same[0]
        is_unexported = self._knows_all and all(
            other.is_whole and other.anchor == call.anchor for other, _ in near
        )
        if same or is_unexported:
            self._report(parent, registration_fault(name, [route.id for route in same]))
        return None

    def _report(self, parent: ir.Route, fault: NamingFault) -> None:
        if fault.key is None:
            file = next(child.file for child in parent.children if child.id == fault.child)
            self.diagnostics.append(Diagnostic(Code.SUBAGENTS, fault.message, file, fault.hint))
        elif call := parent.entry.call:
            anchor = (*call.anchor, "subagents", fault.key)
            self.diagnostics.append(Diagnostic(Code.SUBAGENTS, fault.message, call.file, fault.hint, anchor))
