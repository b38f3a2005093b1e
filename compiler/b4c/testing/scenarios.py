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
    """The `RunResult` that a scenario's `check` gets. One from a server has no tokens, usage or subagents.

    Attributes:
        mock_calls: The arguments of each call of a mock, by the tool's name.
        meta: The local route's `mode` (its kind), `route_id` and `route_path`, and `execution_source`, which
            is `in-process` or `server`.
    """

    mock_calls: Mapping[str, list[dict[str, Any]]] = field(default_factory=dict)
    meta: Mapping[str, str] = field(default_factory=dict)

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
    """One run of a route and what must be true of it: an entry of `scenarios` in `run_test.py`.

    A run that pauses fails, unless the scenario has `answers` for it, a `check`, or `__interrupt__` in its
    `output`.

    Attributes:
        name: Unique in its file.
        input: The run's input, with the route's parameters. For an agent, a string is one user message.
        output: A deep subset of the output, as in `is_subset`. `mock.ANY` and `pytest.approx` work.
        error: The failure to expect: a part of its message, a compiled pattern, or True for any. Without it,
            the run must succeed.
        mock_tools: Functions or `unittest.mock` objects in place of tools, by name. A mock gets the
            parameters that it names, with the tool's defaults, while `**kwargs` gets only what the caller
            gave. Name a parameter `ctx` for the `ToolContext`. Its exception is the tool's, but a failed
            `assert` always fails the scenario. A toolset's tools can be mocked, though the toolset still
            opens. Built-in tools cannot.
        tool_results: Results in place of every tool that has no mock. A call takes the first unused one with
            its name, and with its id if the result has one.
        answers: Answers to prompts, by the name of the tool or subagent, or under `command`, `path`, `memory`
            or, for any other pause, `interrupt`. A list is used in order and must be used up; any other value
            answers every such prompt. A stand-in with the required roles answers.
        fixtures: The model's answers: a script, a list of fixtures, or a path from the route's folder.
        server: A URL or a `Client` to run on, in a new thread and through that server's gates, with
            `B4_API_KEY` if it is set. A refusal is an error such as `HTTP 401`, but a server that cannot be
            reached always fails the scenario. It cannot go with `mock_tools`, `tool_results`, `answers`,
            `fixtures`, `principal` or `middleware`.
        check: A sync or async function of the result, called last. It fails by raising, or by returning a
            false value, or a list or tuple that holds False. None fails where the function's source shows
            that it is an answer, as from `re.search` or `dict.get`, and passes from one that only asserts.
        principal: Who asks for the run: an id, a `Principal`, or a mapping of its fields.
        middleware: What the app's middleware would have attached.
        context: The run body's `context`.
        meta: A subset of the result's `meta`.
    """

    name: str
    _: KW_ONLY
    input: Any = field(default_factory=dict)
    output: Any = ANYTHING
    error: str | re.Pattern[str] | bool | None = None
    mock_tools: Mapping[str, Callable[..., Any]] | None = None
    tool_results: Sequence[ToolCallResult] | None = None
    answers: Mapping[str, Any] | None = None
    fixtures: "Fixtures" = None
    server: "str | Client | None" = None
    check: Callable[[ScenarioResult], object] | None = None
    principal: Who = None
    middleware: Mapping[str, Any] | None = None
    context: Mapping[str, Any] | None = None
    meta: Mapping[str, str] | None = None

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
