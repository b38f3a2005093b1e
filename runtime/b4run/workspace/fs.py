"""`ctx.fs`: the workspace's files, behind the permission gate."""

import contextlib
import os
from collections.abc import Awaitable, Callable
from typing import Any

from ..api.backends import FilesystemBackend, StrPath, WorkspaceFs, Written
from ..contract.codes import Code
from ..errors import B4Error
from ..permissions import Denied, Gate
from ..permissions.subjects import is_within
from ..support import workers
from . import outputs
from .overlay import Overlay


class GatedFs(WorkspaceFs):
    def __init__(
        self, backend: FilesystemBackend, gate: Gate, overlay: Callable[[], Awaitable[Overlay]]
    ) -> None:
        self._backend = backend
        self._gate = gate
        self._overlay = overlay

    async def read_file(self, path: StrPath, *, max_bytes: float | None = None) -> str:
        text: str = await self._read(self._backend.read_file, path, max_bytes)
        return text

    async def read_binary_file(self, path: StrPath, *, max_bytes: float | None = None) -> bytes:
        if (read := getattr(self._backend, "read_binary_file", None)) is None:
            raise B4Error("The filesystem backend cannot read bytes. Give it a `read_binary_file` method.")
        return bytes(await self._read(read, path, max_bytes))

    async def write_file(self, path: StrPath, content: str) -> Written:
        size = len(content.encode(errors="replace"))
        overlay, real = await self._permitted("writeFile", path)
        await overlay.write(real, content)
        return {"bytes_written": size}

    async def list_dir(self, path: StrPath = ".") -> list[str]:
        overlay, real = await self._permitted("listDir", path)
        return await overlay.list_dir(real)

    async def _read(self, read: Callable[..., Any], path: StrPath, max_bytes: float | None) -> Any:
        overlay, real = await self._permitted("readFile", path)
        is_saved = is_within(real, overlay.layout.outputs)
        if max_bytes is None and is_saved:
            max_bytes = outputs.MAX_READ_BYTES
        content = await overlay.read(read, real, max_bytes)
        if is_saved and outputs.is_output(real) and (touch := getattr(self._backend, "touch_file", None)):
            with contextlib.suppress(OSError):
                await workers.call(touch, real, overlay.ctx)
        return content

    async def _permitted(self, operation: str, path: StrPath) -> tuple[Overlay, str]:
        overlay = await self._overlay()
        if "\0" in os.fspath(path):
            raise B4Error("A path cannot contain a NUL character.")
        layout, real = overlay.layout, await overlay.resolve(os.fspath(path))
        # Before the gate, since whoever answers its prompt may be the very user to keep out.
        if layout.is_private(real) or (operation == "writeFile" and not layout.is_listed(real)):
            why = "belongs to another thread, another user or the server"
            raise Denied(f"Permission denied: {os.fspath(path)} {why}.", Code.PERMISSION_DENIED)
        if not is_within(real, layout.root):
            needs_rule = await workers.call(layout.needs_rule, real)
            await self._gate.path(operation, real, needs_rule=needs_rule)
        return overlay, real
