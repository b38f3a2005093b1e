"""A toolset's export, checked and behind one interface."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from langchain_core.tools import BaseTool

from ..api.context import ToolContext
from ..api.exports import McpServer
from ..contract.codes import Code
from ..contract.exports import check_mcp_server
from ..errors import B4Error, describe
from ..spec import ToolsetSpec
from ..support.logs import log
from ..support.workers import call

_SHAPES = "It must be a list of LangChain tools, an async function that returns one, or an `McpServer`."


class RemoteTool(NamedTuple):
    name: str
    description: str
    schema: dict[str, Any]
    call: Callable[[dict[str, Any], ToolContext], Awaitable[tuple[Any, Any]]]  # the content, and an artifact


class ToolSource:
    """One for each exported value, however many routes use it."""

    tools: Sequence[BaseTool | RemoteTool] | None = None  # None until they are known
    fault = "it is not open"  # why they are not

    async def open(self) -> None:
        """Raises `B4Error` for a fault of the app, but not for a server that is down."""

    async def retry(self) -> None:
        """Another try at learning `tools`."""

    async def close(self) -> None:
        """It can be opened again."""


class _Listed(ToolSource):
    def __init__(self, spec: ToolsetSpec) -> None:
        self.tools = _checked(spec.toolset, spec.source, "is")


class _Made(ToolSource):
    def __init__(self, function: Callable[[], object], file: str) -> None:
        self._function, self._file = function, file

    async def open(self) -> None:
        try:
            made = await call(self._function)
        except Exception as error:
            log.error("%s raised.", self._file, exc_info=error)
            raise B4Error(f"{self._file}: `toolset` raised {describe(error)}", Code.TOOLSET) from None
        self.tools = _checked(made, self._file, "returned")


def source_for(spec: ToolsetSpec, *, starts_processes: bool) -> ToolSource:
    """Raises `B4Error`."""
    if isinstance(server := spec.toolset, McpServer):
        for problem in check_mcp_server(vars(server)):
            raise B4Error(f"{spec.source}: {problem.message}. {problem.hint}", problem.code)
        if server.command is not None and not starts_processes:
            message = "the `edge` target starts no process. Run the MCP server elsewhere, and pass `url=`."
            raise B4Error(f"{spec.source}: {message}", Code.TOOLSET)
        try:
            from .connection import McpConnection
        except ImportError as error:
            message = f"an `McpServer` needs version 2 of the package `mcp`: {describe(error)}"
            raise B4Error(f"{spec.source}: {message}", Code.TOOLSET) from None
        return McpConnection(server, spec)
    if callable(spec.toolset) and not isinstance(spec.toolset, BaseTool):
        return _Made(spec.toolset, spec.source)
    return _Listed(spec)


def _checked(value: object, file: str, verb: str) -> list[BaseTool]:
    if not isinstance(value, list | tuple):
        raise B4Error(f"{file}: `toolset` {verb} a {type(value).__name__}. {_SHAPES}", Code.TOOLSET)
    for index, item in enumerate(value):
        if not isinstance(item, BaseTool):
            message = f"item {index} of `toolset` is a {type(item).__name__}, not a LangChain tool."
            raise B4Error(f"{file}: {message} Decorate a function with `@tool`.", Code.TOOLSET)
    return list(value)
