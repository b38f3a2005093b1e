"""Which agents are whose subagents. A registration is an `Agent` object, so only start-up can be sure."""

from collections import defaultdict
from collections.abc import Sequence

from ..api.agent import Agent
from ..contract.capabilities import NAME
from ..contract.codes import Code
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

        def refuse(message: str) -> B4Error:
            return B4Error(f"{parent.source}: {message}", Code.SUBAGENTS)

        names: dict[str, str] = {}  # by route id
        for name, agent in _registered(parent).items():
            found = self._by_agent.get(id(agent), [])
            if len(found) != 1:
                which = "more than one route" if found else "no route"
                raise refuse(f"the subagent `{name}` is the `agent` of {which}. It must be exactly one's.")
            if names.setdefault(found[0].id, name) != name:
                raise refuse(f"{found[0].id} is registered twice, as `{names[found[0].id]}` and `{name}`.")
        # A key replaces the folder's name, so that no way to the child passes by its rule.
        for folder, route_id in parent.children.items():
            if route_id not in names and folder in names.values():
                raise refuse(f"the key `{folder}` is also the name of another subagent's folder.")
            if route_id not in names and not NAME.fullmatch(folder):
                raise refuse(f"the folder `{folder}` is not a valid name for a subagent.")
            names.setdefault(route_id, folder)
        return {name: self._by_id[route_id] for route_id, name in names.items()}


def _registered(route: RouteSpec) -> dict[str, object]:
    given = route.entry.subagents if isinstance(route.entry, Agent) else None
    return dict(given) if hasattr(given, "items") and given else {}
