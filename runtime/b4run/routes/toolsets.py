"""The tools that a route gets from its toolsets."""

import asyncio
from collections.abc import Collection, Mapping
from typing import Any

from ..contract.capabilities import offered_name
from ..contract.codes import Code
from ..contract.schemas import normalize
from ..errors import B4Error
from ..spec import RouteSpec, ToolSpec
from ..tools import Tool, WithArtifact, load_tools
from ..tools.injection import Filler
from ..tools.parameters import Parameters, SchemaParameters
from ..tools.tool import FunctionTool
from ..toolsets import RemoteTool
from .lifetime import Lifetime

_CONTEXT = "__b4_context"  # `ctx` or `config` could be one of the server's own parameters


class RouteToolsets:
    def __init__(
        self, route: RouteSpec, lifetime: Lifetime, built_in: Collection[str] = (), deny: Collection[str] = ()
    ) -> None:
        self._route, self._built_in, self._deny = route, built_in, deny
        self._sources = [(spec.source, lifetime.source(spec.toolset)) for spec in route.toolsets]
        self._lists: list[object] = []
        self._tools: dict[str, Tool] = {}

    @property
    def down(self) -> list[str]:
        """Those whose tools are not known yet, each with the reason."""
        return [f"{file} ({source.fault})" for file, source in self._sources if source.tools is None]

    @property
    def names(self) -> dict[str, str]:
        """Each tool's own name, by the name that a model gets. With the denied ones."""
        return {offered_name(tool.name): tool.name for _, each in self._sources for tool in each.tools or ()}

    async def retry(self) -> None:
        if waiting := [source.retry() for _, source in self._sources if source.tools is None]:
            await asyncio.gather(*waiting)

    def tools(self) -> dict[str, Tool]:
        """The same dict until a toolset has new tools. Raises `B4Error` for as long as a name is wrong."""
        lists: list[object] = [source.tools for _, source in self._sources]
        if not self._lists or any(now is not then for now, then in zip(lists, self._lists, strict=True)):
            self._tools, self._lists = self._load(), lists
        return self._tools

    def _load(self) -> dict[str, Tool]:
        owners = {tool.name: tool.source for tool in self._route.tools}
        tools: dict[str, Tool] = {}
        for file, source in self._sources:
            for each in source.tools or ():
                name = offered_name(each.name)
                if each.name in self._deny or name in self._deny:
                    continue
                for spelling in dict.fromkeys((each.name, name)):
                    self._check_name(spelling, file, owners)
                    owners[spelling] = file
                if isinstance(each, RemoteTool):
                    tools[name] = McpTool(name, each, has_artifacts=self._route.kind == "agent")
                else:
                    tools |= load_tools([ToolSpec(name, each, file, {"deferred": True})])
        return tools

    def _check_name(self, name: str, file: str, owners: Mapping[str, str]) -> None:
        if name in self._built_in:
            message = f"`{name}` is the name of a built-in tool of {self._route.id}. Rename it."
            raise B4Error(f"{file}: {message}", Code.BUILT_IN_CLASH)
        if name in owners:
            message = (
                f"{self._route.id} already has a tool `{name}`, from {owners[name]}. Rename one of them."
            )
            raise B4Error(f"{file}: {message}", Code.NAME_CLASH)


class McpTool(FunctionTool):
    def __init__(self, name: str, remote: RemoteTool, *, has_artifacts: bool) -> None:
        async def invoke(**arguments: Any) -> Any:
            context = arguments.pop(_CONTEXT)
            content, artifact = await remote.call(arguments, context)
            return WithArtifact(content, artifact) if artifact and has_artifacts else content

        schema = normalize({"type": "object", "properties": {}, **remote.schema})
        schema.pop("$schema", None)  # some providers refuse it
        super().__init__(name, {"description": remote.description, "parameters": schema}, invoke)
        self.original = remote

    def make_fillers(self) -> dict[str, Filler]:
        return {_CONTEXT: lambda invocation: invocation.context}

    def make_parameters(self) -> Parameters:
        return SchemaParameters(self.schema)
