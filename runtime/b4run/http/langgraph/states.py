"""A thread's state, now and at each earlier checkpoint."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Interrupt, PregelTask, StateSnapshot
from starlette.requests import Request
from starlette.responses import Response

from ...langgraph_internals import NS_END, NS_SEP
from ...routes import read_state, run_config
from ...routes.interrupts import as_raised
from ...routes.program import Graph
from ...routes.scope import at_checkpoint
from ...runs import Runner, refusals
from ...runs.planning import Options
from ...runs.run import Result
from ...stores import Thread
from ..access.threads import Access, has_same_routes
from ..bodies import invalid, metadata_of, number, read_object
from ..responses import failure, json_response, run_cancelled
from ..settings import ServerSettings
from . import shapes
from .arrays import array_response
from .assistants import Assistants
from .fields import checkpoint_of, field, only, selected, strings


class _Stored:
    """Reads checkpoints without their graph. The thread's record tells what is waiting."""

    def __init__(self, saver: BaseCheckpointSaver[Any], thread: Thread) -> None:
        self._saver, self._thread = saver, thread

    async def aget_state(self, config: RunnableConfig, subgraphs: bool = False) -> StateSnapshot:
        if (snapshot := await read_state(None, self._saver, config)) is None:
            return StateSnapshot({}, (), config, None, None, None, (), ())
        last = await self._saver.aget_tuple(at_checkpoint(config, None))
        if not (self._thread.interrupts and last and last.config == snapshot.config):
            return snapshot
        waiting = tuple(Interrupt(as_raised(each), each["resumeKey"]) for each in self._thread.interrupts)
        tasks = tuple(PregelTask(each.id, "", (), interrupts=(each,)) for each in waiting)
        return snapshot._replace(tasks=tasks, interrupts=waiting)

    async def aget_state_history(self, config: RunnableConfig, **page: Any) -> AsyncIterator[StateSnapshot]:
        for address in [each.config async for each in self._saver.alist(config, **page)]:
            yield await self.aget_state(address)


_Source = tuple[Graph | _Stored, RunnableConfig, Any]


class States:
    def __init__(
        self, access: Access, runner: Runner, assistants: Assistants, settings: ServerSettings
    ) -> None:
        self._access, self._runner, self._assistants, self._settings = access, runner, assistants, settings

    async def get(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        namespace, id = checkpoint_of({"checkpoint_id": request.path_params.get("checkpoint"), **body})
        subgraphs = bool(field(body, "subgraphs", bool) or request.query_params.get("subgraphs") == "true")
        names = strings(body, "select") or listed(request, "select")
        state = await self.read(request, request.path_params["id"], namespace, id, subgraphs)
        return json_response(_selected(state, names))

    async def read(
        self,
        request: Request,
        thread_id: str,
        namespace: str = "",
        id: str | None = None,
        subgraphs: bool = False,
    ) -> Any:
        async def load(thread: Thread) -> Any:
            if found := await self._graph(thread, namespace):
                graph, config, shown = found
                if id:
                    config["configurable"]["checkpoint_id"] = id
                if (snapshot := await graph.aget_state(config, subgraphs=subgraphs)).created_at:
                    return shapes.state(snapshot, shown)
            if id:
                raise refusals.unknown_checkpoint()
            return shapes.state(None)

        return shapes.plain(await self._access.read_with(request, "thread.state", thread_id, load))

    async def history(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "limit", "before", "metadata", "checkpoint", "select")
        (namespace, id), before = checkpoint_of(body), _before(body)
        limit, metadata = number(body, "limit", 10), metadata_of(body)
        names = strings(body, "select")
        snapshots = self._history(request, namespace, id, before)

        async def states() -> AsyncIterator[Any]:
            left = limit
            while left and not await request.is_disconnected() and (found := await anext(snapshots, None)):
                snapshot, shown = found
                if all((snapshot.metadata or {}).get(name) == value for name, value in metadata.items()):
                    left -= 1
                    yield _selected(shapes.plain(shapes.state(snapshot, shown)), names)
                await asyncio.sleep(0)

        return await array_response(request, states())

    async def _history(
        self, request: Request, namespace: str, id: str | None, before: str | None
    ) -> AsyncIterator[tuple[StateSnapshot, Any]]:
        """Newest first. LangGraph loads a whole page at once, so each page here is one checkpoint."""
        thread_id = request.path_params["id"]

        async def next_in(source: _Source | None) -> tuple[StateSnapshot, Any] | None:
            if not source:
                return None
            graph, config, shown = source
            earlier = at_checkpoint(config, before) if before else None
            if id:
                config["configurable"]["checkpoint_id"] = id
            page = [each async for each in graph.aget_state_history(config, before=earlier, limit=1)]
            return (page[0], shown) if page else None

        async def load(thread: Thread) -> tuple[Thread, _Source | None, tuple[StateSnapshot, Any] | None]:
            source = await self._graph(thread, namespace)
            return thread, source, await next_in(source)

        authorize = partial(self._access.read_with, request, "thread.history", thread_id, load)
        thread, source, found = await authorize()
        while found:
            yield found
            before = found[0].config["configurable"]["checkpoint_id"]
            found = await next_in(source)
            if not has_same_routes(thread, await self._runner.find(thread_id)):
                thread, source, found = await authorize()

    async def update(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "values", "as_node", "checkpoint", "checkpoint_id")
        (namespace, fork), id = checkpoint_of(body), request.path_params["id"]
        if namespace:
            raise refusals.not_served("updating the state at a subgraph's checkpoint")
        if field(body, "as_node", str):
            result = await self.write_step(request, id, [update_in(body)], fork)
        else:
            options = Options(checkpoint_id=fork, writes_only=True)
            result = await self._write(request, id, field(body, "values", dict) or {}, options)
        if result.error is not None:
            return failure(result.error)
        written = {"thread_id": id, "checkpoint_ns": "", "checkpoint_id": result.output}
        return json_response({"checkpoint": written, "configurable": written, "checkpoint_id": result.output})

    async def write_step(
        self, request: Request, id: str, updates: Sequence[Mapping[str, Any]], fork: str | None = None
    ) -> Result:
        """The gates judge a run's input, so that has every value, and the route's parameters at its top."""
        given = [each["values"] for each in updates if each["values"]]
        input = {name: value for each in given if isinstance(each, dict) for name, value in each.items()}
        if given != [input] and given:
            input["updates"] = [*given, input.get("updates")]
        return await self._write(
            request, id, input, Options(checkpoint_id=fork, writes_only=True, updates=updates)
        )

    async def _write(self, request: Request, id: str, input: Any, options: Options) -> Result:
        thread = await self._access.read(request, "thread.get", id)
        named = thread.metadata.get("route") or thread.metadata.get("graph_id")
        if not (route := thread.route or self._assistants.key_of(named)):
            raise refusals.never_run()
        run = await self._access.start(request, "thread.update_state", id, route, input, {}, options, False)
        if (result := await run.result()).cancelled:
            raise run_cancelled("update")
        return result

    async def _graph(self, thread: Thread, namespace: str) -> _Source | None:
        """The graph, its config, and what shows its values. None if there can be no state."""
        if not thread.route:
            return None
        program, config = self._runner.programs.get(thread.route), run_config(thread.thread_id, thread.params)
        await self._runner.open()  # a factory may use what the lifespan holds
        saver = (await self._runner.store()).checkpointer
        graph = None
        if program:  # or else its route was removed or renamed
            with suppress(Exception):  # a factory can need the context that only a run has
                graph = await program.graph(saver, config)
        config["configurable"]["checkpoint_ns"] = namespace
        if program is None or graph is None:
            return None if namespace else (_Stored(saver, thread), config, lambda values: values)
        if not namespace:
            return graph, config, program.state_of
        # LangGraph can read only the subgraphs that are nodes, and not one that a tool calls.
        path = NS_SEP.join(part.partition(NS_END)[0] for part in namespace.split(NS_SEP))
        if not any(graph.get_subgraphs(namespace=path, recurse=True)):
            return None
        return graph, config, lambda values: values


def update_in(given: Mapping[str, Any]) -> dict[str, Any]:
    """An update that is made as a node, in the form of `Options.updates`."""
    command, values = field(given, "command", dict) or {}, given.get("values")
    if command.get("resume") is not None or (values and command):
        raise invalid("An update has `values`, or a `command` with only `update` and `goto`.")
    goto = [command["goto"]] if isinstance(command.get("goto"), str) else strings(command, "goto")
    return {
        "as_node": field(given, "as_node", str, True),
        "values": field(command, "update", dict) or values,
        "goto": goto,
    }


def _selected(state: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """`values.KEY` names one key of the state."""
    shown, keys = selected(state, names), [name[7:] for name in names if name.startswith("values.")]
    if keys and "values" not in shown:
        shown["values"] = selected(state["values"], keys) if isinstance(state["values"], dict) else {}
    return shown


def listed(request: Request, name: str) -> list[str]:
    """The SDKs repeat a query's parameter, or join its values with commas."""
    return [each for value in request.query_params.getlist(name) for each in value.split(",") if each]


def _before(body: Mapping[str, Any]) -> str | None:
    """Clients give an id, a checkpoint, or a config."""
    if isinstance(before := body.get("before"), str):
        return checkpoint_of({"checkpoint_id": before})[1]
    given = field(body, "before", dict) or {}
    return checkpoint_of({"checkpoint": given.get("configurable", given)})[1]
