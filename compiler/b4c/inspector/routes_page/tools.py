"""A route's tools, and what its `tools=` option says about each."""

import json
from collections.abc import Sequence

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c_targets.stubs.built_ins import built_ins
from b4run.contract.capabilities import BUILT_IN_TOOLS, TASK, offered_tools
from b4run.contract.codes import Code

from .places import Json, SourcePlaces


class ToolListing:
    def __init__(self, app: ir.App, sources: SourcePlaces, diagnostics: Sequence[Diagnostic]) -> None:
        self.described: dict[str, Json] = {}  # by id, since a hundred routes may share one
        self._app, self._sources = app, sources
        self._deferrals = [each for each in diagnostics if each.code is Code.DEFERRED]

    def of(self, route: ir.Route, is_subagent: bool, subagents: Sequence[str]) -> list[Json]:
        authored = {tool.name: self._authored(tool) for tool in route.tools}
        names = [tool.name for tool in built_ins(route, self._app) if tool.name not in authored]
        built_in = {name: self._built_in(name, route, subagents) for name in names}
        scope = {key: [name for name in named if name] for key, named in route.entry.scope}
        allow, deny = scope.get("allow", ()), scope.get("deny", ())
        offered = offered_tools(authored, built_in, allow, deny, is_subagent)
        computed = {key for key, named in route.entry.scope if None in named}

        def access(name: str) -> str:
            if name in deny:
                return "denied"
            if name not in offered:
                return "undecided" if "allow" in computed else "withheld"
            if name in scope.get("constrain", ()):  # it wins over `approve`
                return "constrain"
            if name in scope.get("approve", ()):
                return "approve"
            return "undecided" if computed - {"allow"} and name != TASK else "open"

        uses = [
            {"name": name, "id": id, "access": access(name), "rules": self._rules(route, name)}
            for name, id in (authored | built_in).items()
        ]
        return uses + [self._toolset(each, route, {*authored, *built_in}) for each in route.toolsets]

    def _rules(self, route: ir.Route, name: str) -> list[Json]:
        call = route.entry.call
        return [
            {
                "key": key,
                "name": name,
                "source": call and self._sources.place(call.file, (*call.anchor, "tools", key, name)),
            }
            for key, named in route.entry.scope
            if name in named
        ]

    def _authored(self, tool: ir.Tool) -> str:
        if tool.file not in self.described:
            self.described[tool.file] = {
                "origin": "authored",
                "description": tool.description,
                "parameters": json.loads(tool.parameters.json),
                "source": self._sources.place(tool.file, (tool.attribute,)),
                **self._deferred(tool.file, tool.parameters),
            }
        return tool.file

    def _deferred(self, file: str, schema: ir.Schema) -> Json:
        reasons = [each.message for each in self._deferrals if each.file == file]
        return {"deferred": schema.deferred, "deferred_because": reasons}

    def _built_in(self, name: str, route: ir.Route, subagents: Sequence[str]) -> str:
        from .built_ins import offer  # loads the runtime, which an app without these tools is spared

        feature = BUILT_IN_TOOLS[name].feature
        file = next((each.file for each in route.features if each.name == feature), None)
        id = f"{route.key} {name}" if file else name
        tool = offer(name, tuple(subagents) if name == TASK else ())
        tool |= {"origin": "built-in", "feature": feature, "source": file and {"file": file}}
        if name == "remember":
            schema = (route.memory and route.memory.schema) or ir.Schema("{}", deferred=True)
            data = json.loads(schema.json)
            if "$defs" in data:  # references run from the top
                tool["parameters"]["$defs"] = data.pop("$defs")
            tool["parameters"]["properties"]["data"] = data
            tool |= self._deferred(file or "", schema)
        self.described[id] = tool
        return id

    def _toolset(self, toolset: ir.Toolset, route: ir.Route, known: set[str]) -> Json:
        """Only start-up knows its tools, so any rule that names no other tool may be about one of them."""
        self.described[toolset.file] = {
            "origin": "toolset",
            "mcp": toolset.mcp,
            "source": self._sources.place(toolset.file, ("toolset",)),
        }
        others = {name for _, named in route.entry.scope for name in named if name} - known
        rules = [rule for name in sorted(others) for rule in self._rules(route, name)]
        return {"name": toolset.name, "id": toolset.file, "access": "toolset", "rules": rules}
