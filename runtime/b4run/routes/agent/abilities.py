"""Which capabilities a route has, and the tools that its model is offered."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import RunnableConfig

from ...api.agent import Agent
from ...capabilities.base import CallContext, Capability, RouteMemory
from ...contract.capabilities import TASK, built_in_tools, offered_tools
from ...contract.codes import Code
from ...contract.scope import check_tool_scope, names_under
from ...errors import B4Error
from ...events import around_subagent
from ...spec import RouteSpec, ToolSpec
from ...support.logs import log
from ...tools import Tool, load_tools
from ..scope import scope_of
from ..services import Services

if TYPE_CHECKING:
    from ...capabilities.memory.capability import LongTermMemory
    from ...capabilities.subagents import Dispatch, Subagent


class Abilities:
    def __init__(
        self,
        route: RouteSpec,
        agent: Agent,
        services: Services,
        dispatch: "Dispatch",
        room: Callable[[], int | None],
        more: Sequence[ToolSpec] = (),
    ) -> None:
        """`more` are the tools of the agent's middleware. `room` gives the bytes that its model takes."""
        route = dataclasses.replace(route, tools=[*route.tools, *more]) if more else route
        self.capabilities = list(_capabilities(route, agent, services, dispatch, room))
        self.built_in = {tool.name: tool for each in self.capabilities for tool in each.tools}
        for tool in route.tools:
            if tool.name in self.built_in:
                message = (
                    f"{tool.source}: `{tool.name}` is the name of a built-in tool of {route.id}. Rename it."
                )
                raise B4Error(message, Code.BUILT_IN_CLASH)
        scope = agent.tools or {}
        self.offered = offered_tools(
            (tool.name for tool in route.tools),
            self.built_in,
            scope.get("allow", ()),
            scope.get("deny", ()),
            services.family.is_subagent(route),
        )
        self._authored = load_tools([tool for tool in route.tools if tool.name in self.offered])
        self._route, self._scope, self._services = route, scope, services
        # A setting that turns memory's tools off does not make a rule about them a mistake.
        self._known_built_ins = [*self.built_in, *(built_in_tools(["memory"]) if route.memory else ())]
        self._toolsets = None
        self._own_names: dict[str, str] = {}
        self._added: dict[str, Tool] | None = None
        self._joined: dict[str, Tool] | None = None
        if route.toolsets and services.lifetime:
            from ...capabilities.tool_scope import OwnNameRules
            from ..toolsets import RouteToolsets

            self._toolsets = RouteToolsets(route, services.lifetime, self.built_in, scope.get("deny", ()))
            self.capabilities.insert(0, OwnNameRules(lambda name: self._own_names.get(name, name)))
            services.lifetime.checks.append(self._join)
        elif scope:
            self._check_scope([])

    @property
    def tools(self) -> dict[str, Tool]:
        """A new dict whenever a toolset brings more."""
        return self._own if self._joined is None else self._joined

    async def current(self) -> dict[str, Tool]:
        """`tools`, after another try at each toolset that has been down from the start. Raises `B4Error`."""
        if self._toolsets:
            await self._toolsets.retry()
            self._join()
        return self.tools

    def _join(self) -> None:
        assert self._toolsets
        if (added := self._toolsets.tools()) is self._added:
            return
        tools = self._own | dict(sorted(added.items()))  # a server may list them in any order
        self._own_names = self._toolsets.names
        known = [*self._own_names, *self._own_names.values()]
        if self._toolsets.down:
            tools = self._without_unguarded(tools, known)
        else:
            self._check_scope(known)
        self._added, self._joined, self.offered = added, tools, [*tools]

    def _without_unguarded(self, tools: dict[str, Tool], added: list[str]) -> dict[str, Tool]:
        """While a toolset is down, an unknown name in a guard may be a misspelling of any other tool's."""
        keys = ("deny", "approve", "constrain")
        guarded = {name for key in keys for name in names_under(self._scope, key) if name}
        unknown = guarded - {*added, *self._known_built_ins, *(tool.name for tool in self._route.tools)}
        if not unknown:
            return tools
        guarded.add(TASK)  # by `delegation`, and no guard can name it
        kept = {name: tool for name, tool in tools.items() if guarded & {name, self._own_names.get(name)}}
        if withheld := [name for name in tools if name not in kept]:
            message = (
                "%s is not offered %s while a toolset is down, because its `tools` names the unknown %s."
            )
            log.warning(message, self._route.id, withheld, sorted(unknown))
        return kept

    def _check_scope(self, added: list[str]) -> None:
        route, services, faults = self._route, self._services, []
        names = [*(tool.name for tool in route.tools), *added]
        is_subagent = services.family.is_subagent(route)
        for problem in check_tool_scope(self._scope, names, self._known_built_ins, is_subagent):
            line = f"{problem.code}: {route.source}: {problem.message}. {problem.hint}"
            if problem.code.severity == "error":
                faults.append(line)
            else:
                log.warning("%s", line)
        if faults:
            raise B4Error("\n".join(faults))

    @cached_property
    def _own(self) -> dict[str, Tool]:
        """At the first run, because pydantic has to derive the built-in ones' schemas."""
        specs = [
            ToolSpec(name, tool.function, "b4run", {"description": tool.description, "deferred": True})
            for name, tool in self.built_in.items()
            if name in self.offered
        ]
        return self._authored | load_tools(specs)


def memory_of(route: RouteSpec, services: Services) -> "LongTermMemory | None":
    if not (route.memory and services.has_memory):
        return None
    from ...capabilities.memory.capability import LongTermMemory, MemoryCaller
    from ...capabilities.memory.collection import load_collection

    def caller(config: RunnableConfig, values: Mapping[str, Any]) -> MemoryCaller:
        fields = services.context_fields(route, config, values, services.gate(config))
        return MemoryCaller(scope_of(config).memories, fields)

    key = LongTermMemory, route.id
    return services.shared(key, lambda: LongTermMemory(load_collection(route, services.app), caller))


def _observed(dispatch: "Dispatch") -> "Dispatch":
    async def run(child: "Subagent", input: str, ctx: CallContext) -> str:
        with around_subagent.get()(child.route_id):
            return await dispatch(child, input, ctx)

    return run


def _capabilities(
    route: RouteSpec, agent: Agent, services: Services, dispatch: "Dispatch", room: Callable[[], int | None]
) -> Iterator[Capability]:
    """In the order of the prompt's sections. Each is imported only by an app that uses it."""
    config = services.app.config
    if agent.tools:
        from ...capabilities.tool_scope import Guards, with_offered_names

        yield Guards(with_offered_names(agent.tools, route.source))
    if services.app.workspace is not None or services.sandboxes:
        from ...capabilities.offload import Offload
        from ...capabilities.workspace import WorkspaceTools

        yield WorkspaceTools(services.workspace)
        yield services.shared(Offload, lambda: Offload(services.workspace, config.tool_output))
    if route.route_memory:
        yield RouteMemory(route.route_memory)
    if memory := memory_of(route, services):
        yield memory
    if route.plan is not None:
        from ...capabilities.planning import Planning

        yield Planning(route.plan)
    if route.skills:
        from ...capabilities.skills import Skills

        yield Skills(route.skills)
    if children := services.family.children(route):
        from ...capabilities.subagents import Subagent, Subagents
        from .dispatch import child_has_begun

        described = [
            Subagent(name, each.id, getattr(each.entry, "description", None))
            for name, each in children.items()
        ]
        yield Subagents(described, agent.delegation or {}, _observed(dispatch), child_has_begun)
    if config.summarization and config.summarization.get("enabled"):
        from ...capabilities.summarization import Summaries
        from .summarizer import Summarizer

        if (model := config.summarization.get("model", agent.model)) != agent.model:
            agent = dataclasses.replace(agent, model=model, provider=None, model_options=None, reasoning=None)
        yield Summaries(config.summarization, model, Summarizer(agent).summarize, room)
