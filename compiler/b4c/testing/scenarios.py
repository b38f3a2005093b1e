"""One run of a route, and what must be true of it."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any

from .principals import Who, as_principal
from .results import RunResult, ToolCallResult
from .subset import is_subset

if TYPE_CHECKING:
    from b4run.client import Client

    from .models import Fixtures

ANYTHING: Any = object()  # not None, which is an output like any other


class ScenarioFailure(AssertionError):
    """Its message is complete, and needs no traceback."""


@dataclass(frozen=True, kw_only=True, repr=False)
class ScenarioResult(RunResult):
    mock_calls: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)  # arguments, by tool
    meta: Mapping[str, str] = field(default_factory=dict)  # which route ran, and where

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
    output: Any = ANYTHING  # a deep subset of the run's output
    error: str | re.Pattern[str] | bool | None = None  # a part of the message, or True for any
    mock_tools: Mapping[str, Callable[..., Any]] | None = None
    tool_results: Sequence[ToolCallResult] | None = None  # given in place of every tool that has no mock
    answers: Mapping[str, Any] | None = None  # to its prompts, by tool or subagent
    fixtures: "Fixtures" = None  # a path starts at the route's folder
    server: "str | Client | None" = None
    check: Callable[[ScenarioResult], object] | None = None
    principal: Who = None  # who asks for the run
    middleware: Mapping[str, Any] | None = None  # what the app's middleware would have attached
    context: Mapping[str, Any] | None = None  # the run body's
    meta: Mapping[str, str] | None = None  # a subset of the result's

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise ValueError(f"a scenario's name must be some text, not {self.name!r}")
        if fault := self._fault():
            raise ValueError(f"the scenario {self.name!r}: {fault}")

    def _fault(self) -> str | None:
        if self.error == "" or not isinstance(self.error, str | re.Pattern | bool | None):
            return "`error` must be a part of the message, a compiled pattern or True"
        if self.error and self.output is not ANYTHING:
            return "a failed run has no output, so give `output` or `error`, not both"
        if self.check is not None and not callable(self.check):
            return "`check` must be a function of the result"
        if not isinstance(self.mock_tools, Mapping | None):
            return "`mock_tools` must be a dict of functions, by the tools' names"
        results = () if self.tool_results is None else self.tool_results
        if not (isinstance(results, list | tuple) and all(isinstance(r, ToolCallResult) for r in results)):
            return "`tool_results` must be a list of ToolCallResult"
        if not isinstance(self.answers, Mapping | None):
            return '`answers` must be a dict by the tools\' names, such as {"refund": "once"}'
        try:
            as_principal(self.principal)
        except (TypeError, ValueError) as error:
            return str(error)
        if self.server == "":
            return "`server` is empty"
        names = ("mock_tools", "answers", "fixtures", "principal", "middleware")
        local = [name for name in names if getattr(self, name)]
        local += ["tool_results"] * (self.tool_results is not None)
        if self.server is not None and local:
            return f"`{local[0]}` cannot reach a server, which runs in another process"
        return None
