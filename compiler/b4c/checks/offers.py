"""Compares the tools that an agent is offered with what its prompt names and what its provider takes."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from b4c import ir
from b4c.analysis.report import Report, ToolMention, Unit
from b4c.diagnostics import Diagnostic
from b4c.discovery.layout import AppLayout
from b4c.names import stem
from b4run.contract.capabilities import BUILT_IN_TOOLS, built_in_tools, offered_tools
from b4run.contract.codes import Code
from b4run.contract.hints import suggest
from b4run.contract.provider_limits import ARGUMENT_NAMES

from .subagents import Families

_WORD = re.compile(r'"([\w-]+)"')


def check_offers(app: ir.App, layout: AppLayout, reports: Mapping[Unit, Report]) -> Iterator[Diagnostic]:
    offers = _Offers(app, layout)
    for route in app.routes:
        if route.entry.call is None:
            continue
        facts = reports[Unit("entry", route.file)].facts
        if mentions := [each for each in facts if isinstance(each, ToolMention)]:
            yield from offers.check_prompt(route, mentions)
        # Middleware may choose among the tools, or change the model.
        if not (route.entry.has_middleware or route.entry.is_open):
            for limits in route.entry.limits:
                yield from offers.check_limits(route, route.entry.call, limits)


class _Offers:
    def __init__(self, app: ir.App, layout: AppLayout) -> None:
        self._app, self._layout = app, layout
        self._properties: dict[str, list[str]] = {}
        self._words: dict[str, frozenset[str]] = {}

    def check_prompt(self, route: ir.Route, mentions: list[ToolMention]) -> Iterator[Diagnostic]:
        scope = dict(route.entry.scope)
        # By file, so that a tool with an error of its own is not also an unknown name.
        authored = [stem(file) for file in (*self._layout.shared_tools, *self._own_tools[route.file])]
        built_in = built_in_tools(self._app.features_of(route))
        offered = self._offered(route, authored, built_in)
        may_have_more = (
            route.toolsets
            or route.entry.has_middleware
            or route.entry.is_open
            or None in scope.get("allow", ())
        )
        # A list may be of anything, unless it also names a tool that the agent has.
        lists_tools = any(each.reading == "listed" and each.name in offered for each in mentions)
        reported = set()
        for name, place, reading in mentions:
            if name in offered or name in reported or self._is_a_subagents(route, name):
                continue
            if reading == "listed" and not lists_tools:
                continue
            # With a shell, the name may be a command's or a function's.
            is_sure = reading == "tool" or (reading in ("call", "listed") and "runBash" not in offered)
            if name in scope.get("deny", ()):
                why, hint = "which is denied", "Reword the prompt, or take the name out of `tools.deny`."
            elif may_have_more or self._means_something_else(route, name):
                continue
            elif name in built_in:
                why, hint = "which a subagent gets only on request", "Add it to `tools.allow`."
            elif is_sure or (not name.isalpha() and name in self._all_tools):
                why = "but the agent has no such tool"
                hint = suggest(name, offered, "Reword the prompt, or add the tool.")
            else:
                continue
            reported.add(name)
            where = "" if place.file == route.file else f" of `{route.id}`"
            yield place.diagnostic(Code.PROMPT_TOOL, f"the prompt{where} names `{name}`, {why}", hint)

    def check_limits(
        self, route: ir.Route, call: ir.AgentCall, limits: ir.ModelLimits
    ) -> Iterator[Diagnostic]:
        denied = dict(route.entry.scope).get("deny", ())
        if None in denied:
            return
        model = f"{'the fallback ' if limits.is_fallback else ''}`{limits.model}`"
        if limits.most_tools and len(route.tools) + len(BUILT_IN_TOOLS) >= limits.most_tools:
            count = self._fewest_offered(route) + limits.answers_by_tool
            if count > limits.most_tools:
                is_openai = limits.provider != "groq"
                message = (
                    f"`{route.id}` is offered {count} tools, but {model} takes at most {limits.most_tools}"
                    + (" through chat completions" if is_openai else "")
                )
                hint = "Deny some in `tools`, or move them to subagents."
                if is_openai:
                    hint += " Or set the model's `use_responses_api` option, since that API takes more."
                anchor = (*call.anchor, "fallback" if limits.is_fallback else "model")
                yield Diagnostic(Code.PROVIDER_LIMIT, message, call.file, hint, anchor)
        if pattern := ARGUMENT_NAMES.get(limits.provider):
            for tool in route.tools:
                for name in self._arguments(tool) if tool.name not in denied else ():
                    if not pattern.fullmatch(name):
                        message = f"the {limits.provider} provider refuses an argument named `{name}`"
                        hint = "Use up to 64 ASCII letters, digits, `_`, `.` and `-` in its name or alias."
                        yield Diagnostic(
                            Code.PROVIDER_LIMIT, message, tool.file, hint, (tool.attribute, name)
                        )

    def _offered(self, route: ir.Route, authored: list[str], built_in: list[str]) -> list[str]:
        allow, deny = ([*filter(None, dict(route.entry.scope).get(key, ()))] for key in ("allow", "deny"))
        is_subagent = bool(built_in) and route.file in self._subagents
        return offered_tools(authored, built_in, allow, deny, is_subagent)

    def _fewest_offered(self, route: ir.Route) -> int:
        features = set(self._app.features_of(route))
        if self._app.config and self._app.config.memory_tools is not None:
            features.discard("memory")
        return len(self._offered(route, [tool.name for tool in route.tools], built_in_tools(features)))

    def _arguments(self, tool: ir.Tool) -> list[str]:
        if tool.file not in self._properties:
            self._properties[tool.file] = list(json.loads(tool.parameters.json).get("properties", ()))
        return self._properties[tool.file]

    def _means_something_else(self, route: ir.Route, name: str) -> bool:
        config = self._app.config
        if name in BUILT_IN_TOOLS and config and config.is_open:  # it may have a sandbox
            return True
        kinds = (route.params, route.skills, route.children, route.entry.subagents)
        schemas = [tool.parameters for tool in route.tools]
        schemas += [each.schema for each in (route.state, route.memory) if each and each.schema]
        return (
            name[0].isupper()  # a `response_format` is offered as a tool with its class's name
            or any(name == each.name for kind in kinds for each in kind)
            or any(name in self._words_of(each) for each in schemas)
        )

    def _words_of(self, schema: ir.Schema) -> frozenset[str]:
        """Its properties and choices, at any depth."""
        if schema.json not in self._words:
            self._words[schema.json] = frozenset(_WORD.findall(schema.json))
        return self._words[schema.json]

    def _is_a_subagents(self, route: ir.Route, name: str) -> bool:
        """A prompt may say which tools the agent's subagents should use."""
        if not (route.children or route.entry.subagents):
            return False
        tools = self._tools_of_subagents
        return tools is None or name in tools

    @cached_property
    def _tools_of_subagents(self) -> Collection[str] | None:
        routes = [route for route in self._app.routes if route.file in self._subagents]
        if any(route.toolsets or route.entry.has_middleware for route in routes):
            return None
        return {tool.name for route in routes for tool in route.tools}

    @cached_property
    def _subagents(self) -> Collection[str]:
        return Families(self._app.routes, is_complete=False).subagents

    @cached_property
    def _own_tools(self) -> Mapping[str, Collection[str]]:
        return {folder.file: folder.tools for folder in self._layout.routes}

    @cached_property
    def _all_tools(self) -> Collection[str]:
        return {tool.name for route in self._app.routes for tool in route.tools}
