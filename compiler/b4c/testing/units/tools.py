"""Calls one tool as the runtime does, with no model."""

import uuid
from collections.abc import Callable, Coroutine, Mapping
from types import SimpleNamespace
from typing import Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, StateGraph
from langgraph.store.memory import InMemoryStore

from b4run.api.context import ToolContext
from b4run.api.store import Thread
from b4run.errors import InvalidValues
from b4run.runs.files import ThreadFiles
from b4run.runs.owners import principal_in
from b4run.spec import ToolSpec
from b4run.stores.files import EphemeralFiles
from b4run.tools import Invocation, load_tools

from ..principals import Who, as_principal
from . import wait
from .workspace import WorkspaceHarness


class _Nothing(TypedDict):
    pass


class ToolHarness:
    """`tool` is a function or a LangChain tool. The keyword arguments become its context.

    Unless the app `has_auth`, the `user` of `middleware` is the principal, as on a server.
    """

    def __init__(
        self,
        tool: Any,
        workspace: WorkspaceHarness,
        *,
        name: str | None = None,
        route_id: str = "/test",
        thread_id: str = "test",
        params: Mapping[str, Any] | None = None,
        principal: Who = None,
        middleware: Mapping[str, Any] | None = None,
        state: Mapping[str, Any] | None = None,
        has_auth: bool = False,
        call: Callable[[Coroutine[Any, Any, Any]], Any] = wait,
    ) -> None:
        self.name = str(name or getattr(tool, "name", None) or getattr(tool, "__name__", "tool"))
        self.workspace = workspace
        self.store = InMemoryStore()  # what an `InjectedStore` parameter gets
        thread = Thread(thread_id, {})
        self._files = ThreadFiles(SimpleNamespace(files=EphemeralFiles(lambda _: thread)), thread)
        self._tool = load_tools([ToolSpec(self.name, tool, "tool_harness", {})])[self.name]
        self._call = call
        self._context: dict[str, Any] = {
            "route_id": route_id,
            "thread_id": thread_id,
            "params": params or {},
            "middleware": middleware or {},
            "principal": as_principal(principal) or (None if has_auth else principal_in(middleware or {})),
            "state": state or {},
            "fs": workspace.fs,
            "files": self._files,
            "cancelled": workspace.ctx.cancelled,
        }

    def invoke(self, arguments: Mapping[str, Any] | None = None, /, **more: Any) -> Any:
        """What the tool returned, or its exception. Arguments that it would refuse raise `ValueError`."""
        given = {**(arguments or {}), **more}
        try:
            values = self._validated(given)
        except InvalidValues as error:
            raise ValueError(f"invalid arguments for the tool `{self.name}`: {error}") from None
        context = ToolContext(tool_name=self.name, tool_call_id=f"call_{uuid.uuid4().hex}", **self._context)
        results = []

        async def node(state: _Nothing, config: RunnableConfig) -> None:
            results.append(await self._tool.call(values, Invocation(context, config, given)))

        # Inside a graph, since that is where LangGraph's injected parameters come from.
        graph = StateGraph(_Nothing).add_node("tool", node).add_edge(START, "tool").compile(store=self.store)
        self._call(
            graph.ainvoke(
                {}, {"configurable": {"thread_id": context.thread_id, "principal": context.principal}}
            )
        )
        return results[0]

    def upload_file(self, name: str, data: bytes | str, content_type: str | None = None) -> None:
        """Puts a file in `ctx.files`."""
        self._call(self._files.write(name, data, content_type))

    def download_file(self, name: str) -> bytes:
        """Returns the content of a file in `ctx.files`."""
        return bytes(self._call(self._files.read(name)))

    def _validated(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """As from a workflow or, if that fails and they are JSON, as from a model."""
        try:
            return self._tool.parameters.from_python(given)
        except InvalidValues as error:
            try:
                return self._tool.parameters.from_model(given)
            except TypeError:
                raise error from None
