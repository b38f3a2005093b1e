"""An owner's files laid over the shared ones, through any filesystem backend."""

import asyncio
import contextlib
import errno
import os
import stat
from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from ..api.backends import BackendContext, FilesystemBackend
from ..support import workers
from . import outputs
from .layout import Layout

_MOST_LINKS = 40
_MISSING = (FileNotFoundError, NotADirectoryError)


class Overlay:
    """For one operation. It takes paths that `resolve` gave, and asks for no permission."""

    def __init__(self, backend: FilesystemBackend, ctx: BackendContext, layout: Layout) -> None:
        self.backend = backend
        self.ctx = ctx
        self.layout = layout
        self._removed: set[str] = set()

    async def resolve(self, path: str) -> str:
        """With every link followed. What is in the workspace is given as a path in the shared folder."""
        layout = self.layout
        path = os.path.join(layout.root, path)
        if not layout.key:
            return await self._real(path)
        if layout.own:
            self._removed = await asyncio.to_thread(layout.removed)
            path = os.path.normpath(path)  # or `..` would lead out of the owner's folder, not the shared one
        for _ in range(_MOST_LINKS):
            path = layout.in_root(path)
            own = layout.in_own(path)
            if own and (real := await self._real(own)) != own:
                path = real
            elif self._is_removed(path) or (real := await self._real(path)) == path:
                return path
            else:
                path = real
        raise _error(errno.ELOOP, path)

    async def read(self, read: Callable[..., Any], path: str, max_bytes: float | None) -> Any:
        if own := self.layout.in_own(path):
            try:
                return await workers.call(read, own, self.ctx, max_bytes=max_bytes)
            except Exception as error:
                if not await self._is_missing(own, error):
                    raise
            if self._is_removed(path):
                raise _error(errno.ENOENT, path)
        return await workers.call(read, path, self.ctx, max_bytes=max_bytes)

    async def write(self, path: str, content: str) -> None:
        own = self.layout.in_own(path)
        mode = await asyncio.to_thread(self._shared_mode, path, own) if own else None
        await workers.call(self.backend.write_file, own or path, content, self.ctx)
        if own and mode is not None:
            with contextlib.suppress(OSError):  # the backend may keep it elsewhere
                await asyncio.to_thread(os.chmod, own, mode)

    async def list_dir(self, path: str) -> list[str]:
        layout = self.layout
        own = await self._names(folder) if (folder := layout.in_own(path)) else None
        if self._is_removed(path) and own is None:
            raise _error(errno.ENOTDIR if folder and await self._exists(folder) else errno.ENOENT, path)
        if own is None:
            names = list(await workers.call(self.backend.list_dir, path, self.ctx))
        else:
            names = await self._names(path) or []
        if folder:
            names = sorted({*(each for each in names if self._shows(f"{path}/{each}")), *(own or ())})
        return [each for each in names if layout.is_listed(os.path.join(path, each))]

    async def erase(self, path: str) -> None:
        """Every file at or below a path of the backend. No link is followed."""
        if await self._real(path) != path:
            if hasattr(self.backend, "remove_file"):
                await outputs.erase(self.backend, path, self.ctx)
            return
        try:
            names = await workers.call(self.backend.list_dir, path, self.ctx)
        except Exception:  # backends differ in what they raise for a file
            names = []
        for name in names:
            await self.erase(os.path.join(path, name))
        if not names and path != self.layout.owner_folder:
            with contextlib.suppress(IsADirectoryError, PermissionError):  # an empty folder
                await outputs.erase(self.backend, path, self.ctx)

    def _shows(self, shared: str) -> bool:
        """Whatever else is in the shared `tool-outputs/` may be any user's."""
        if shared.casefold().startswith(f"{self.layout.outputs}/".casefold()):
            return outputs.is_output(shared)
        return not self._is_removed(shared)

    def _is_removed(self, path: str) -> bool:
        if not (self._removed and self.layout.in_own(path)):
            return False
        relative = PurePosixPath(path).relative_to(self.layout.root)
        return any(str(each) in self._removed for each in (relative, *relative.parents))

    def _shared_mode(self, path: str, own: str) -> int | None:
        """The mode for the owner's first version of a file. Raises if the shared folder would."""
        if os.path.lexists(own) or self._is_removed(path):
            return None
        try:
            mode = os.stat(path).st_mode
        except FileNotFoundError:
            return None
        except NotADirectoryError:
            if os.path.isdir(os.path.dirname(own)):
                return None
            raise
        if stat.S_ISDIR(mode):
            raise _error(errno.EISDIR, path)
        return mode & 0o777 | stat.S_IWUSR

    async def _real(self, path: str) -> str:
        # Normalised for a backend that has no links, and so returns the path as it is.
        real: str = await workers.call(self.backend.real_path, path, self.ctx)
        return os.path.normpath(real)

    async def _names(self, folder: str) -> list[str] | None:
        try:
            return list(await workers.call(self.backend.list_dir, folder, self.ctx))
        except Exception as error:
            if await self._is_missing(folder, error):
                return None
            raise

    async def _is_missing(self, path: str, error: Exception) -> bool:
        """A backend may have an error of its own for that, which only a listing tells from a failure."""
        return isinstance(error, _MISSING) or not await self._exists(path)

    async def _exists(self, path: str) -> bool:
        folder, name = os.path.split(path)
        return path == self.layout.root or name in (await self._names(folder) or ())


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)
