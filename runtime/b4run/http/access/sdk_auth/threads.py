"""Puts each request about a thread, from any wire, to the handler that LangGraph's server would ask."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, cast

from starlette.requests import Request

from ....api.gates import Action
from ....api.store import SAVED_ASSISTANT
from ....errors import RequestError
from ....runs import Caller, refusals
from ....runs.owners import may_reach
from ....spec import AppSpec
from ....stores import Thread
from ...bodies import BODY
from ...responses import GateRefusal
from ..allowed import Allowed
from ..sign_in import CALLER
from ..thread_policy import Ask
from .calls import forbidden
from .filters import Filter, same
from .handlers import Handlers, as_uuid

_RUN_OPTIONS = ("command", "stream_mode", "interrupt_before", "interrupt_after", "webhook", "feedback_keys")
_VERDICTS = "b4.verdicts"  # in a request's ASGI scope


class ThreadHandlers:
    def __init__(self, handlers: Handlers, app: AppSpec, has_policy: bool) -> None:
        self._handlers, self._app, self._has_policy = handlers, app, has_policy
        self.may_share_runs = handlers.find("threads", "create_run") is not None

    async def require(
        self, ask: Ask, action: Action, thread_id: str, thread: Thread | None, miss: RequestError | None
    ) -> bool:
        """Raises if a handler keeps the caller from the thread. False if there was none to decide."""
        request, is_run = ask.request, ask.operation.startswith("run.") and action == "update"
        if is_run:
            allowed, _ = await self._run(ask, thread_id, thread)
        elif ask.operation == "thread.search":
            allowed, _ = await self._ask(request, "search", "", _search())
        elif action == "update":
            allowed = await self._update(ask, thread_id, thread)
        else:
            allowed = await self._by_id(request, action, thread_id)
        if thread and not allowed.matches(thread.metadata):
            raise miss or refusals.unknown_thread()
        # A run gives out the thread's state, and a `create_run` handler often only stamps the run.
        if is_run and thread and _is_open(allowed) and not await self._may_read(request, thread):
            raise refusals.unknown_thread()
        return allowed.is_handled

    async def create(self, ask: Ask, thread_id: str, metadata: Mapping[str, Any]) -> dict[str, Any]:
        """A new thread's metadata. A run on an unused id must pass `create` as well as `create_run`."""
        for_run = Allowed()
        if ask.operation.startswith("run."):
            for_run, run = await self._run(ask, thread_id, None)
            metadata = {**metadata, **run.get("metadata", {})} if for_run.is_handled else metadata
        value: dict[str, Any] = {
            "thread_id": thread_id,
            "metadata": copy.deepcopy(metadata),
            "if_exists": _body(ask.request).get("if_exists") or "raise",
        }
        try:
            allowed = await self._handlers.ask(_caller(ask.request), "threads", "create", value)
        except GateRefusal:
            if not (for_run.is_handled and _names_no_thread(ask)):
                raise
            allowed, value = Allowed(), {"metadata": dict(metadata)}  # it asked for a run, not for a thread
        stamped: dict[str, Any] = value.get("metadata", {})
        if not (allowed.matches(stamped) and for_run.matches(stamped)):
            raise forbidden("The thread's metadata would put it outside what you may reach.")
        return stamped

    async def search(
        self, request: Request, metadata: Mapping[str, Any], where: Callable[[Thread], bool]
    ) -> tuple[Mapping[str, Any], Callable[[Thread], bool]]:
        """The metadata to look up and the test of each thread, once the handler has changed the search."""
        body = _body(request)
        asked = {name: body[name] for name in _search() if body.get(name) is not None}
        if isinstance(ids := body.get("ids"), list):
            asked["ids"] = [as_uuid(each) for each in ids]
        value = copy.deepcopy(_search() | asked | {"metadata": metadata})
        allowed, value = await self._ask(request, "search", "", value)
        if not allowed.is_handled:
            return metadata, where
        # A handler that stamps `{"members": [user]}` on everything means the threads that list the user.
        wanted = value.get("metadata", {})
        lists = {name: each for name, each in _written(metadata, wanted).items() if isinstance(each, list)}
        test = Filter(
            {
                name: {"$contains" if name in lists else "$eq": each}
                for name, each in wanted.items()
                if not name.startswith("$")
            }
        )
        exact = {name: each for name, each in wanted.items() if name not in lists}
        return exact, lambda thread: test.matches(thread.metadata) and where(thread)

    async def narrowing(self, request: Request) -> dict[str, Any] | None:
        """What the index can serve of the search handler's filter. None if no handler allows a search."""
        try:
            allowed, _ = await self._ask(request, "search", "", _search())
        except GateRefusal:
            return None
        return allowed.equal if isinstance(allowed, Filter) else None

    def amended(self, request: Request, thread_id: str, caller: Caller) -> Caller:
        """With what the `create_run` handler wrote for the run. Its context counts as the middleware's."""
        allowed, value = _verdicts(request).get(("create_run", thread_id), (Allowed(), {}))
        if not allowed.is_handled:
            return caller
        given = _context(_body(request))
        written = _written(given, _part(value, "kwargs", "config", "configurable"))
        written |= _written(given, _part(value, "kwargs", "context"))
        return replace(
            caller, middleware={**caller.middleware, **written}, metadata=value.get("metadata", {})
        )

    async def _update(self, ask: Ask, thread_id: str, thread: Thread | None) -> Allowed:
        value: dict[str, Any] = {"thread_id": thread_id, "metadata": copy.deepcopy(ask.metadata or {})}
        if ask.operation == "thread.cancel":
            asked = ask.request.query_params.get("action"), _body(ask.request).get("multitask_strategy")
            value["action"] = "rollback" if "rollback" in asked else "interrupt"
        allowed = await self._handlers.ask(_caller(ask.request), "threads", "update", value)
        if thread is None or not allowed.matches(thread.metadata):
            return allowed
        if ask.metadata is not None and allowed.is_handled:
            ask.metadata.clear()
            ask.metadata.update(value.get("metadata", {}))
        if ask.metadata:
            changed = replace(thread, metadata={**thread.metadata, **ask.metadata})
            await self._require_same_reach(ask.request, allowed, thread, changed)
        return allowed

    async def _require_same_reach(
        self, request: Request, allowed: Allowed, thread: Thread, changed: Thread
    ) -> None:
        """New metadata must neither win the caller a thread, nor plant theirs among someone else's."""
        if not allowed.is_handled and not (self._has_policy or may_reach(thread, _caller(request).principal)):
            return  # the rule on owners refuses it
        could_read, can_read = [await self._may_read(request, each) for each in (thread, changed)]
        if could_read != can_read or not allowed.matches(changed.metadata):
            raise forbidden("This metadata would change whether you may reach the thread.")

    async def _may_read(self, request: Request, thread: Thread) -> bool:
        try:
            allowed = await self._by_id(request, "read", thread.thread_id)
        except GateRefusal:
            return False
        return allowed.permits(
            thread.metadata, self._has_policy or may_reach(thread, _caller(request).principal)
        )

    async def _by_id(self, request: Request, action: str, thread_id: str) -> Allowed:
        run = {"run_id": request.path_params["run"]} if "run" in request.path_params else {}
        return (await self._ask(request, action, thread_id, {"thread_id": thread_id, **run}))[0]

    async def _run(self, ask: Ask, thread_id: str, thread: Thread | None) -> tuple[Allowed, dict[str, Any]]:
        body = _body(ask.request)
        route, saved = ask.route, body.get("assistant_id")
        if ask.resuming and thread:  # the paused run goes on, whatever the request names
            route, saved = thread.route, thread.metadata.get(SAVED_ASSISTANT)
        strategy = body.get("multitask_strategy") or "reject"
        value = {
            "thread_id": None if _names_no_thread(ask) else thread_id,
            "assistant_id": saved or (route and self._app.assistant_id(route)),
            "run_id": None,  # a run gets its id once it is allowed
            "status": "pending",
            "metadata": copy.deepcopy(_part(body, "metadata")),
            "prevent_insert_if_inflight": strategy == "reject",
            "multitask_strategy": strategy,
            "if_not_exists": body.get("if_not_exists") or "reject",
            "after_seconds": body.get("after_seconds") or 0,
            "kwargs": {
                **{name: body.get(name) for name in _RUN_OPTIONS},
                "input": ask.input,
                "config": copy.deepcopy({**_part(body, "config"), "configurable": _context(body)}),
                "context": copy.deepcopy(_context(body)),
            },
        }
        allowed, value = await self._ask(ask.request, "create_run", thread_id, value)
        for left in (_part(value, "kwargs", "config", "configurable"), _part(value, "kwargs", "context")):
            if removed := _context(body).keys() - left.keys() - {"thread_id"}:  # the run would still get it
                raise forbidden(f"You may not set `{min(removed)[:100]}`.")
        return allowed, value

    async def _ask(
        self, request: Request, action: str, thread_id: str, value: dict[str, Any]
    ) -> tuple[Allowed, dict[str, Any]]:
        """The verdict, and the value as the handler left it. One request asks each question once."""
        verdicts = _verdicts(request)
        if (action, thread_id) not in verdicts:
            allowed = await self._handlers.ask(_caller(request), "threads", action, value)
            verdicts[action, thread_id] = allowed, value
        return verdicts[action, thread_id]


def _caller(request: Request) -> Caller:
    caller: Caller = request.scope.get(CALLER) or Caller()
    return caller


def _verdicts(request: Request) -> dict[tuple[str, str], tuple[Allowed, dict[str, Any]]]:
    """They lapse when a long stream signs its caller in again."""
    caller, verdicts = request.scope.get(_VERDICTS, (None, {}))
    if caller is not request.scope.get(CALLER):
        verdicts = {}
    request.scope[_VERDICTS] = request.scope.get(CALLER), verdicts
    return cast("dict[tuple[str, str], tuple[Allowed, dict[str, Any]]]", verdicts)


def _body(request: Request) -> dict[str, Any]:
    """The request's fields, under the names that LangGraph's wire has for them."""
    body, path = _part(request.scope, BODY), request.scope["path"]
    if not (path.startswith("/langgraph/") or request.scope.get("root_path", "").endswith("/langgraph")):
        # Other wires ignore these two, so a handler must not be misled by them.
        return {name: each for name, each in body.items() if name not in ("assistant_id", "config")}
    return body


def _context(body: Mapping[str, Any]) -> dict[str, Any]:
    """A graph gets both under either name, so a handler that checks one must see both."""
    return _part(body, "config", "configurable") | _part(body, "context")


def _names_no_thread(ask: Ask) -> bool:
    return not (ask.resuming or ask.request.path_params)


def _is_open(allowed: Allowed) -> bool:
    return isinstance(allowed, Filter) and allowed.is_empty


def _search() -> dict[str, Any]:
    return {"metadata": {}, "values": {}, "status": None, "limit": 0, "offset": 0}


def _part(value: Any, *path: str) -> dict[str, Any]:
    for name in path:
        value = value.get(name) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}


def _written(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    return {name: each for name, each in after.items() if name not in before or not same(before[name], each)}
