"""Replaces the bodies of a route's tools for one run. Their schemas and gates stay."""

import contextlib
import copy
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any
from unittest.mock import NonCallableMock

from b4c.replay_names import INERT_TOOLS
from b4run.api.context import ToolContext
from b4run.contract.capabilities import BUILT_IN_TOOLS
from b4run.contract.hints import suggest
from b4run.routes.scope import scope_of
from b4run.support.workers import call
from b4run.tools import Failed, Invocation, Tool
from b4run.tools.annotations import parameter_type
from b4run.tools.injection import filler_for
from b4run.tools.tool import substitute

from .results import ToolCallResult

if TYPE_CHECKING:
    from .app import LoadedApp

MockTools = Mapping[str, Callable[..., Any]]


class MockError(ValueError):
    """A mock that the route cannot take."""


class Journal:
    """`calls` has the arguments of each call, by tool. `faults` are the mistakes of the test itself."""

    def __init__(self, route_id: str, mocks: MockTools, results: Sequence[ToolCallResult] | None) -> None:
        self._route_id, self._mocks = route_id, dict(mocks)
        self._results = None if results is None else list(results)  # those that no call has had yet
        self.calls: dict[str, list[dict[str, Any]]] = {name: [] for name in mocks}
        self.faults: list[AssertionError] = []

    def choose(self, tool: Tool, values: Mapping[str, Any], invocation: Invocation) -> Awaitable[Any] | None:
        is_root = invocation.context.route_id == self._route_id and not scope_of(invocation.config).depth
        if is_root and tool.name in self._mocks:
            return self._call(tool, values, invocation)
        if self._results is None or (tool.name in INERT_TOOLS and _is_built_in(tool)):
            return None
        return self._replay(self._results, tool.name, invocation.context.tool_call_id)

    async def _replay(self, results: list[ToolCallResult], name: str, call_id: str | None) -> Any:
        for at, each in enumerate(results):
            if each.name == name and each.id in (None, call_id):
                del results[at]
                return Failed(each.content) if each.is_error else each.content
        self.faults.append(
            AssertionError(f"`{name}` was called, and tool_results has no result left for it.")
        )
        raise self.faults[-1]

    async def _call(self, tool: Tool, values: Mapping[str, Any], invocation: Invocation) -> Any:
        given = _without_defaults(values, invocation.arguments)
        self.calls[tool.name].append(_snapshot(given))
        function = self._mocks[tool.name]
        try:
            args, kwargs = _arguments(function, tool, given, values, invocation)
            return await call(function, *args, **kwargs)
        except AssertionError as error:  # an agent would turn it into a tool result, and go on
            self.faults.append(error)
            raise


@contextlib.asynccontextmanager
async def mocked(
    app: "LoadedApp", route: str, mocks: MockTools | None, results: Sequence[ToolCallResult] | None = None
) -> AsyncIterator[Journal]:
    """Holds for the runs started inside. A failed `assert` in a mock is raised again at the end."""
    key = app.route_key(route)
    journal = Journal(key.rpartition("#")[0], mocks or {}, results)
    if not mocks and results is None:
        yield journal
        return
    if mocks:
        await _check(app, key, mocks)
    token = substitute.set(journal.choose)
    try:
        yield journal
    finally:
        substitute.reset(token)
    if journal.faults:
        raise journal.faults[0]


def forget_calls(mocks: MockTools) -> None:
    """Clears the calls that `unittest.mock` objects remember. Their return values stay."""
    for function in mocks.values():
        # `create_autospec` of a function gives a function, which keeps its mock in an attribute.
        if isinstance(function, NonCallableMock) or isinstance(getattr(function, "mock", 0), NonCallableMock):
            function.reset_mock()  # type: ignore[attr-defined]


async def _check(app: "LoadedApp", key: str, mocks: MockTools) -> None:
    """Before the run, because with a misspelt name the real tool would run."""
    program = app.runner.programs[key]
    route, services = program.route, program.services
    if route.kind not in ("agent", "workflow"):
        raise MockError(f"mock_tools: b4c does not call the tools of a {route.kind}, such as {route.id}.")
    names = [tool.name for tool in route.tools]
    if route.toolsets and services.lifetime and mocks.keys() - {*names}:
        from b4run.routes.toolsets import RouteToolsets

        await services.open()
        names += RouteToolsets(route, services.lifetime).names
    for name, function in mocks.items():
        if name not in names:
            if name in BUILT_IN_TOOLS:
                raise MockError(f"mock_tools: `{name}` is a built-in tool, which cannot be mocked.")
            hint = suggest(name, names) if names else "It has no tools."
            raise MockError(f"mock_tools: {route.id} has no tool `{name}`. {hint}")
        if not callable(function):
            raise MockError(f"mock_tools: the mock of `{name}` must be a function, not {function!r}.")


def _is_built_in(tool: Tool) -> bool:
    """A route without the capability can give one of its own tools the same name."""
    return str(getattr(getattr(tool, "_function", None), "__module__", "")).startswith("b4run.capabilities.")


def _without_defaults(values: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, Any]:
    if arguments.keys() - values.keys():  # an alias, which hides the parameter that it stands for
        return dict(values)
    return {name: values[name] for name in arguments}


def _snapshot(values: dict[str, Any]) -> dict[str, Any]:
    try:
        return copy.deepcopy(values)
    except TypeError:  # a workflow may pass anything, such as a lock
        return dict(values)


def _arguments(
    function: Any, tool: Tool, given: Mapping[str, Any], values: Mapping[str, Any], invocation: Invocation
) -> tuple[list[Any], dict[str, Any]]:
    """A mock gets the parameters that it names. `**kwargs` gets the rest of what the caller gave."""
    args, kwargs = [], {}
    left = dict(given)
    for each in inspect.signature(function).parameters.values():
        if each.kind is each.VAR_KEYWORD:
            kwargs.update(left)
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            continue
        left.pop(each.name, None)
        if each.name in values:
            value = values[each.name]
        elif fill := getattr(tool, "fillers", {}).get(each.name) or _filler(function, each):
            value = fill(invocation)
        elif each.default is not each.empty:
            value = each.default
        else:
            known = ", ".join(values) or "no arguments"
            raise AssertionError(f"the mock of `{tool.name}` takes `{each.name}`, but the call has: {known}")
        if each.kind is each.POSITIONAL_ONLY:
            args.append(value)
        else:
            kwargs[each.name] = value
    return args, kwargs


def _filler(function: Any, parameter: inspect.Parameter) -> Any:
    if parameter.annotation is parameter.empty:
        return filler_for(ToolContext) if parameter.name == "ctx" else None  # a lambda has no annotations
    return filler_for(parameter_type(function, parameter))
