"""The files in `tool-outputs/` that hold offloaded results."""

import contextlib
import os
import re
import secrets
import time

from .. import workers
from ..errors import B4Error
from ..permissions.subjects import is_within
from .backends import BackendContext, FileStat, FilesystemBackend

FOLDER = "tool-outputs"
MAX_READ_BYTES = 256 << 20
_OWN_NAME = re.compile(r"[A-Za-z0-9_-]{0,64}-[0-9a-f]{24}\.txt")


def is_output(path: str, root: str) -> bool:
    folder, name = os.path.split(path)
    return folder == os.path.join(root, FOLDER) and bool(_OWN_NAME.fullmatch(name))


async def save(backend: FilesystemBackend, ctx: BackendContext, tool: str, content: str) -> str:
    """Returns the file's name. Call ids are no part of it: models repeat them, and they can hold anything."""
    name = f"{re.sub(r'[^A-Za-z0-9_-]', '_', tool)[:64]}-{secrets.token_hex(12)}.txt"
    await workers.call(backend.write_file, os.path.join(await _folder(backend, ctx), name), content, ctx)
    return name


async def collect(
    backend: FilesystemBackend, ctx: BackendContext, *, ttl_seconds: float, max_bytes: int, keep: str
) -> None:
    """Deletes the expired, and then the oldest until the rest fit. `keep` names one that is not read yet."""
    stat, remove = getattr(backend, "stat_file", None), getattr(backend, "remove_file", None)
    if not (stat and remove):
        return
    folder = await _folder(backend, ctx)
    kept = os.path.join(folder, keep)
    files: dict[str, FileStat] = {}
    for name in filter(_OWN_NAME.fullmatch, await workers.call(backend.list_dir, folder, ctx)):
        path = os.path.join(folder, name)
        with contextlib.suppress(OSError):  # another process may be collecting too
            files[path] = await workers.call(stat, path, ctx)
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


async def _folder(backend: FilesystemBackend, ctx: BackendContext) -> str:
    root = await workers.call(backend.real_path, ctx.workspace_root, ctx)
    folder: str = await workers.call(backend.real_path, os.path.join(root, FOLDER), ctx)
    if not is_within(folder, root):
        raise B4Error(f"{FOLDER}/ is a link that leaves the workspace.")
    return folder
