"""A filesystem middleware around the local backend."""

from collections.abc import Callable
from pathlib import Path

from b4run.workspace import FilesystemBackend, LocalFilesystem

from .workspace import WorkspaceHarness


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
