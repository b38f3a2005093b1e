"""An app's workspace: its folder and its backends."""

import asyncio
import atexit
import contextlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from ..api.backends import BackendContext, CommandResult, ExecBackend, FilesystemBackend
from ..api.config import Backends
from ..errors import B4Error
from ..permissions import Gate
from ..support import workers
from ..support.data_folder import data_folder
from . import outputs
from .deploy import deploy
from .files import LocalFilesystem, sweep_checkouts
from .fs import GatedFs
from .layout import CallingRun, Layout
from .overlay import Overlay

if TYPE_CHECKING:
    from .commands import OwnerCommands


def _prepare_folder(bundled: str | None, ephemeral: bool, started: float) -> str:
    """The workspace's resolved path. For an app without one, the first write creates the folder."""
    try:
        if chosen := os.environ.get("B4_WORKSPACE_DIR"):
            if bundled is not None:
                os.makedirs(chosen, exist_ok=True)
            return os.path.realpath(chosen)
        if ephemeral:
            data = tempfile.mkdtemp(prefix="b4-")
            atexit.register(shutil.rmtree, data, ignore_errors=True)
        else:
            data = str(data_folder())
        root = os.path.realpath(os.path.join(data, "workspace"))
        deploy(bundled, root, data, started)
        return root
    except OSError as error:
        advice = "Set B4_WORKSPACE_DIR to a folder that can be written."
        raise B4Error(f"The workspace cannot be set up: {error}. {advice}") from error


class Workspace:
    """Nothing touches the disk until the first use. `caller` gives the run that is calling."""

    def __init__(
        self,
        bundled: str | None,
        backends: Backends | None,
        caller: Callable[[], CallingRun],
        *,
        is_shared: bool = False,
        ephemeral: bool = False,
    ) -> None:
        backends = backends or {}
        self.caller = caller
        self.filesystem: FilesystemBackend = backends.get("filesystem", LocalFilesystem())
        self._exec = backends.get("exec")
        self._is_local = type(self.filesystem) is LocalFilesystem
        self._commands: OwnerCommands | None = None
        self._bundled = bundled
        self._is_shared = is_shared
        self._is_test = False
        self._ephemeral = ephemeral
        self._started = time.time()
        self._root: str | None = None
        self._data: str | None = None
        self._lock = threading.Lock()  # LangGraph's server may use several event loops

    def keep_in(self, root: str) -> None:
        """For the test kit: use this resolved folder, whatever the environment says.

        A test's runs pass no gate and so have no owner, and the test looks for their files in this folder.
        """
        self._root, self._is_test = root, True

    def fs(self, gate: Gate, caller: CallingRun) -> GatedFs:
        return GatedFs(self.filesystem, gate, lambda: self._overlay(caller))

    async def run(self, command: str, gate: Gate, caller: CallingRun) -> CommandResult:
        await gate.command(command)
        context = await self.context(caller)
        backend, commands = self._executors()
        if (layout := self._layout(context.workspace_root, caller)).key:
            return await commands.run(command, context, layout, gate.policy)
        result: CommandResult = await workers.call(backend.run_command, command, context)
        return result

    async def context(self, caller: CallingRun) -> BackendContext:
        return BackendContext(await self.root(), caller.thread_id, caller.cancelled)

    async def notes(self, caller: CallingRun) -> Overlay | None:
        """The files on this machine, among which `AGENTS.md` is."""
        context = await self.context(caller)
        return Overlay(LocalFilesystem(), context, self._layout(context.workspace_root, caller))

    async def forget(self, caller: CallingRun, *, with_files: bool) -> None:
        """Deletes a thread's outputs, and with `with_files` all that its owner wrote."""
        if self._bundled is None and not with_files:
            return
        overlay = await self._overlay(caller)
        local = self._layout(overlay.ctx.workspace_root, caller)
        await asyncio.to_thread(_delete_local, local, with_files)
        if with_files and not self._is_local and (folder := overlay.layout.owner_folder):
            await overlay.erase(folder)
        if self._bundled is not None:
            await outputs.forget(self.filesystem, overlay.ctx)

    async def close(self) -> None:
        if self._commands:
            await self._commands.close()

    async def root(self) -> str:
        return (self._data and self._root) or await asyncio.to_thread(self._prepare)

    def _executors(self) -> "tuple[ExecBackend, OwnerCommands]":
        """Made for the first command, since an app that can run none does not bundle them."""
        from .commands import OwnerCommands
        from .processes import LocalExec

        with self._lock:
            if self._exec is None:
                self._exec = LocalExec()
            if self._commands is None:
                may_be_remote = not self._is_local and type(self._exec) is not LocalExec
                self._commands = OwnerCommands(self._exec, self.filesystem if may_be_remote else None)
            return self._exec, self._commands

    async def _overlay(self, caller: CallingRun) -> Overlay:
        context = await self.context(caller)
        root = await workers.call(self.filesystem.real_path, context.workspace_root, context)
        return Overlay(self.filesystem, context, self._layout(root, caller))

    def _layout(self, root: str, caller: CallingRun) -> Layout:
        is_shared = self._is_shared or (self._is_test and caller.is_own_owner)
        return Layout(root, caller, self._data, is_shared=is_shared)

    def _prepare(self) -> str:
        with self._lock:
            self._root = self._root or _prepare_folder(self._bundled, self._ephemeral, self._started)
            self._data = os.path.realpath(data_folder())
            return self._root


def _delete_local(layout: Layout, with_files: bool) -> None:
    sweep_checkouts(layout.checkouts)  # a command that a crash cut off has left links to the thread's files
    if with_files and layout.owner_folder:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(layout.removed_file)
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(layout.owner_folder)
