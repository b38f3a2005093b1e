"""A conversation with one route, turn by turn."""

import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from b4run.errors import RequestError
from b4run.runs.files import ThreadFiles
from b4run.stores import Thread

from .app import LoadedApp
from .models import Fixture, Fixtures, Mode, Models, as_fixtures
from .models.session import raise_misses
from .principals import Who, as_principal
from .results import RunResult

Tools = Mapping[str, Callable[..., Any]]


class AgentHarness:
    """A conversation with one route. Runs share a thread, and fixtures add up, until `reset`.

    Every method is synchronous, and also works in an async test.

    Args:
        app: The app under test. The `agent_harness` fixture supplies it.
        route: The id or key of a route of any kind.
        fixtures: The model's answers: a script, a list of fixtures, or a file's path from the app's root.
        live: Call the real model.
        record: Call the real model, and keep its answers for `recorded_fixtures`.
        principal: Who asks for each run: an id, a `Principal`, or a mapping of its fields.
    """

    def __init__(
        self,
        app: LoadedApp,
        route: str,
        fixtures: Fixtures = None,
        live: bool = False,
        record: bool = False,
        *,
        principal: Who = None,
    ) -> None:
        if live and record:
            raise ValueError("Give `live` or `record`, not both. Recording calls the real model too.")
        self.app, self.route = app, app.route_key(route)
        self.principal = as_principal(principal)  # of each turn that names none
        self._mode: Mode = "record" if record else "live" if live else "replay"
        self._first_fixtures = as_fixtures(fixtures, Path(app.root))
        self.reset()

    def reset(self) -> None:
        """A new thread, with only the harness's first fixtures. The workspace and memories stay."""
        self.thread_id = str(uuid.uuid4())
        self.models = Models(self._first_fixtures, mode=self._mode)
        self._pending: list[str] = []
        self._given: dict[str, Any] = {}

    def run(
        self,
        input: Any = None,
        fixtures: Fixtures = None,
        *,
        params: Mapping[str, Any] | None = None,
        principal: Who = None,
        middleware: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        mock_tools: Tools | None = None,
    ) -> RunResult:
        """Runs one turn. A failure, invalid input included, is in the result's `error`.

        Args:
            input: The route's input. For an agent or a graph, text is one user message.
            fixtures: More answers for the model.
            params: The route's parameters, which are added to the input.
            principal: Who asks for this run, in place of the harness's principal.
            middleware: What the middleware would have attached, since the gates do not run. In an app with no
                `auth`, its `user` names the principal.
            context: The run body's `context`.
            mock_tools: Functions in place of tools, by name, as in `Scenario`.
        """
        __tracebackhide__ = True
        if params:
            input = {**(self.app.as_input(self.route, input) or {}), **params}
        who = self.principal if principal is None else principal
        given = {"principal": who, "middleware": middleware, "context": context, "mock_tools": mock_tools}
        result = self._turn(fixtures, input=input, **given)
        if not isinstance(result.exception, RequestError):  # a refusal leaves a paused run as it was
            self._given = given
        return result

    def resume(
        self,
        answer: Any,
        fixtures: Fixtures = None,
        *,
        principal: Who = None,
        middleware: Mapping[str, Any] | None = None,
    ) -> RunResult:
        """Goes on with the paused run, under its `principal`, `middleware`, `context` and `mock_tools`.

        `answer` is for every pending interrupt, or else a mapping from their ids to the answers.
        `principal` or `middleware` says who answers, if that is not the requester.
        """
        __tracebackhide__ = True
        given = self._answerer(principal, middleware)
        by_id = isinstance(answer, Mapping) and any(id in answer for id in self._pending)
        return self._turn(fixtures, resume=answer if by_id else dict.fromkeys(self._pending, answer), **given)

    def answer(
        self,
        interrupt_id: str,
        answer: Any,
        fixtures: Fixtures = None,
        *,
        principal: Who = None,
        middleware: Mapping[str, Any] | None = None,
    ) -> RunResult:
        """As `resume`, for one interrupt. Until the last is answered, the result lists those that wait."""
        __tracebackhide__ = True
        return self._turn(fixtures, answer=(interrupt_id, answer), **self._answerer(principal, middleware))

    def approvals(self) -> list[Mapping[str, Any]]:
        """Who answered the thread's prompts, what and when, oldest first."""
        thread = self.app.call(self.app.runner.find(self.thread_id))
        return list(thread.approvals) if thread else []

    def upload_file(self, name: str, data: bytes | str, content_type: str | None = None) -> None:
        """Stores a file with the thread, for a `b4_file` part or for `ctx.files`."""
        self.app.call(self.app.call(self._files()).write(name, data, content_type))

    def download_file(self, name: str) -> bytes:
        """Returns the content of one of the thread's files."""
        return self.app.call(self.app.call(self._files()).read(name))

    def recorded_fixtures(self) -> list[Fixture]:
        """What the real model answered in every turn since the last `reset`."""
        if self._mode != "record":
            raise ValueError("Nothing was recorded. Make the harness with `record=True`.")
        return list(self.models.recorded)

    async def _files(self) -> ThreadFiles:
        store = await self.app.runner.store()
        if (thread := await store.get(self.thread_id)) is None:  # its first run gives it an owner
            await store.save(thread := Thread(self.thread_id), replacing=None)
        return ThreadFiles(store, thread)

    def _answerer(self, principal: Who, middleware: Mapping[str, Any] | None) -> dict[str, Any]:
        __tracebackhide__ = True
        if not self._pending:
            raise AssertionError(f"Nothing can be resumed: the last run of {self.route} did not pause.")
        who = as_principal(principal)
        if middleware is None and who in (None, as_principal(self._given.get("principal"))):
            return self._given
        return {**self._given, "principal": who, "middleware": middleware}

    def _turn(self, fixtures: Fixtures, **given: Any) -> RunResult:
        __tracebackhide__ = True
        self.models.add(as_fixtures(fixtures, Path(self.app.root)))
        earlier = len(self.models.misses)
        result = self.app.call(
            self.app.run(self.route, models=self.models, thread_id=self.thread_id, **given)
        )
        thread = self.app.call(self.app.runner.find(self.thread_id))
        self._pending = [each["interruptId"] for each in thread.waiting] if thread else []
        raise_misses(self.models, earlier)
        return result
