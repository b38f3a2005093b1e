"""Runs a scenario, and says how its result differs from what it expects."""

import asyncio
import inspect
import json
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from b4c import ir
from b4c.replay_names import prompt_name
from b4run.api.auth import Principal
from b4run.support.jsonable import NotJson, jsonable

from .app import LoadedApp
from .mocks import MockError, forget_calls, mocked
from .models import FixtureError, Models, as_fixtures
from .results import RunResult, Usage
from .scenarios import ANYTHING, Scenario, ScenarioFailure, ScenarioResult
from .subset import explain
from .verdicts import returns_verdict

_SHOWN = 4000  # characters of an output
_MOST_ANSWERS = 1000
_APPROVER = "scenario-approver"


def run_scenario(app: LoadedApp, route: ir.Route, scenario: Scenario, folder: Path) -> None:
    """Raises `AssertionError` unless it holds."""
    __tracebackhide__ = True
    if scenario.server is None:
        result = app.call(_run_here(app, route.key, scenario, folder))
    else:
        from .remote import run_remotely

        result = run_remotely(
            scenario.server, route.key, app.as_input(route.key, scenario.input), scenario.context
        )
    result = replace(result, meta=_meta(route, scenario))
    if lines := explain(scenario.meta or {}, result.meta):
        raise ScenarioFailure(f"The meta differs.\n{lines}")
    if difference := _difference(scenario, result):
        raise ScenarioFailure(difference)
    if scenario.check:
        verdict = scenario.check(result)
        if inspect.isawaitable(verdict):
            verdict = app.call(asyncio.wait_for(verdict, None))
        if inspect.isgenerator(verdict) or inspect.isasyncgen(verdict):
            raise ScenarioFailure("`check` returned a generator, so nothing was checked. Use all(...).")
        if _refuses(verdict) or (verdict is None and returns_verdict(scenario.check)):
            raise ScenarioFailure(f"`check` returned {verdict!r}.{_details(result)}")


def _meta(route: ir.Route, scenario: Scenario) -> dict[str, str]:
    return {
        "mode": route.entry.kind,
        "route_id": route.id,
        "route_path": route.file,
        "execution_source": "in-process" if scenario.server is None else "server",
    }


def _refuses(verdict: object) -> bool:
    """`(False, "why")` is true to Python, but its author meant a failure."""
    if isinstance(verdict, list | tuple) and any(each is False for each in verdict):
        return True
    return verdict is not None and not verdict


async def _run_here(app: LoadedApp, route: str, scenario: Scenario, folder: Path) -> ScenarioResult:
    forget_calls(scenario.mock_tools or {})
    try:
        models = Models(as_fixtures(scenario.fixtures, folder))
        async with mocked(app, route, scenario.mock_tools, scenario.tool_results) as journal:
            result = await app.run(
                route,
                scenario.input,
                models=models,
                principal=scenario.principal,
                middleware=scenario.middleware,
                context=scenario.context,
            )
            result = await _answer_prompts(app, scenario, models, result)
    except (MockError, FixtureError) as error:
        raise ScenarioFailure(str(error)) from None
    # Even if the app caught it, or any error would do: the script does not fit the run.
    ended_by_miss = any(miss.partition("\n")[0] in (result.error or "") for miss in models.misses)
    if models.misses and not (ended_by_miss and isinstance(scenario.error, str | re.Pattern)):
        raise ScenarioFailure(models.misses[0])
    return ScenarioResult(**vars(result), mock_calls=journal.calls)


async def _answer_prompts(app: LoadedApp, scenario: Scenario, models: Models, result: RunResult) -> RunResult:
    """Goes on for as long as a waiting prompt has an answer. The result covers all of the runs."""
    answers = scenario.answers or {}
    left = {name: list(each) for name, each in answers.items() if isinstance(each, list)}
    for _ in range(_MOST_ANSWERS):
        named = ((prompt_name(each.kind, each.detail), each) for each in result.interrupts)
        found = next((each for each in named if left.get(each[0], each[0] in answers)), None)
        if found is None or result.error:
            break
        name, prompt = found
        roles = prompt.detail.get("by")
        later = await app.run(
            result.route,
            models=models,
            thread_id=result.thread_id,
            answer=(prompt.id, left[name].pop(0) if name in left else answers[name]),
            principal=Principal(_APPROVER, roles) if roles else scenario.principal,
            middleware=scenario.middleware,
            context=None if roles else scenario.context,
        )
        result = _joined(result, later)
    else:
        raise ScenarioFailure(f"The run still asks after {_MOST_ANSWERS} answers.")
    if not (result.error or models.misses) and (unused := [name for name, each in left.items() if each]):
        raise ScenarioFailure(f"The run did not ask for each answer to `{unused[0]}`.{_details(result)}")
    return result


def _joined(earlier: RunResult, later: RunResult) -> RunResult:
    names = ("tool_calls", "tool_results", "tokens", "plan_updates", "subagents", "model_requests", "events")
    lists: dict[str, Any] = {name: getattr(earlier, name) + getattr(later, name) for name in names}
    # A resumed run announces the calls that it had left open again.
    answered = {each.id for each in earlier.tool_results}
    open_calls = {each.id for each in earlier.tool_calls} - answered
    lists["tool_calls"] = earlier.tool_calls + [
        each for each in later.tool_calls if each.id not in open_calls
    ]
    usage = Usage(
        earlier.usage.input_tokens + later.usage.input_tokens,
        earlier.usage.output_tokens + later.usage.output_tokens,
    )
    return replace(later, usage=usage, system_prompt=earlier.system_prompt, **lists)


def _difference(scenario: Scenario, result: RunResult) -> str | None:
    wanted, error = scenario.error, result.error
    if error is None and wanted:
        return f"The run should have failed, but it did not.{_details(result)}"
    if error is None and result.interrupts and not _may_pause(scenario):
        hint = "To expect that, give a `check` of `interrupts`, or `__interrupt__` in `output`."
        return f"The run paused before its end. {hint}{_details(result)}"
    if error is None:
        lines = None if scenario.output is ANYTHING else explain(_as_json(scenario.output), result.output)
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
