"""Middleware is a function from a backend to a backend."""

import functools
import sys
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast

from ..api.backends import BackendContext, ExecBackend, FilesystemBackend
from ..errors import redact
from ..support import workers

Backend = TypeVar("Backend")
Destination = Callable[[Mapping[str, Any]], object]

_FILE_METHODS = {"read_file", "read_binary_file", "write_file", "list_dir", "remove_file"}


def compose(*middleware: Callable[[Backend], Backend]) -> Callable[[Backend], Backend]:
    """Joins several functions from a backend to a backend into one. The first sees each call first."""
    return lambda backend: functools.reduce(lambda inner, wrap: wrap(inner), reversed(middleware), backend)


def with_filesystem_logging(
    destination: Destination | None = None,
) -> Callable[[FilesystemBackend], FilesystemBackend]:
    """Wraps a backend so that it prints the method and path of each read, write, listing and removal.

    Args:
        destination: Receives `{"method", "args"}` instead of stderr, including the content that is
            written.
    """
    return lambda backend: cast(FilesystemBackend, _Logged(backend, _FILE_METHODS, destination))


def with_exec_logging(destination: Destination | None = None) -> Callable[[ExecBackend], ExecBackend]:
    """Reports each command as `{"method", "args"}`, by default on stderr."""
    return lambda backend: cast(ExecBackend, _Logged(backend, {"run_command"}, destination))


class _Logged:
    """It has exactly the methods of the backend inside it, optional ones included."""

    def __init__(self, backend: object, methods: set[str], destination: Destination | None) -> None:
        self._backend = backend
        self._methods = methods
        self._destination = destination or _to_stderr

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method = getattr(self._backend, name)
        if name not in self._methods:
            return method

        async def logged(*args: Any, **kwargs: Any) -> Any:
            shown = [each for each in args if not isinstance(each, BackendContext)]
            await workers.call(self._destination, {"method": name, "args": shown})
            return await workers.call(method, *args, **kwargs)

        return logged


def _to_stderr(entry: Mapping[str, Any]) -> None:
    # Only the path or the command: a file's content does not belong in a log by default.
    print(redact(f"workspace: {entry['method']} {entry['args'][:1]}"), file=sys.stderr)
