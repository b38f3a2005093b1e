"""Puts the reports on single files, and the marker files, together into routes."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from b4c import ir
from b4c.analysis.report import Report, Role
from b4c.checks.imports import ImportGraph
from b4c.checks.routes import check_route
from b4c.diagnostics import Diagnostic
from b4c.discovery.layout import RouteFolder
from b4c.discovery.texts import PLAN_LIMIT, ROUTE_MEMORY_LIMIT, read_text
from b4c.discovery.tree import Tree
from b4c.pipeline.cache import Cache
from b4run.contract.codes import Code

_Value = TypeVar("_Value")


class Assembly:
    def __init__(self, root: str, cache: Cache, diagnostics: list[Diagnostic]) -> None:
        self.root, self.diagnostics = root, diagnostics
        # A plain tuple finds a `Unit`, and is quicker to make.
        self._reports: Mapping[Any, Report] = cache.reports

    def value(self, kind: type[_Value], role: Role, file: str | None) -> _Value | None:
        report = self._reports.get((role, file)) if file else None
        return report.value if report and isinstance(report.value, kind) else None

    def values(self, kind: type[_Value], role: Role, files: Iterable[str]) -> list[_Value]:
        return [value for file in files if (value := self.value(kind, role, file))]

    def _marker(self, file: str | None, limit: int) -> str | None:
        return read_text(self.root, file, limit, Code.MARKER, self.diagnostics) if file else None

    def _todos(self, plan: str, file: str) -> tuple[ir.Todo, ...]:
        from b4c.markers.plans import parse_plan  # its patterns take a while to compile

        return parse_plan(plan, file, self.diagnostics)

    def _skills(self, tree: Tree, files: Sequence[str]) -> tuple[ir.Skill, ...]:
        if not files:
            return ()
        from b4c.markers.skills import read_skills  # only an app with skills loads PyYAML

        return read_skills(self.root, tree, files, self.diagnostics)

    def route(
        self,
        tree: Tree,
        folder: RouteFolder,
        shared: Sequence[ir.Tool],
        shared_toolsets: Sequence[ir.Toolset],
    ) -> ir.Route | None:
        plan = self._marker(folder.plan, PLAN_LIMIT)
        route_memory = self._marker(folder.route_memory, ROUTE_MEMORY_LIMIT)
        skills = self._skills(tree, folder.skills)
        entry = self.value(ir.Entry, "entry", folder.file)
        if entry is None:
            return None
        tools = {tool.name: tool for tool in (*shared, *self.values(ir.Tool, "tool", folder.tools))}
        own_toolsets = self.values(ir.Toolset, "toolset", folder.toolsets)
        toolsets = {each.name: each for each in (*shared_toolsets, *own_toolsets)}
        if entry.kind in ("graph", "chain"):
            toolsets.clear()
        features = [*folder.features]
        if entry.registers and not folder.children:
            features.append(ir.Feature("subagents", folder.file))
        for protocol in entry.expose:
            features.append(ir.Feature(f"expose.{protocol}", folder.file))
        for toolset in toolsets.values():
            if toolset.mcp == "command":
                features.append(ir.Feature("mcp_command", toolset.file))
        route = ir.Route(
            id=folder.id,
            file=folder.file,
            entry=entry,
            params=folder.params,
            tools=tuple(map(tools.__getitem__, sorted(tools))),
            toolsets=tuple(map(toolsets.__getitem__, sorted(toolsets))),
            state=self.value(ir.State, "state", folder.state),
            reducers=tuple(self.values(ir.Reducer, "reducer", folder.reducers)),
            features=tuple(features),
            plan=None if plan is None else self._todos(plan, folder.plan or ""),
            route_memory=route_memory,
            memory=self.value(ir.Memory, "memory", folder.memory) if entry.kind == "agent" else None,
            skills=skills,
            children=folder.children,
            schedule=self.value(ir.Schedule, "schedule", folder.schedule),
        )
        self.diagnostics += check_route(route, folder)
        return route


def extras(routes: Sequence[ir.Route], imports: ImportGraph, config: ir.Config | None) -> Iterator[ir.Extra]:
    if any(route.entry.has_middleware for route in routes):
        yield "langchain"
    toolsets = [each for route in routes for each in route.toolsets]
    exposed = {protocol for route in routes for protocol in route.entry.expose}
    calls_mcp = toolsets and (any(each.mcp for each in toolsets) or imports.mentions("McpServer"))
    if calls_mcp or "mcp" in exposed:
        yield "mcp"
    sandboxes: tuple[ir.Extra, ...] = ("bubblewrap", "docker", "kubernetes")
    for name in sandboxes if config and "sandbox" in config.options else ():
        provider = f"{name.title()}Sandbox"
        if (config and config.sandbox == provider) or imports.mentions(provider):
            yield name
