"""What a backend must provide. It is called only after the permission gate, with resolved paths."""

import os
import threading
from typing import NamedTuple, Protocol, TypedDict

StrPath = str | os.PathLike[str]


class BackendContext(NamedTuple):
    """What a backend is told about a call.

    Attributes:
        workspace_root: The workspace's absolute path. For a command, it differs by owner.
        thread_id: The thread that the call is for.
        cancelled: Set when the run is cancelled.
    """

    workspace_root: str
    thread_id: str
    cancelled: threading.Event


class FileStat(NamedTuple):
    """What `stat_file` returns.

    Attributes:
        size: In bytes.
        modified: In seconds since the epoch.
    """

    size: int
    modified: float


class CommandResult(TypedDict):
    """What a command printed, and its exit code, which is 124 if its time ran out."""

    stdout: str
    stderr: str
    exit_code: int


class FilesystemBackend(Protocol):
    """Carries out file operations, after the permission gate and with resolved absolute paths.

    An owner's files have paths in `.b4-private/`, under the same `workspace_root` for everyone.

    Four async methods are optional. `read_binary_file(path, ctx, *, max_bytes)` serves
    `ctx.fs.read_binary_file`. `stat_file(path, ctx)`, which returns a `FileStat`, and `remove_file(path,
    ctx)` let old tool outputs be deleted; without the second, a deleted thread's files are emptied
    instead. `touch_file(path, ctx)` keeps an output that was read for longer.
    """

    async def real_path(self, path: str, ctx: BackendContext) -> str:
        """The absolute path, whether or not the file exists. The gate relies on it to follow every link."""

    async def read_file(self, path: str, ctx: BackendContext, *, max_bytes: float | None = None) -> str:
        """A file over `max_bytes`, or else over the backend's own limit, is an error."""

    async def write_file(self, path: str, content: str, ctx: BackendContext) -> object:
        """Creates the folders above it. What it returns is ignored."""

    async def list_dir(self, path: str, ctx: BackendContext) -> list[str]:
        """Names, without their folder."""


class ExecBackend(Protocol):
    """Runs commands, after the permission gate.

    If both backends work on another machine, b4c runs commands of its own there to copy the shared files
    into an owner's folder, and to remove the unchanged copies. That needs `test`, `cp`, `find` and `cmp`.
    An owner's commands then run one at a time, and a shared file that one deletes comes back. With
    `"shared": True`, they run in the shared folder, and see every thread's offloaded results.
    """

    async def run_command(self, command: str, ctx: BackendContext) -> CommandResult:
        """Runs it with bash, in `ctx.workspace_root`."""


class Written(TypedDict):
    bytes_written: int


class WorkspaceFs:
    """`ctx.fs`. A relative path starts at the workspace. One that ends up outside it needs permission.

    It also works without a `workspace/` folder. A missing file raises `FileNotFoundError`, and a refusal
    `b4run.permissions.Denied`.
    """

    async def read_file(self, path: StrPath, *, max_bytes: float | None = None) -> str:
        """UTF-8 text. A file over `max_bytes`, by default 256 KiB, is an error."""
        raise NotImplementedError

    async def read_binary_file(self, path: StrPath, *, max_bytes: float | None = None) -> bytes:
        """The file's bytes, with the same limit as `read_file`."""
        raise NotImplementedError

    async def write_file(self, path: StrPath, content: str) -> Written:
        """Creates the folders above it."""
        raise NotImplementedError

    async def list_dir(self, path: StrPath = ".") -> list[str]:
        """The names in a folder, sorted."""
        raise NotImplementedError
