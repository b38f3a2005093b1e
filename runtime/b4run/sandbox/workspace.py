"""The workspace of an app with a sandbox. No file operation or command of it reaches this machine."""

import errno
from collections.abc import Callable
from typing import Any, cast

from ..api.config import Backends
from ..api.sandbox_provider import SandboxHandle
from ..support import workers
from ..workspace import BackendContext, LocalFilesystem
from ..workspace.layout import CallingRun, Layout
from ..workspace.overlay import Overlay
from ..workspace.root import Workspace
from .manager import SandboxManager


class SandboxedWorkspace(Workspace):
    def __init__(self, sandboxes: SandboxManager, caller: Callable[[], CallingRun]) -> None:
        backends = {part: _Forwarder(sandboxes, part) for part in ("filesystem", "exec")}
        super().__init__(None, cast(Backends, backends), caller)
        self._sandboxes = sandboxes

    def keep_in(self, root: str) -> None:
        self._sandboxes.seed_folder = root

    async def context(self, caller: CallingRun) -> BackendContext:
        async def inside(handle: SandboxHandle) -> BackendContext:
            return BackendContext(handle.workspace_root, caller.thread_id, caller.cancelled)

        return await self._sandboxes.use(caller.cancelled, caller.thread_id, inside)

    async def notes(self, caller: CallingRun) -> Overlay | None:
        """The app's own, so that a turn without tools starts no sandbox."""
        if not (folder := self._sandboxes.seed_folder):
            return None
        context = BackendContext(folder, caller.thread_id, caller.cancelled)
        return Overlay(LocalFilesystem(), context, self._layout(folder, caller))

    def _layout(self, root: str, caller: CallingRun) -> Layout:
        return Layout(root, caller, is_sandbox=True)


class _Forwarder:
    """A backend that hands each call to the sandbox of the run that makes it."""

    def __init__(self, sandboxes: SandboxManager, part: str) -> None:
        self._sandboxes = sandboxes
        self._part = part

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)

        async def forward(*args: Any, **kwargs: Any) -> Any:
            async def inside(handle: SandboxHandle) -> Any:
                if (method := getattr(getattr(handle, self._part), name, None)) is None:
                    raise OSError(errno.ENOTSUP, f"The sandbox's backend has no `{name}`")
                return await workers.call(method, *args, **kwargs)

            ctx: BackendContext = args[-1]
            return await self._sandboxes.use(ctx.cancelled, ctx.thread_id, inside)

        return forward
