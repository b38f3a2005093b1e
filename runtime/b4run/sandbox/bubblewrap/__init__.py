"""`BubblewrapSandbox`: a folder for each thread, and new namespaces for each call, so it needs no daemon."""

import asyncio
import contextlib
import fcntl
import functools
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ...api.sandbox_provider import Preflight, SandboxHandle, SandboxPolicy
from ...contract.codes import Code
from ...errors import B4Error
from ...support.data_folder import data_folder
from ..policy import unenforced_list
from ..shell import handle_for
from .process import LEASE, execute, unavailable

_START_SECONDS = 30


class BubblewrapSandbox:
    """Linux namespaces, by way of `bwrap`. Each thread's files are in `B4_DATA_DIR/sandboxes`."""

    async def acquire(self, name: str, policy: SandboxPolicy) -> SandboxHandle:
        try:
            await _start(_folder(name), policy)
        except OSError as error:
            raise unavailable(error) from error
        return handle_for(functools.partial(execute, _folder(name), policy), policy)

    async def release(self, name: str) -> None:
        await asyncio.to_thread(_clear, _folder(name), "tmp")

    async def destroy(self, name: str) -> None:
        await asyncio.to_thread(_clear, _folder(name), "")

    async def preflight(self, policy: SandboxPolicy) -> Preflight:
        if why := unenforced_list(self, policy):
            return Preflight(False, why)
        warnings = tuple(_unenforced(policy))
        try:
            with tempfile.TemporaryDirectory(prefix="b4-preflight-") as data:
                await _start(Path(data, "sandboxes", "trial"), policy)
        except (OSError, B4Error) as error:
            return Preflight(False, str(error).removeprefix(f"{Code.SANDBOX_UNAVAILABLE}: "), warnings)
        return Preflight(True, "bubblewrap started a sandbox.", warnings)


def _unenforced(policy: SandboxPolicy) -> Iterator[str]:
    for control in ("cpus", "disk_gb"):
        if getattr(policy, control) is not None:
            yield f"Bubblewrap cannot enforce {control}."
    for control in ("drop_all_capabilities", "no_new_privileges", "read_only_root_filesystem"):
        if not getattr(policy, control):
            yield f"Bubblewrap cannot turn off {control}, so it stays on."


def _folder(name: str) -> Path:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise B4Error(f"{name!r} is not the name of a sandbox.")
    return (data_folder() / "sandboxes" / name).absolute()


async def _start(folder: Path, policy: SandboxPolicy) -> None:
    if not sys.platform.startswith("linux"):
        raise unavailable("bubblewrap runs only on Linux. Use DockerSandbox here.")
    folder.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(exist_ok=True)
    folder.chmod(0o711)
    argv = ["/bin/sh", "-c", "/bin/true && :"]  # forks, as every file tool does
    done = await execute(folder, policy, argv, stdin=b"", timeout_seconds=_START_SECONDS, max_bytes=4096)
    if done.exit_code:
        said = done.stderr.decode(errors="replace").strip()
        raise unavailable(f"a trial command ended with exit code {done.exit_code}. {said}")


def _clear(folder: Path, part: str) -> None:
    """Ends the calls that run in any process of the server, then removes `part` of the folder."""
    with contextlib.suppress(FileNotFoundError), open(folder / LEASE, "rb") as lease:
        (folder / LEASE).unlink(missing_ok=True)
        fcntl.flock(lease, fcntl.LOCK_EX)
    if (target := folder / part).exists():
        # Unlike `rmtree`, these cope with locked folders and any depth. Neither follows a link.
        subprocess.run(["/bin/chmod", "-R", "u+rwX", target], capture_output=True, check=False)
        removal = subprocess.run(["/bin/rm", "-rf", target], capture_output=True, check=False)
        if removal.returncode:
            raise B4Error(f"A sandbox's files cannot be removed: {removal.stderr.decode(errors='replace')}")
