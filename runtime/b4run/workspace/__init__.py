"""The backends behind the workspace's tools and `ctx.fs`, for `Config(backends=...)`."""

from typing import TYPE_CHECKING

from ..api.backends import BackendContext, CommandResult, ExecBackend, FileStat, FilesystemBackend
from .files import LocalFilesystem
from .middleware import compose, with_exec_logging, with_filesystem_logging

if TYPE_CHECKING:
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


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name):
        if name != "LocalExec":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from .processes import LocalExec  # an app that can run no command does not bundle it

        return LocalExec
