"""Gives an empty sandbox a copy of the app's `workspace/`."""

import asyncio
import base64
import io
import os
import tarfile

from ..errors import B4Error
from ..support import workers
from ..workspace import BackendContext
from .provider import SandboxHandle

# Backends write only text, and one archive is one round trip. It stays until the copy is whole.
_ARCHIVE = ".b4-seed"
_UNPACK = f"set -o pipefail; base64 -d < {_ARCHIVE} | tar -xzf - && rm {_ARCHIVE}"
_OF_A_NEW_VOLUME = {"lost+found"}


async def seed(handle: SandboxHandle, folder: str, ctx: BackendContext) -> None:
    if not await asyncio.to_thread(lambda: os.path.isdir(folder) and os.listdir(folder)):
        return
    files, root = handle.filesystem, handle.workspace_root
    present = set(await workers.call(files.list_dir, root, ctx)) - _OF_A_NEW_VOLUME
    if present and _ARCHIVE not in present:
        return
    archive = await asyncio.to_thread(_pack, folder)
    if unpack := getattr(files, "unpack_archive", None):  # of a sandbox that runs no programs
        await workers.call(unpack, archive, ctx)
        return
    await workers.call(files.write_file, f"{root}/{_ARCHIVE}", base64.b64encode(archive).decode(), ctx)
    done = await workers.call(handle.exec.run_command, _UNPACK, ctx)
    if done["exit_code"]:
        raise B4Error(f"workspace/ could not be copied in with base64 and tar: {done['stderr'].strip()}")


def _pack(folder: str) -> bytes:
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name in sorted(os.listdir(folder)):
            archive.add(os.path.join(folder, name), name, filter=_for_any_user)
    return packed.getvalue()


def _for_any_user(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """A bundle is often deployed read-only, and its owner means nothing in a sandbox."""
    member.mode = 0o755 if member.isdir() or member.mode & 0o100 else 0o644
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member
