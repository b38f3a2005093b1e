"""An app's workspace: its folder and its backends."""

import asyncio
import threading

from .. import workers
from ..config import Backends
from ..contract.codes import Code
from ..errors import B4Error
from ..permissions import Gate
from .backends import BackendContext, CommandResult, ExecBackend, FilesystemBackend
from .files import LocalFilesystem
from .folder import prepare
from .fs import WorkspaceFs
from .processes import LocalExec


class Workspace:
    """Nothing touches the disk until the first use."""

    def __init__(
        self,
        bundled: str | None,
        backends: Backends | None,
        *,
        ephemeral: bool = False,
        has_disk: bool = True,
    ) -> None:
        backends = backends or {}
        self.filesystem: FilesystemBackend = backends.get("filesystem", LocalFilesystem())
        self._exec: ExecBackend = backends.get("exec", LocalExec())
        self._bundled = bundled
        self._ephemeral = ephemeral
        self._has_disk = has_disk
        self._root: str | None = None
        self._lock = threading.Lock()  # LangGraph's server may use several event loops

    def keep_in(self, root: str) -> None:
        """Use this resolved folder, whatever the environment says."""
        self._root = root

    def fs(self, gate: Gate, *, thread_id: str, cancelled: threading.Event) -> WorkspaceFs:
        return WorkspaceFs(self.filesystem, gate, lambda: self.context(thread_id, cancelled))

    async def run(
        self, command: str, gate: Gate, *, thread_id: str, cancelled: threading.Event
    ) -> CommandResult:
        await gate.command(command)
        context = await self.context(thread_id, cancelled)
        result: CommandResult = await workers.call(self._exec.run_command, command, context)
        return result

    async def context(self, thread_id: str, cancelled: threading.Event) -> BackendContext:
        return BackendContext(await self.root(), thread_id, cancelled)

    async def notes_folder(self) -> str | None:
        """Where `AGENTS.md` is, on this machine."""
        return await self.root()

    async def root(self) -> str:
        if not self._has_disk:
            raise B4Error("The edge target has no disk, so ctx.fs cannot be used there.", Code.UNSUPPORTED)
        return self._root or await asyncio.to_thread(self._prepare)

    def _prepare(self) -> str:
        with self._lock:
            self._root = self._root or prepare(self._bundled, self._ephemeral)
            return self._root
