"""The backends behind the workspace's tools and `ctx.fs`, for `Config(backends=...)`."""

from .backends import BackendContext, CommandResult, ExecBackend, FileStat, FilesystemBackend
from .files import LocalFilesystem
from .middleware import compose, with_exec_logging, with_filesystem_logging
from .processes import LocalExec

__all__ = [
    "BackendContext",
    "CommandResult",
    "ExecBackend",
    "FileStat",
    "FilesystemBackend",
    "LocalExec",
    "LocalFilesystem",
    "compose",
    "with_exec_logging",
    "with_filesystem_logging",
]
