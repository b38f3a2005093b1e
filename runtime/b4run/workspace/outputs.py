"""The files in `tool-outputs/` that hold offloaded results. A file's name says which thread's it is."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
import secrets
import time

from ..api.backends import BackendContext, FileStat, FilesystemBackend
from ..errors import B4Error
from ..support import workers
from .files import LocalFilesystem

FOLDER = "tool-outputs"
MAX_READ_BYTES = 256 << 20
# The tool, the thread's prefix, and a random part. Files from before names had a prefix are still read.
NAME = re.compile(r"[A-Za-z0-9_-]{0,64}-([0-9a-f]{32}|)[0-9a-f]{24}\.txt")


def digest(*values: str | None) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def prefix(thread_id: str, owner: str | None, created_at: str) -> str:
    """The first half depends on the id alone, so that all that an id ever had can be deleted."""
    return digest(thread_id)[:16] + digest(thread_id, owner, created_at)[:16]


def is_output(path: str) -> bool:
    return _parsed(path) is not None


def prefix_of(path: str) -> str | None:
    return found[1] if (found := _parsed(path)) else None


def _parsed(path: str) -> re.Match[str] | None:
    folder, _, name = path.casefold().rpartition("/")  # some disks ignore case
    return NAME.fullmatch(name) if folder.endswith(f"/{FOLDER}") else None


async def save(backend: FilesystemBackend, ctx: BackendContext, prefix: str, tool: str, content: str) -> str:
    """Returns the file's name. Call ids are no part of it: models repeat them, and they can hold anything."""
    name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', tool)[:64]}-{prefix}{secrets.token_hex(12)}.txt"
    await workers.call(backend.write_file, os.path.join(await _folder(backend, ctx), name), content, ctx)
    return name


async def forget(backend: FilesystemBackend, ctx: BackendContext) -> None:
    """Deletes the outputs of the context's thread."""
    folder, start = await _folder(backend, ctx), digest(ctx.thread_id)[:16]
    try:
        names = await workers.call(backend.list_dir, folder, ctx)
    except (FileNotFoundError, LookupError):
        return
    for name in names:
        if f"-{start}" in name and NAME.fullmatch(name):
            await erase(backend, os.path.join(folder, name), ctx)


async def erase(backend: FilesystemBackend, path: str, ctx: BackendContext) -> None:
    """A backend that cannot remove a file can still empty it."""
    with contextlib.suppress(FileNotFoundError):
        if remove := getattr(backend, "remove_file", None):
            await workers.call(remove, path, ctx)
        else:
            await workers.call(backend.write_file, path, "", ctx)


async def collect(
    backend: FilesystemBackend, ctx: BackendContext, *, ttl_seconds: float, max_bytes: int, keep: str
) -> None:
    """Deletes the expired, and then the oldest until the rest fit. `keep` names one that is not read yet."""
    if not (hasattr(backend, "stat_file") and (remove := getattr(backend, "remove_file", None))):
        return
    folder = await _folder(backend, ctx)
    kept = os.path.join(folder, keep)
    files = await _stat_all(backend, folder, ctx)
    total = sum(each.size for each in files.values())
    newest = files[kept].modified if kept in files else time.time()
    for path, (size, modified) in sorted(files.items(), key=lambda item: item[1].modified):
        if (
            path != kept
            and modified <= newest
            and (total > max_bytes or modified < time.time() - ttl_seconds)
        ):
            with contextlib.suppress(OSError):
                await workers.call(remove, path, ctx)
            total -= size


async def _stat_all(backend: FilesystemBackend, folder: str, ctx: BackendContext) -> dict[str, FileStat]:
    names = await workers.call(backend.list_dir, folder, ctx)
    paths = [os.path.join(folder, name) for name in names if NAME.fullmatch(name)]
    files: dict[str, FileStat] = {}

    def stat_here() -> None:
        for path in paths:
            with contextlib.suppress(OSError):
                found = os.lstat(path)
                files[path] = FileStat(found.st_size, found.st_mtime)

    if type(backend) is LocalFilesystem:  # one worker thread for all of them, instead of one for each
        await asyncio.to_thread(stat_here)
        return files
    for path in paths:
        with contextlib.suppress(OSError):  # another process may be collecting too
            files[path] = await workers.call(backend.stat_file, path, ctx)  # type: ignore[attr-defined]
    return files


async def _folder(backend: FilesystemBackend, ctx: BackendContext) -> str:
    folder = os.path.join(await workers.call(backend.real_path, ctx.workspace_root, ctx), FOLDER)
    if await workers.call(backend.real_path, folder, ctx) != folder:
        raise B4Error(f"{FOLDER}/ is a link, and outputs would be open to every thread where it leads.")
    return folder
