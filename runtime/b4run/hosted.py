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
from langgraph.types import Command, Interrupt

from .boot import starting
from .errors import B4Error, InvalidValues, describe
from .graphs import Program, Scope, load_programs, read_params, run_config, run_context
from .graphs.graph import GraphProgram
from .graphs.program import Graph
from .graphs.prompts import is_permission, payloads_by_id, resume_value
from .graphs.run_context import with_context
from .graphs.scope import scope_of
from .jsonable import jsonable
from .spec import AppSpec
from .stores.platform import PlatformGrants

if TYPE_CHECKING:
    from .memory import MemoryStore

_PARAMS = "b4_params"  # in a checkpoint's metadata, which keeps only plain values
# The server makes a run's context of the client's `configurable`, which can address a checkpoint.
_NOT_CONTEXT = ("__", "thread_id", "checkpoint_", "run_id", "graph_id", "assistant_id", "langgraph_")
_programs: dict[str, Program] = {}


def graph_factory(app: AppSpec, key: str) -> Callable[[RunnableConfig], AbstractAsyncContextManager[Graph]]:
    """The server calls it for each run, and gives the graph its checkpointer."""
    if not _programs:  # the server runs the entry module again for every graph
        with starting():
            _programs.update(load_programs(app, "langgraph"))
            for each in _programs.values():
                each.warm_up()
    program = _programs[key]

    @asynccontextmanager
    async def make(config: RunnableConfig) -> AsyncIterator[Graph]:
        await program.services.open()
        async with AsyncExitStack() as stack:
            if isinstance(program, GraphProgram) and program.is_per_run:
                thread_id = config.get("configurable", {}).get("thread_id", "")
                ours = run_config(thread_id, {}, Scope(context=_user(config)))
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
            grants = PlatformGrants(self.store) if self.store else None
            memories = _memories(program, self.store)
            scope = Scope(middleware=_user(config), grants=grants, memories=memories, is_hosted=True)
            if program.recorder and not self.checkpointer:  # a run with no thread; this graph is its own copy
                self.checkpointer = InMemorySaver()
            graph: Any = self
            stream = super().astream
            try:
                async with AsyncExitStack() as stack:
                    config = await _configured(
                        program, self, input, config, scope, options.pop("context", None)
                    )
                    if isinstance(program, GraphProgram) and program.is_per_run and program.route.params:
                        # The server called the factory without the input, which has the parameters.
                        made = program.for_other_hosts(
                            await stack.enter_async_context(program.made_for(config))
                        )
                        graph = made.copy({"checkpointer": self.checkpointer, "store": self.store})
                        stream = graph.astream
                    input = await _admit(program, graph, input, config)
                    config = with_context(
                        graph, config, program.context_for(graph, config), program.route.entry
                    )
                    if program.recorder:
                        await stack.enter_async_context(program.recorder(graph, config))
                    async with aclosing(stream(input, config, **options)) as parts:
                        async for part in parts:
                            yield part
            except InvalidValues as error:
                raise ValueError(f"Invalid input: {error}") from None
            except B4Error as error:
                raise RuntimeError(describe(error)) from error  # the server hides other types' messages
            except BaseException as error:
                if not isinstance(error, Exception):
                    scope.cancelled.set()
                raise

        def get_input_jsonschema(self, config: Any = None) -> Any:
            return program.input_schema() or super().get_input_jsonschema(config)

    return Admitting


def _memories(program: Program, store: Any) -> Callable[[], Awaitable["MemoryStore"]] | None:
    services = program.services
    if not services.has_memory:
        return None
    from .graphs.hosted_memories import HostedMemories

    return functools.partial(
        services.shared(HostedMemories, lambda: HostedMemories(services.app.config)).open, store
    )


async def _configured(
    program: Program, graph: Any, input: Any, config: RunnableConfig, scope: Scope, asked: Any
) -> RunnableConfig:
    route = program.route
    saved = await graph.checkpointer.aget_tuple(config) if graph.checkpointer and route.params else None
    params = read_params(route, input, await _remembered(program, graph, saved))
    asked = {name: value for name, value in dict(asked or {}).items() if not name.startswith(_NOT_CONTEXT)}
    scope = dataclasses.replace(scope, context=run_context(route, asked, params, scope.middleware))
    ours = run_config(config.get("configurable", {}).get("thread_id", ""), params, scope)
    ours["metadata"] = {_PARAMS: json.dumps(params)}
    ours["callbacks"] = [*(program.services.app.config.callbacks or ())]
    return merge_configs(config, ours)


async def _admit(program: Program, graph: Any, input: Any, config: RunnableConfig) -> Any:
    saved = await graph.checkpointer.aget_tuple(config) if graph.checkpointer else None
    if isinstance(input, Command):
        waiting = (await graph.aget_state(config)).interrupts if saved and input.resume is not None else ()
        if any(is_permission(each.value) for each in waiting):
            input = dataclasses.replace(input, resume=_bound_answers(waiting, input.resume))
        return input
    if saved and input is None:
        return input
    stored = config["metadata"][_PARAMS]
    params = json.loads(stored)
    input = await program.accept(graph, config, input, params)
    if saved:
        if not config["configurable"].get("checkpoint_id"):  # a fork starts from the checkpoint as it is
            ours = run_config(config["configurable"]["thread_id"], params, scope_of(config))
            # Not under this run's id: LangGraph would take the run for a retry, and drop its input.
            await program.keep_finished(graph, {**ours, "metadata": {_PARAMS: stored, "run_id": ""}})
        input = await program.answer_leftovers(graph, config, input)
    return input


async def _remembered(program: Program, graph: Any, saved: Any) -> Any:
    """The parameters of the thread's last run. A client's `update_state` makes checkpoints without them."""
    while program.route.params and saved:
        if _PARAMS in saved.metadata:
            return json.loads(saved.metadata[_PARAMS])
        saved = saved.parent_config and await graph.checkpointer.aget_tuple(saved.parent_config)
    return {}


def _bound_answers(waiting: Sequence[Interrupt], resume: Any) -> dict[str, Any]:
    values = {each.id: each.value for each in waiting}
    payloads = payloads_by_id(list(values.items()), resume)
    return {id: resume_value(values[id], payload) for id, payload in payloads.items()}


def _user(config: RunnableConfig) -> Mapping[str, Any]:
    """What the `auth` of `langgraph.json` returned for the caller."""
    user: Any = config.get("configurable", {}).get("langgraph_auth_user")
    plain = jsonable(user.model_dump() if hasattr(user, "model_dump") else user, lenient=True)
    return plain if isinstance(plain, dict) else {}
