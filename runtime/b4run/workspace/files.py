"""This machine's files."""

import asyncio
import contextlib
import errno
import fcntl
import os
import secrets
import shutil
import stat
from collections.abc import Iterator

from ..api.backends import BackendContext, FileStat
from ..errors import B4Error

_CHUNK = 1 << 20
_MOST_PASSES = 8


class FileTooLarge(B4Error):
    """A file is over the limit for one read."""


class LocalFilesystem:
    """The files of the server's machine. A write is atomic, and keeps the file's mode.

    Args:
        max_file_bytes: The limit for a read that names none.
    """

    def __init__(self, *, max_file_bytes: float = 256 * 1024) -> None:
        self._limit = max_file_bytes

    async def real_path(self, path: str, ctx: BackendContext) -> str:
        return await asyncio.to_thread(resolve, path)

    async def read_file(self, path: str, ctx: BackendContext, *, max_bytes: float | None = None) -> str:
        return as_text(path, await self.read_binary_file(path, ctx, max_bytes=max_bytes))

    async def read_binary_file(
        self, path: str, ctx: BackendContext, *, max_bytes: float | None = None
    ) -> bytes:
        return await asyncio.to_thread(read, path, self._limit if max_bytes is None else max_bytes)

    async def write_file(self, path: str, content: str, ctx: BackendContext) -> None:
        await asyncio.to_thread(write, path, content.encode(errors="replace"))

    async def list_dir(self, path: str, ctx: BackendContext) -> list[str]:
        return sorted(await asyncio.to_thread(lambda: os.listdir(path)))

    async def stat_file(self, path: str, ctx: BackendContext) -> FileStat:
        found = await asyncio.to_thread(os.lstat, path)
        return FileStat(found.st_size, found.st_mtime)

    async def remove_file(self, path: str, ctx: BackendContext) -> None:
        await asyncio.to_thread(os.unlink, path)

    async def touch_file(self, path: str, ctx: BackendContext) -> None:
        await asyncio.to_thread(os.utime, path)


def as_text(path: str, content: bytes) -> str:
    try:
        return content.decode()
    except UnicodeDecodeError:
        raise B4Error(f"{path} is not UTF-8 text.") from None


def too_large(path: str, limit: float) -> FileTooLarge:
    return FileTooLarge(f"{path} is too large: the limit for a read is {limit:.0f} bytes.")


def resolve(path: str) -> str:
    """Before Python 3.13, `realpath` stops following links at a loop, as in `loop/../link`."""
    for _ in range(_MOST_PASSES):
        path, before = os.path.realpath(path), path
        if path == before:
            return path
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)


def read(path: str, limit: float) -> bytes:
    """`path` is resolved, so a link there was put in after the gate looked."""
    _require_file(path, os.lstat(path).st_mode)  # first, because opening a device can have effects
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW), "rb") as file:
        _require_file(path, os.fstat(file.fileno()).st_mode)
        content = bytearray()
        while chunk := file.read(_CHUNK):  # the size on record can be wrong, or grow
            content += chunk
            if len(content) > limit:
                raise too_large(path, limit)
    return bytes(content)


def write(path: str, content: bytes) -> None:
    mode = None
    with contextlib.suppress(FileNotFoundError):
        mode = os.lstat(path).st_mode
        _require_file(path, mode)
        if not os.access(path, os.W_OK):  # a rename would ignore that
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    folder = os.path.dirname(path)
    os.makedirs(folder, exist_ok=True)
    draft = os.path.join(folder, f".b4-{secrets.token_hex(8)}.tmp")
    try:
        with open(draft, "xb") as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode & 0o777)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(draft)
        raise


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """Keeps out other threads and processes. The system releases it if this one dies."""
    with open(path, "ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _require_file(path: str, mode: int) -> None:
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), path)
    if not stat.S_ISREG(mode):
        raise B4Error(f"{path} is not a regular file.")


def remove_tree(path: str) -> None:
    """No link is followed, and a folder that a command has locked is opened again."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        if not stat.S_ISDIR(os.lstat(path).st_mode):
            os.unlink(path)
            return
        try:
            shutil.rmtree(path)
        except PermissionError:
            os.chmod(path, stat.S_IRWXU)
            for name in os.listdir(path):
                remove_tree(f"{path}/{name}")
            os.rmdir(path)


def sweep_checkouts(checkouts: str) -> None:
    """Deletes the checkouts that a process left when it died."""
    if not os.path.isdir(checkouts):
        return
    with locked(f"{checkouts}.lock"):
        for name in os.listdir(checkouts):
            # A live one is locked, or has just been renamed.
            with (
                contextlib.suppress(BlockingIOError, FileNotFoundError, NotADirectoryError),
                open(f"{checkouts}/{name}/lock", "ab") as lock,
            ):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                remove_tree(f"{checkouts}/{name}")
