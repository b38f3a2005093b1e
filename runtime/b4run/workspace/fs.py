"""`ctx.fs`: the workspace's files, behind the permission gate."""

import contextlib
import os
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple, TypedDict

from .. import workers
from ..errors import B4Error
from ..permissions import Gate
from ..permissions.subjects import is_within
from . import outputs
from .backends import BackendContext, FilesystemBackend

StrPath = str | os.PathLike[str]


class Written(TypedDict):
    bytes_written: int


class _Target(NamedTuple):
    path: str
    root: str
    ctx: BackendContext


class WorkspaceFs:
    """A relative path starts at the workspace. One that ends up outside it needs permission."""

    def __init__(
        self, backend: FilesystemBackend, gate: Gate, context: Callable[[], Awaitable[BackendContext]]
    ) -> None:
        self._backend = backend
        self._gate = gate
        self._context = context

    async def read_file(self, path: StrPath, *, max_bytes: float | None = None) -> str:
        """UTF-8 text. A file over `max_bytes`, by default 256 KiB, is an error."""
        text: str = await self._read(self._backend.read_file, path, max_bytes)
        return text

    async def read_binary_file(self, path: StrPath, *, max_bytes: float | None = None) -> bytes:
        if (read := getattr(self._backend, "read_binary_file", None)) is None:
            raise B4Error("The filesystem backend cannot read bytes. Give it a `read_binary_file` method.")
        return bytes(await self._read(read, path, max_bytes))

    async def write_file(self, path: StrPath, content: str) -> Written:
        """Creates the folders above it."""
        size = len(content.encode(errors="replace"))
        target = await self._permitted("writeFile", path)
        await workers.call(self._backend.write_file, target.path, content, target.ctx)
        return {"bytes_written": size}

    async def list_dir(self, path: StrPath = ".") -> list[str]:
        target = await self._permitted("listDir", path)
        return list(await workers.call(self._backend.list_dir, target.path, target.ctx))

    async def _read(self, read: Callable[..., Any], path: StrPath, max_bytes: float | None) -> Any:
        real, root, ctx = await self._permitted("readFile", path)
        if max_bytes is None and is_within(real, os.path.join(root, outputs.FOLDER)):
            max_bytes = outputs.MAX_READ_BYTES
        content = await workers.call(read, real, ctx, max_bytes=max_bytes)
        if outputs.is_output(real, root) and (touch := getattr(self._backend, "touch_file", None)):
            with contextlib.suppress(OSError):
                await workers.call(touch, real, ctx)
        return content

    async def _permitted(self, operation: str, path: StrPath) -> _Target:
        ctx = await self._context()
        if "\0" in os.fspath(path):
            raise B4Error("A path cannot contain a NUL character.")
        root = await workers.call(self._backend.real_path, ctx.workspace_root, ctx)
        # Normalised for a backend that has no links, and so returns the path as it is.
        real = os.path.normpath(await workers.call(self._backend.real_path, os.path.join(root, path), ctx))
        if not is_within(real, root):
            await self._gate.path(operation, real)
        return _Target(real, root, ctx)
