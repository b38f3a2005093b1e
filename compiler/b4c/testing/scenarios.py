"""One run of a route, and what must be true of it."""

import asyncio
import inspect
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .results import RunResult
from .subset import explain, is_subset

if TYPE_CHECKING:
    from b4run.client import Client

    from .app import LoadedApp
    from .models import Fixtures

_ANYTHING: Any = object()  # not None, which is an output like any other
_SHOWN = 4000  # characters of an output


class ScenarioFailure(AssertionError):
    """Its message is complete, and needs no traceback."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ScenarioResult(RunResult):
    mock_calls: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)  # arguments, by tool

    def assert_called(
        self, name: str, args: Mapping[str, Any] | None = None, *, times: int | None = None
    ) -> None:
        """The mock had a call that holds `args`, and `times` calls in all. Zero means never."""
        if name not in self.mock_calls:
            raise ScenarioFailure(f"`{name}` is not in mock_tools, so its calls were not noted.")
        calls = self.mock_calls[name]
        if times == 0 and args is not None:
            raise ValueError("times=0 means that there is no call, so leave `args` out")
        if times is not None and len(calls) != times:
            raise ScenarioFailure(f"`{name}`: expected {times} call(s), got {len(calls)}: {calls!r}")
        if times != 0 and not any(is_subset(args or {}, each) for each in calls):
            wanted = f" with {dict(args)!r}" if args else ""
            raise ScenarioFailure(f"`{name}` was not called{wanted}. Its calls: {calls!r}")


@dataclass(frozen=True)
class Scenario:
    """An entry of `scenarios` in a route's `run_test.py`. Without `error`, the run must succeed."""

    name: str
    _: KW_ONLY
    input: Any = field(default_factory=dict)  # for an agent, a string is one user message
    output: Any = _ANYTHING  # a deep subset of the run's output
    error: str | re.Pattern[str] | bool | None = None  # a part of the message, or True for any
    mock_tools: Mapping[str, Callable[..., Any]] | None = None
    fixtures: "Fixtures" = None  # a path starts at the route's folder
    server: "str | Client | None" = None
    check: Callable[[ScenarioResult], object] | None = None
    middleware: Mapping[str, Any] | None = None  # what the app's middleware would have attached
    context: Mapping[str, Any] | None = None  # the run body's

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise ValueError(f"a scenario's name must be some text, not {self.name!r}")
        if fault := self._fault():
            raise ValueError(f"the scenario {self.name!r}: {fault}")

    def _fault(self) -> str | None:
        if self.error == "" or not isinstance(self.error, str | re.Pattern | bool | None):
            return "`error` must be a part of the message, a compiled pattern or True"
        if self.error and self.output is not _ANYTHING:
            return "a failed run has no output, so give `output` or `error`, not both"
        if self.check is not None and not callable(self.check):
            return "`check` must be a function of the result"
        if not isinstance(self.mock_tools, Mapping | None):
            return "`mock_tools` must be a dict of functions, by the tools' names"
        if self.server == "":
            return "`server` is empty"
        local = [name for name in ("mock_tools", "fixtures", "middleware") if getattr(self, name)]
        if self.server is not None and local:
            return f"`{local[0]}` cannot reach a server, which runs in another process"
        return None


def run_scenario(app: "LoadedApp", route: str, scenario: Scenario, folder: Path) -> None:
    """Raises `AssertionError` unless it holds."""
    __tracebackhide__ = True
    if scenario.server is None:
        result = app.call(_run_here(app, route, scenario, folder))
    else:
        from .remote import run_remotely

        result = run_remotely(scenario.server, route, scenario.input, scenario.context)
    if difference := _difference(scenario, result):
        raise ScenarioFailure(difference)
    if scenario.check:
        verdict = scenario.check(result)
        if inspect.isawaitable(verdict):
            verdict = app.call(asyncio.wait_for(verdict, None))
        if inspect.isgenerator(verdict) or inspect.isasyncgen(verdict):
            raise ScenarioFailure("`check` returned a generator, so nothing was checked. Use all(...).")
        if _refuses(verdict):
            raise ScenarioFailure(f"`check` returned {verdict!r}.{_details(result)}")


def _refuses(verdict: object) -> bool:
    """`(False, "why")` is true to Python, but its author meant a failure."""
    if isinstance(verdict, list | tuple) and any(each is False for each in verdict):
        return True
    return verdict is not None and not verdict


async def _run_here(app: "LoadedApp", route: str, scenario: Scenario, folder: Path) -> ScenarioResult:
    from .mocks import MockError, forget_calls, mocked
    from .models import FixtureError, Models, as_fixtures

    forget_calls(scenario.mock_tools or {})
    try:
        models = Models(as_fixtures(scenario.fixtures, folder))
        async with mocked(app, route, scenario.mock_tools) as journal:
            result = await app.run(
                route, scenario.input, models=models, middleware=scenario.middleware, context=scenario.context
            )
    except (MockError, FixtureError) as error:
        raise ScenarioFailure(str(error)) from None
    # Even if the app caught it, or any error would do: the script does not fit the run.
    ended_by_miss = any(miss.partition("\n")[0] in (result.error or "") for miss in models.misses)
    if models.misses and not (ended_by_miss and isinstance(scenario.error, str | re.Pattern)):
        raise ScenarioFailure(models.misses[0])
    return ScenarioResult(**vars(result), mock_calls=journal.calls)


def _difference(scenario: Scenario, result: RunResult) -> str | None:
    wanted, error = scenario.error, result.error
    if error is None and wanted:
        return f"The run should have failed, but it did not.{_details(result)}"
    if error is None and result.interrupts and not _may_pause(scenario):
        hint = "To expect that, give a `check` of `interrupts`, or `__interrupt__` in `output`."
        return f"The run paused before its end. {hint}{_details(result)}"
    if error is None:
        lines = None if scenario.output is _ANYTHING else explain(_as_json(scenario.output), result.output)
        return lines and f"The output differs.\n{lines}{_details(result)}"
    if not wanted:
        return f"The run failed: {error}"
    if wanted is True or (wanted in error if isinstance(wanted, str) else wanted.search(error)):
        return None
    return f"The run failed with another error.\nexpected: {wanted!r}\n     got: {error!r}"


def _may_pause(scenario: Scenario) -> bool:
    named = isinstance(scenario.output, Mapping) and "__interrupt__" in scenario.output
    return named or scenario.check is not None


def _as_json(expected: Any) -> Any:
    """A date or a model is compared as the client would get it. A matcher such as `mock.ANY` stays."""
    from b4run.jsonable import NotJson, jsonable

    if isinstance(expected, Mapping):
        return {key: _as_json(value) for key, value in expected.items()}
    if isinstance(expected, list | tuple):
        return [_as_json(each) for each in expected]
    try:
        return jsonable(expected)
    except NotJson:
        return expected


def _details(result: RunResult) -> str:
    text = json.dumps(result.output, indent=2, ensure_ascii=False)
    lines = ["", "", "The whole output:", text[:_SHOWN] + ("\n..." if len(text) > _SHOWN else "")]
    lines += (f"The tool `{each.name}` failed: {each.content}" for each in result.tool_errors)
    lines += (f"The run is paused: {each.detail or each.value!r}" for each in result.interrupts)
    return "\n".join(lines)
