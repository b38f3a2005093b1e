"""The app under test: its private bundle, imported once, and the event loop that it runs on."""

import asyncio
import atexit
import contextlib
import dataclasses
import functools
import importlib
import importlib.util
import json
import os
import sys
import tempfile
import threading
import uuid
from collections.abc import Callable, Coroutine, Mapping
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from b4c.errors import EnvironmentFault
from b4c.names import WORKSPACE, module_name
from b4run.contract.hints import suggest
from b4run.errors import B4Error, RequestError, describe
from b4run.routes.interrupts import as_event
from b4run.routes.scope import user_key
from b4run.runs import Caller
from b4run.runs.owners import principal_in, require_owner
from b4run.runs.run import Run, real_error
from b4run.spec import NO_GATE
from b4run.stores import Thread
from b4run.support.jsonable import jsonable
from b4run.workspace.layout import CallingRun, Layout

from . import loop
from .bundle import Bundle, mount_app
from .collect import collect
from .isolation import IsolatedRunner
from .loading import as_app_error, import_spec
from .mocks import mocked
from .principals import Who, as_principal
from .results import Event, RunResult

if TYPE_CHECKING:
    from b4run.http.app import ServerApp

    from .models import Models

_T = TypeVar("_T")
_CLOSE_SECONDS = 15


def load_app(
    root: str | os.PathLike[str] = ".", *, live: bool = False, env_file: str | None = None
) -> "LoadedApp":
    """The app at or above `root`. The first call builds and imports it, and later ones give the same.

    Raises `AppError` if it does not compile or load.
    """
    return _loaded(mount_app(root, live=live, env_file=env_file))


@functools.cache
def _loaded(bundle: Bundle) -> "LoadedApp":
    return LoadedApp(bundle)


class LoadedApp:
    """The app under test, as `load_app` and the `b4_app` fixture return it.

    Attributes:
        workspace: The test's own copy of `workspace/`.
    """

    def __init__(self, built: Bundle, within: IsolatedRunner | None = None) -> None:
        self.built = built
        self.root, self.ir, self.bundle = built.root, built.ir, built.folder
        self._home = Path(tempfile.mkdtemp(dir=built.scratch)) if within else built.home
        if within:
            built.clean_home(self._home)
        self.workspace: Path = self._home / WORKSPACE
        with as_app_error("the app"):
            self.spec = import_spec()
            self.runner = IsolatedRunner(self.spec, self._home, within)
        self._siblings: list[LoadedApp] = []
        self._asgi: ServerApp | None = None
        self._is_closed = False
        atexit.register(self.close)

    def sibling(self) -> "LoadedApp":
        """The same modules and lifespan, with threads, memories, grants and a workspace of its own."""
        self._siblings.append(sibling := LoadedApp(self.built, self.runner))
        return sibling

    def workspace_of(self, principal: Who) -> Path:
        """The folder that this principal's runs write to. Files that they only read are in `workspace`."""
        who = as_principal(principal)
        owner = user_key(who.id) if who and self.spec.has_owners else None
        is_shared = (self.spec.config.workspace or {}).get("shared", False)
        layout = Layout(str(self.workspace), CallingRun("", threading.Event(), owner), is_shared=is_shared)
        return Path(layout.own or layout.root)

    def module(self, path: str | os.PathLike[str]) -> ModuleType:
        """The module of a file, given from the app's root, as the app itself imports it."""
        wanted = Path(os.path.relpath(Path(self.root, path), self.root)).as_posix()
        bundled = next((file.bundled for file in self.ir.files if file.path == wanted), "")
        if not bundled.endswith(".py"):
            raise EnvironmentFault(f"the app has no Python file {wanted}")
        name = module_name(bundled)
        with as_app_error(wanted):
            if "." not in bundled.removesuffix(".py"):
                return importlib.import_module(name)
            # No import can spell a name with a dot.
            name = module_name(bundled.removesuffix(".py").replace(".", "_"))
            file = f"{self.bundle}/{bundled}"
            spec = importlib.util.spec_from_file_location(
                name, file, loader=self.built.importer.loader(name, file)
            )
            assert spec and spec.loader
            module = sys.modules[name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return module

    def route_key(self, route: str) -> str:
        for each in self.ir.routes:
            if "/" + route.strip("/") in (each.id, each.key):
                return each.key
        hint = suggest(route, (each.id for each in self.ir.routes), "`b4c routes` lists them.")
        raise EnvironmentFault(f"the app has no route {route!r}. {hint}")

    def call(self, coroutine: Coroutine[Any, Any, _T]) -> _T:
        """Runs it on the app's loop, with the caller's context variables, and waits."""
        return loop.call(coroutine)

    def as_input(self, route: str, input: Any) -> Any:
        """For an agent or a graph, text is one message of the user."""
        if isinstance(input, str) and self.route_key(route).endswith(("#agent", "#graph")):
            return {"messages": [{"role": "user", "content": input}]}
        return input

    def asgi(self) -> "ServerApp":
        """The HTTP interface, over the same threads and memories as `run`."""
        if self._asgi is None:
            from b4run.http import create_app

            with as_app_error("the server"):
                self._asgi = create_app(self.spec, runner=self.runner)
        return self._asgi

    async def run(
        self,
        route: str,
        input: Any = None,
        *,
        models: "Models",
        thread_id: str | None = None,
        resume: Mapping[str, Any] | None = None,
        answer: tuple[str, Any] | None = None,
        principal: Who = None,
        middleware: Mapping[str, Any] | None = None,
        context: Mapping[str, Any] | None = None,
        mock_tools: Mapping[str, Callable[..., Any]] | None = None,
    ) -> RunResult:
        """One run, past the gates. A failure is in `.error`.

        `resume` has all the answers by interrupt id, and `answer` is one id with its answer.
        """
        key, thread_id = self.route_key(route), thread_id or str(uuid.uuid4())
        input, earlier = jsonable(self.as_input(key, input)), len(models.requests)
        answers = jsonable(dict([answer]) if answer else resume)
        named, attached, given = as_principal(principal), middleware or {}, context or {}
        implied = principal_in(attached) if self.spec.config.auth is None else None
        caller = Caller(named or implied, attached)
        try:
            with models.active():
                async with mocked(self, key, mock_tools):
                    found = await self.runner.find(thread_id)
                    thread = found or Thread(thread_id)
                    if named and self.spec.thread_access is NO_GATE:  # a policy would replace the rule
                        require_owner(self.spec, thread, caller, answers or ())
                    if answer:
                        run = await self.runner.answer(thread, answer[0], answers[answer[0]], caller, given)
                    elif answers is None:
                        run = await self.runner.start(thread, key, input, caller, not found, given)
                    else:
                        run = await self.runner.resume(thread, list(answers.items()), caller, given)
                    result = await (self._watched(run) if run else self._still_paused(key, thread_id))
        except (RequestError, B4Error) as error:
            return RunResult(route=key, thread_id=thread_id, error=str(error), exception=error)
        requests = list(models.requests[earlier:])
        # A resumed run may begin inside a subagent, and it ends in the route's own agent.
        own = [each for each in requests if not each.is_summary]
        prompt = own[0 if answers is None else -1].system_prompt if own else ""
        return dataclasses.replace(result, model_requests=requests, system_prompt=prompt or "")

    async def reset(self) -> None:
        """No threads, memories or grants, and the workspace as the app has it. The lifespan stays open."""
        await self.runner.drain(0)
        await self.runner.close_stores()
        self.runner.draining = self._is_closed = False
        self.built.clean_home(self._home)

    def close(self) -> None:
        """Leaves the app's lifespan. Exit does that too, but Python may refuse new threads by then."""
        if not self._is_closed:
            self._is_closed = True
            for sibling in self._siblings:
                sibling.close()
            closing = self._asgi.state.stop() if self._asgi else self.runner.close()
            with contextlib.suppress(TimeoutError, RuntimeError):
                loop.call(closing, _CLOSE_SECONDS)

    async def _watched(self, run: Run) -> RunResult:
        viewer = run.watch()
        events: list[Event] = []
        try:
            while (taken := await viewer.take(None)) is not None:
                events += (Event(each.name, json.loads(each.json)) for each in taken)
            ended = await run.result()
        except asyncio.CancelledError:
            run.cancel()
            raise
        exception = real_error(run, ended.error)
        error = None if exception is None else describe(exception)
        return collect(
            events,
            await self._values(await self.runner.find(run.thread_id)),
            route=run.route,
            thread_id=run.thread_id,
            output=ended.output,
            error="The run was cancelled." if ended.cancelled else error,
            exception=exception,
        )

    async def _still_paused(self, route: str, thread_id: str) -> RunResult:
        thread = await self.runner.find(thread_id)
        events = [Event("interrupt", as_event(each)) for each in (thread.waiting if thread else ())]
        return collect(events, await self._values(thread), route=route, thread_id=thread_id)

    async def _values(self, thread: Thread | None) -> Any:
        with contextlib.suppress(RequestError):  # it failed before its first checkpoint
            if thread:
                return (await self.runner.state(thread)).values
        return {}
