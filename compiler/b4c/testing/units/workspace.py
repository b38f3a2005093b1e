"""Harnesses over a temporary folder: the real `ctx.fs`, and a filesystem middleware."""

import threading
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any, TypeVar

from b4run.api.config import Permissions
from b4run.permissions import Gate, Policy
from b4run.workspace import BackendContext, FilesystemBackend, LocalFilesystem
from b4run.workspace.fs import GatedFs
from b4run.workspace.layout import CallingRun, Layout
from b4run.workspace.overlay import Overlay

from . import wait

T = TypeVar("T")


class WorkspaceHarness:
    """The real `ctx.fs` over a temporary folder.

    With no `permissions`, every path is allowed. With them, what would ask a person is denied.

    Attributes:
        fs: What a tool gets as `ctx.fs`. Wait for its methods with `call`.
        root: The folder.
        ctx: The context that a backend's methods take.
    """

    def __init__(
        self, root: Path, *, permissions: Permissions | None = None, backend: FilesystemBackend | None = None
    ) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self.root = root.resolve()
        self.ctx = BackendContext(str(self.root), "test", threading.Event())
        policy = Policy(permissions)
        # Set here, so that B4_PERMISSIONS_MODE in someone's shell cannot change what a test proves.
        policy.mode = "bypass" if permissions is None else permissions.get("mode", "interactive")
        self._backend = backend or LocalFilesystem()
        self.fs = GatedFs(self._backend, Gate(policy, None, None), self._overlay)

    async def _overlay(self) -> Overlay:
        caller = CallingRun(self.ctx.thread_id, self.ctx.cancelled)
        return Overlay(self._backend, self.ctx, Layout(self.ctx.workspace_root, caller))

    def call(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """The result of async code that uses `fs`."""
        return wait(coroutine)

    def write(self, path: str, content: str | bytes) -> None:
        """Writes a file straight to the disk, past any gate or middleware."""
        file = self._inside(path)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)

    def read(self, path: str) -> str:
        """Reads a text file straight from the disk, past any gate or middleware."""
        return self._inside(path).read_bytes().decode()

    def files(self) -> list[str]:
        """Every file, at any depth, sorted."""
        found = (each for each in self.root.rglob("*") if each.is_file())
        return sorted(each.relative_to(self.root).as_posix() for each in found)

    def _inside(self, path: str) -> Path:
        if not (file := (self.root / path).resolve()).is_relative_to(self.root):
            raise ValueError(f"{path!r} is outside the test's workspace")
        return file


class FilesystemHarness(WorkspaceHarness):
    """`fs` and `backend` go through the middleware. `read`, `write` and `files` go straight to the disk."""

    def __init__(self, root: Path, middleware: Callable[[FilesystemBackend], FilesystemBackend]) -> None:
        self.backend = middleware(LocalFilesystem())
        if self.backend is None:
            raise TypeError("the middleware returned None: it must return a backend")
        super().__init__(root, backend=self.backend)

    def path(self, name: str) -> str:
        """The absolute path, which is what a backend's methods take."""
        return str(self.root / name)

    def assert_forwards_all(self) -> None:
        """Fails if a method was dropped. A missing optional one would silently turn a feature off."""
        methods = (name for name in vars(LocalFilesystem) if not name.startswith("_"))
        if dropped := [name for name in methods if not callable(getattr(self.backend, name, None))]:
            raise AssertionError(f"the middleware drops these methods of the backend: {', '.join(dropped)}")
