"""The routes as graphs for LangGraph's own server, which brings the threads, the store and the wire."""

import dataclasses
import functools
import json
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, aclosing, asynccontextmanager
from typing import TYPE_CHECKING, Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphBubbleUp, GraphRecursionError
from langgraph.types import Command, Interrupt, StateSnapshot

from ..api.auth import Principal
from ..boot import starting
from ..errors import B4Error, InvalidValues, RunError, describe, unexpected
from ..models.conversation import system_message_in
from ..routes import Program, Scope, load_programs, load_services, read_params, run_config, run_context
from ..routes.answers import payloads_by_key, resume_value
from ..routes.graph.program import GraphProgram
from ..routes.graph.server_config import FOR_EXECUTION
from ..routes.interrupts import approver_roles, not_an_approver, pending
from ..routes.program import Graph
from ..routes.run_context import with_context
from ..routes.scope import at_checkpoint, scope_of, user_key, with_scope
from ..routes.spent_answers import spend_answers
from ..spec import AppSpec
from ..stores.platform import PlatformGrants
from ..support.jsonable import jsonable
from ..support.logs import log
from ..workspace.layout import CallingRun

if TYPE_CHECKING:
    from ..memory import MemoryStore

_PARAMS = "b4_params"  # in a checkpoint's metadata, which keeps only plain values
# The server makes a run's context of the client's `configurable`, which can address a checkpoint.
_NOT_CONTEXT = ("__", "thread_id", "checkpoint_", "run_id", "graph_id", "assistant_id", "langgraph_")
_programs: dict[str, Program] = {}
_USER = "langgraph_auth_user"
_REQUESTERS = ("b4", "requesters")  # in the platform's store, by thread id, while a run is paused


def graph_factory(app: AppSpec, key: str) -> Callable[[RunnableConfig], AbstractAsyncContextManager[Graph]]:
    """The server calls it for each run, and gives the graph its checkpointer."""
    if not _programs:  # the server runs the entry module again for every graph
        with starting():
            _programs.update(load_programs(load_services(app, "langgraph")))
            for each in _programs.values():
                each.warm_up()
    program = _programs[key]

    @asynccontextmanager
    async def make(config: RunnableConfig) -> AsyncIterator[Graph]:
        await program.services.open()
        async with AsyncExitStack() as stack:
            if isinstance(program, GraphProgram) and program.is_per_run:
                thread_id = config.get("configurable", {}).get("thread_id", "")
                scope = Scope(context=_user_of(config), principal=_principal_of(_user_of(config)))
                ours = _run_config(program, thread_id, {}, scope)
                if program.takes_runtime:  # which has the run's context, so `astream` makes the real graph
                    ours["configurable"][FOR_EXECUTION] = False
                made = await stack.enter_async_context(program.made_for(merge_configs(config, ours)))
            else:
                made = await program.graph(None, config)
            graph = program.for_other_hosts(made)
            graph.__class__ = _admitting(type(graph), program)
            yield graph

    return make


@functools.cache
def _admitting(base: Any, program: Program) -> type[Graph]:
    """Input gets the same checks as on b4c's own server. A subclass, because the server copies the graph."""

    class Admitting(base):  # type: ignore[misc]
        checkpointer: Any

        async def astream(self, input: Any, config: Any = None, **options: Any) -> AsyncIterator[Any]:
            config = config or RunnableConfig()
            if program.recorder and not self.checkpointer:  # a run with no thread; this graph is its own copy
                self.checkpointer = InMemorySaver()
            given, caller = dict(options.pop("context", None) or {}), _user_of(config)
            asked = {name: value for name, value in given.items() if not name.startswith(_NOT_CONTEXT)}
            has_users = _principal_of(caller) and self.store and self.checkpointer
            requester = _Requester(self, config) if has_users else None
            kept = await requester.read() if requester else None
            approver = None
            if kept and kept["user"]["identity"] != caller["identity"] and isinstance(input, Command | None):
                if input is not None and (input.update or input.goto):  # or their words would run as another
                    raise ValueError("Invalid input: another user's run takes only `command.resume`.")
                config, asked, approver = (
                    _as_user(config, kept["user"]),
                    kept["context"],
                    _principal_of(caller),
                )
            scope = _scope(program, self.store, config)
            graph: Any = self
            stream = super().astream
            try:
                async with AsyncExitStack() as stack:
                    config = await _configured(program, self, input, config, scope, asked)
                    if (
                        isinstance(program, GraphProgram)
                        and program.is_per_run
                        and (program.route.params or approver or program.takes_runtime)
                    ):
                        # The first call lacked the parameters and context, or was for whoever answered.
                        for_run = with_context(self, config, None)  # for its store
                        for_run["configurable"][FOR_EXECUTION] = True
                        made = program.for_other_hosts(
                            await stack.enter_async_context(program.made_for(for_run))
                        )
                        graph = made.copy({"checkpointer": self.checkpointer, "store": self.store})
                        stream = graph.astream
                    input, config = await _admit(program, graph, input, config, approver)
                    config = with_context(
                        graph, config, program.context_for(graph, config), program.route.entry
                    )
                    if program.recorder:
                        await stack.enter_async_context(program.recorder(graph, config))
                    async with aclosing(stream(input, config, **options)) as parts:
                        async for part in parts:
                            yield part
                    if program.relays_models:
                        from ..routes.call_guard import check_hosted_output

                        await check_hosted_output(graph, at_checkpoint(config, None))
                    if requester:
                        state = await graph.aget_state(at_checkpoint(config, None))
                        await requester.settle(state, scope.middleware, asked)
            except InvalidValues as error:
                raise ValueError(f"Invalid input: {error}") from None
            except Exception as error:
                if scope.principal and not isinstance(error, RunError | GraphRecursionError | GraphBubbleUp):
                    log.error("Run %s of %s failed.", scope.run_id, program.route.key, exc_info=error)
                    raise RuntimeError(unexpected(scope.run_id)) from None
                if isinstance(error, B4Error):
                    raise RuntimeError(describe(error)) from error  # the server hides other types' messages
                raise
            except BaseException:
                scope.cancelled.set()
                raise

        def get_input_jsonschema(self, config: Any = None) -> Any:
            return program.input_schema() or super().get_input_jsonschema(config)

    return Admitting


def _scope(program: Program, store: Any, config: RunnableConfig) -> Scope:
    """The server's `auth` decides who shares a thread, so files and grants are those of the run's user."""
    user = _user_of(config)
    principal = _principal_of(user)
    return Scope(
        middleware=user,
        principal=principal,
        owner=user_key(principal.id) if principal else None,
        run_id=str(config.get("configurable", {}).get("run_id", "")),
        grants=PlatformGrants(store) if store else None,
        memories=_memories(program, store),
        is_hosted=True,
    )


def _memories(program: Program, store: Any) -> Callable[[], Awaitable["MemoryStore"]] | None:
    services = program.services
    if not services.has_memory:
        return None
    from .memories import HostedMemories

    return functools.partial(
        services.shared(HostedMemories, lambda: HostedMemories(services.app.config)).open, store
    )


async def _configured(
    program: Program, graph: Any, input: Any, config: RunnableConfig, scope: Scope, asked: Mapping[str, Any]
) -> RunnableConfig:
    route = program.route
    saved = await graph.checkpointer.aget_tuple(config) if graph.checkpointer and route.params else None
    params = read_params(route, input, await _remembered(program, graph, saved))
    scope = dataclasses.replace(scope, context=run_context(route, asked, params, scope.middleware))
    ours = _run_config(program, config.get("configurable", {}).get("thread_id", ""), params, scope)
    ours["metadata"] = {_PARAMS: json.dumps(params)}
    ours["callbacks"] = [*(program.services.app.config.callbacks or ())]
    return merge_configs(config, ours)


def _run_config(program: Program, thread_id: str, params: Mapping[str, Any], scope: Scope) -> RunnableConfig:
    """The server sets `user_id` to the caller's id only if the client has not named another."""
    config = run_config(thread_id, params, scope)
    if scope.principal and "user_id" not in program.route.client_context:
        config["configurable"].setdefault("user_id", scope.principal.id)
    return config


async def _admit(
    program: Program, graph: Any, input: Any, config: RunnableConfig, approver: Principal | None
) -> tuple[Any, RunnableConfig]:
    """`approver` is the caller, if the run is known to be someone else's."""
    scope, command = scope_of(config), input if isinstance(input, Command) else None
    saved = await graph.checkpointer.aget_tuple(config) if graph.checkpointer else None
    written = command.update if command else input
    if scope.principal and (field := system_message_in(written, program.route.kind in ("graph", "chain"))):
        raise InvalidValues([(field, "A signed-in caller cannot send a system message")])
    continues = command or input is None
    state = await graph.aget_state(config) if saved and (continues or scope.principal) else None
    if state and continues:  # `accept` checks the state for new input
        program.check_stored(config, state.values)
    waiting = state.interrupts if state else ()
    answers = command is not None and command.resume is not None and bool(waiting)
    is_only_answers = command is not None and answers and not (command.update or command.goto)
    if not is_only_answers and any(approver_roles(each.value) for each in waiting):
        raise RunError("The thread waits for an approval. Wait for the answer, or deny the request.")
    if command and answers:
        return dataclasses.replace(
            command, resume=_bound_answers(program, waiting, command.resume, approver)
        ), config
    if command:  # with nothing to answer, a later question would take the value unchecked
        input = dataclasses.replace(command, resume=None) if command.update or command.goto else None
    if saved and continues:
        reviewed = await spend_answers(graph.checkpointer, config, has_crashed=False)
        return input, with_scope(config, dataclasses.replace(scope, reviewed=reviewed))
    return input if command else await _new_input(program, graph, input, config, saved), config


async def _new_input(program: Program, graph: Any, input: Any, config: RunnableConfig, saved: Any) -> Any:
    stored = config["metadata"][_PARAMS]
    params = json.loads(stored)
    input = await program.accept(graph, config, input, params)
    if saved:
        if not config["configurable"].get("checkpoint_id"):  # a fork starts from the checkpoint as it is
            ours = run_config(config["configurable"]["thread_id"], params, scope_of(config))
            # Not under this run's id: LangGraph would take the run for a retry, and drop its input.
            await program.keep_finished(graph, {**ours, "metadata": {_PARAMS: stored, "run_id": ""}})
        input = await program.close_open_calls(graph, config, input)
    elif program.services.app.workspace is not None:
        # The server does not say when it deletes a thread, and this one may have taken the id of such a one.
        earlier = CallingRun(str(config["configurable"]["thread_id"]), scope_of(config).cancelled)
        await program.services.workspace.forget(earlier, with_files=False)
    return input


async def _remembered(program: Program, graph: Any, saved: Any) -> Any:
    """The parameters of the thread's last run. A client's `update_state` makes checkpoints without them."""
    while program.route.params and saved:
        if _PARAMS in saved.metadata:
            return json.loads(saved.metadata[_PARAMS])
        saved = saved.parent_config and await graph.checkpointer.aget_tuple(saved.parent_config)
    return {}


def _bound_answers(
    program: Program, waiting: Sequence[Interrupt], resume: Any, approver: Principal | None
) -> dict[str, Any]:
    records = {each.id: pending(each) for each in waiting}
    values = {}
    for key, payload in payloads_by_key([*records.values()], resume).items():
        values[key] = resume_value(records[key], payload, program.check_edit)
        roles = approver_roles(records[key]["value"])
        # This wire cannot cancel a prompt, so `deny` is how a requester withdraws one.
        if (
            roles
            and values[key]["decision"] != "deny"
            and set(roles).isdisjoint(approver.roles if approver else ())
        ):
            raise RunError(str(not_an_approver(roles)))
    return values


class _KeptUser(dict[str, Any]):
    """Read by key or by attribute, like the server's own user."""

    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        raise AttributeError(name)


def _user_of(config: RunnableConfig) -> Mapping[str, Any]:
    """What the `auth` of `langgraph.json` returned for the caller."""
    user: Any = config.get("configurable", {}).get(_USER)
    plain = jsonable(user.model_dump() if hasattr(user, "model_dump") else user, lenient=True)
    return plain if isinstance(plain, dict) else {}


def _principal_of(user: Mapping[str, Any]) -> Principal | None:
    if not str(user.get("identity") or "").strip():
        return None
    roles = user.get("roles", user.get("permissions"))
    listed = [role for role in roles if isinstance(role, str)] if isinstance(roles, list) else []
    return Principal(str(user["identity"]), listed, user)


def _as_user(config: RunnableConfig, user: Mapping[str, Any]) -> RunnableConfig:
    """The config as the server would have made it for a request of that user."""
    own = {
        _USER: _KeptUser(user),
        f"{_USER}_id": user["identity"],
        "langgraph_auth_permissions": user.get("permissions", []),
    }
    return {**config, "configurable": {**config["configurable"], **own}}


class _Requester:
    """Whom a thread's paused run goes on as.

    The record outlives a deleted thread, so it names the checkpoint of the pause, and holds for no other.
    """

    def __init__(self, graph: Any, config: RunnableConfig) -> None:
        self._graph, self._config = graph, config
        self._key = str(config["configurable"]["thread_id"])
        self._is_stored = False

    async def read(self) -> Mapping[str, Any] | None:
        """Their `user` and their client's `context`, if the run starts at the pause."""
        item = await self._graph.store.aget(_REQUESTERS, self._key)
        self._is_stored = item is not None
        start = item and await self._graph.checkpointer.aget_tuple(self._config)
        return item.value if start and start.checkpoint["id"] == item.value["checkpoint_id"] else None

    async def settle(self, state: StateSnapshot, user: Mapping[str, Any], context: Mapping[str, Any]) -> None:
        """After a run, with the thread's last state."""
        if state.next or state.interrupts:
            value = {
                "user": dict(user),
                "context": jsonable(context, lenient=True),
                "checkpoint_id": state.config["configurable"]["checkpoint_id"],
            }
            await self._graph.store.aput(_REQUESTERS, self._key, value, index=False)
        elif self._is_stored:
            await self._graph.store.adelete(_REQUESTERS, self._key)
