"""Which agents are whose subagents. A registration is an `Agent` object, so only start-up can be sure."""

from collections import defaultdict
from collections.abc import Sequence

from ..api.agent import Agent
from ..contract.codes import Code
from ..contract.delegation import name_subagents, registration_fault
from ..errors import B4Error
from ..spec import RouteSpec


class Family:
    def __init__(self, routes: Sequence[RouteSpec]) -> None:
        self._by_id = {route.id: route for route in routes}
        self._by_agent: dict[int, list[RouteSpec]] = defaultdict(list)
        self._subagents: set[str] = set()
        agents = [route for route in routes if isinstance(route.entry, Agent)]
        for route in agents:
            self._by_agent[id(route.entry)].append(route)
        for route in agents:
            registered = (self._by_agent.get(id(each), []) for each in _registered(route).values())
            self._subagents.update(route.children.values())
            self._subagents.update(child.id for found in registered for child in found if child is not route)

    def is_subagent(self, route: RouteSpec) -> bool:
        return route.id in self._subagents

    def children(self, parent: RouteSpec) -> dict[str, RouteSpec]:
        """By the names that the parent's model knows. Raises `B4Error`."""
        registered, faults = [], []
        for key, agent in _registered(parent).items():
            ids = [route.id for route in self._by_agent.get(id(agent), [])]
            if len(ids) == 1:
                registered.append((key, ids[0]))
            else:
                faults.append(registration_fault(key, ids))
        names, more = name_subagents(registered, parent.children)
        for fault in (*faults, *more):
            raise B4Error(f"{parent.source}: {fault.message}. {fault.hint}", Code.SUBAGENTS)
        return {name: self._by_id[route_id] for route_id, name in names.items()}


def _registered(route: RouteSpec) -> dict[str, object]:
    given = route.entry.subagents if isinstance(route.entry, Agent) else None
    return dict(given) if hasattr(given, "items") and given else {}
