"""What a backend must provide. It is called only after the permission gate, with resolved paths."""

import os
import threading
from typing import NamedTuple, Protocol, TypedDict

StrPath = str | os.PathLike[str]


class BackendContext(NamedTuple):
    workspace_root: str
    thread_id: str
    cancelled: threading.Event


class FileStat(NamedTuple):
    size: int
    modified: float  # seconds since the epoch


class CommandResult(TypedDict):
    stdout: str
    stderr: str
    exit_code: int


class FilesystemBackend(Protocol):
    """A backend may also have these methods of `LocalFilesystem`.

    `read_binary_file` serves `ctx.fs.read_binary_file`. With `stat_file` and `remove_file`, old tool
    outputs are deleted, and with `touch_file`, reading one keeps it for longer.
    """

    async def real_path(self, path: str, ctx: BackendContext) -> str:
        """The absolute path with every link followed, whether or not the file exists."""

    async def read_file(self, path: str, ctx: BackendContext, *, max_bytes: float | None = None) -> str:
        """A file over `max_bytes`, or else over the backend's own limit, is an error."""

    async def write_file(self, path: str, content: str, ctx: BackendContext) -> object:
        """Creates the folders above it. What it returns is ignored."""

    async def list_dir(self, path: str, ctx: BackendContext) -> list[str]:
        """Names, without their folder."""


class ExecBackend(Protocol):
    async def run_command(self, command: str, ctx: BackendContext) -> CommandResult:
        """Runs it with bash, in `ctx.workspace_root`."""


class Written(TypedDict):
    bytes_written: int


class WorkspaceFs:
    """`ctx.fs`. A relative path starts at the workspace. One that ends up outside it needs permission."""

    async def read_file(self, path: StrPath, *, max_bytes: float | None = None) -> str:
        """UTF-8 text. A file over `max_bytes`, by default 256 KiB, is an error."""
        raise NotImplementedError

    async def read_binary_file(self, path: StrPath, *, max_bytes: float | None = None) -> bytes:
        raise NotImplementedError

    async def write_file(self, path: StrPath, content: str) -> Written:
        """Creates the folders above it."""
        raise NotImplementedError

    async def list_dir(self, path: StrPath = ".") -> list[str]:
        raise NotImplementedError
