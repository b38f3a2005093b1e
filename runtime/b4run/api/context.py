"""What a tool or a workflow is told about its run, and how a tool updates state."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from .auth import Principal
from .files import Files

if TYPE_CHECKING:
    from .backends import WorkspaceFs

_NOTHING: Mapping[str, Any] = MappingProxyType({})


class _Context:
    # Not a dataclass: stubs narrow these properties, and pydantic must not take a context apart.
    def __init__(
        self,
        *,
        route_id: str = "",
        thread_id: str = "",
        run_id: str = "",
        params: Mapping[str, Any] = _NOTHING,
        middleware: Mapping[str, Any] = _NOTHING,
        principal: Principal | None = None,
        cancelled: threading.Event | None = None,
        fs: "WorkspaceFs | None" = None,
        files: Files | None = None,
    ) -> None:
        self._route_id = route_id
        self._thread_id = thread_id
        self._run_id = run_id
        self._params = MappingProxyType(params)
        self._middleware = MappingProxyType(middleware)
        self._principal = principal
        self._cancelled = cancelled or threading.Event()
        self._fs = fs
        self._files = files

    @property
    def route_id(self) -> str:
        """The route's id, such as `/support/[tenant]`."""
        return self._route_id

    @property
    def thread_id(self) -> str:
        """The id of the thread that the run is on."""
        return self._thread_id

    @property
    def run_id(self) -> str:
        """The id of the run's record. A run that goes on after a pause has a new one."""
        return self._run_id

    @property
    def params(self) -> Mapping[str, Any]:
        """The route's parameters: a string for `[name]`, a list of strings for `[...name]`."""
        return self._params

    @property
    def middleware(self) -> Mapping[str, Any]:
        """What the app's middleware passed to `allow()` for this request."""
        return self._middleware

    @property
    def principal(self) -> Principal | None:
        """Who asked for the run, also after someone else has approved a call. None if nobody signed in."""
        return self._principal

    @property
    def cancelled(self) -> threading.Event:
        """Set when the run is cancelled. Sync code should check it; async code is also cancelled."""
        return self._cancelled

    @property
    def fs(self) -> "WorkspaceFs":
        """The workspace's files. A path outside it needs permission."""
        if self._fs is None:
            raise RuntimeError("this context was made by hand, with no `fs`")
        return self._fs

    @property
    def files(self) -> Files:
        """The thread's files, which its clients upload and download."""
        if self._files is None:
            raise RuntimeError("only b4c's own server keeps a thread's files, so this run has no `ctx.files`")
        return self._files


class ToolContext(_Context):
    """A tool receives this in any parameter that is annotated with it. The model never sees that one."""

    def __init__(
        self, *, tool_name: str = "", tool_call_id: str = "", state: Mapping[str, Any] = _NOTHING, **run: Any
    ) -> None:
        super().__init__(**run)
        self._tool_name = tool_name
        self._tool_call_id = tool_call_id
        self._state = MappingProxyType(state)

    @property
    def tool_name(self) -> str:
        """The tool's name, as the model is offered it."""
        return self._tool_name

    @property
    def tool_call_id(self) -> str:
        """The id of this call, as in its events and messages."""
        return self._tool_call_id

    @property
    def state(self) -> Mapping[str, Any]:
        """A copy of `messages` and the state from before this round of calls. `ToolResult` updates it."""
        return self._state


class RuntimeContext(_Context):
    """A workflow's second parameter, which describes the run and calls the route's tools."""

    def __init__(self, *, tools: Any = None, **run: Any) -> None:
        super().__init__(**run)
        self._tools = tools

    @property
    def tools(self) -> Any:
        """`await ctx.tools.<name>(**arguments)` validates the arguments and calls the tool."""
        return self._tools


@dataclass(frozen=True)
class ToolResult:
    """What a tool returns to update the agent's state as well as answer the model.

    Attributes:
        result: What the model gets, as if the tool had returned it.
        state: Values by the names of `State` fields, each of which goes through its field's reducer. If the
            state would be invalid, none applies and the model gets an error result.
    """

    result: Any
    state: Mapping[str, Any] = field(default_factory=dict)
