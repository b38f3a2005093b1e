"""A sandbox that needs no daemon: each call starts bubblewrap over the thread's folder."""

import asyncio
import contextlib
import fcntl
import functools
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..contract.codes import Code
from ..errors import B4Error
from ..workspace.processes import Output
from . import usage, walls
from .provider import Execution, Preflight, SandboxHandle, SandboxPolicy
from .shell import TIMED_OUT, Capture, handle_for

_LEASE = "lease"  # each running call holds a shared lock on this file, and ends when it is deleted
_POLL_SECONDS = 0.1
_START_SECONDS = 30
_KILLED = 128 + signal.SIGKILL
_ADVICE = (
    "It needs bubblewrap 0.8 or later, and a kernel that lets an ordinary user make user namespaces. "
    "Most containers forbid that."
)


class BubblewrapSandbox:
    """Linux namespaces, by way of `bwrap`. Each thread's files are in `B4_DATA_DIR/sandboxes`."""

    async def acquire(self, name: str, policy: SandboxPolicy) -> SandboxHandle:
        try:
            await _start(_folder(name), policy)
        except OSError as error:
            raise _unavailable(error) from error
        return handle_for(functools.partial(_execute, _folder(name), policy), policy)

    async def release(self, name: str) -> None:
        await asyncio.to_thread(_clear, _folder(name), "tmp")

    async def destroy(self, name: str) -> None:
        await asyncio.to_thread(_clear, _folder(name), "")

    async def preflight(self, policy: SandboxPolicy) -> Preflight:
        warnings = tuple(_unenforced(policy))
        try:
            with tempfile.TemporaryDirectory(prefix="b4-preflight-") as data:
                await _start(Path(data, "sandboxes", "trial"), policy)
        except (OSError, B4Error) as error:
            return Preflight(False, str(error).removeprefix(f"{Code.SANDBOX_UNAVAILABLE}: "), warnings)
        return Preflight(True, "bubblewrap started a sandbox.", warnings)


def _unenforced(policy: SandboxPolicy) -> Iterator[str]:
    if policy.network == "allow" and policy.denylist:
        yield (
            f"Bubblewrap cannot enforce the network denylist ({', '.join(policy.denylist)}): commands reach "
            'all that the server can, its loopback ports included. Use the mode "deny" to close the network.'
        )
    for control in ("cpus", "disk_gb"):
        if getattr(policy, control) is not None:
            yield f"Bubblewrap cannot enforce {control}."
    for control in ("drop_all_capabilities", "no_new_privileges", "read_only_root_filesystem"):
        if not getattr(policy, control):
            yield f"Bubblewrap cannot turn off {control}, so it stays on."


def _unavailable(cause: object) -> B4Error:
    return B4Error(f"The bubblewrap sandbox cannot start: {cause}", Code.SANDBOX_UNAVAILABLE)


def _folder(name: str) -> Path:
    if not re.fullmatch(r"[\w-]+", name, re.ASCII):
        raise B4Error(f"{name!r} is not the name of a sandbox.")
    return Path(os.environ.get("B4_DATA_DIR") or ".b4/data", "sandboxes", name).absolute()


async def _start(folder: Path, policy: SandboxPolicy) -> None:
    if not sys.platform.startswith("linux"):
        raise _unavailable("bubblewrap runs only on Linux. Use DockerSandbox here.")
    folder.parents[1].mkdir(mode=0o700, parents=True, exist_ok=True)
    folder.parent.mkdir(mode=0o700, exist_ok=True)
    folder.mkdir(exist_ok=True)
    folder.chmod(0o711)
    argv = ["/bin/sh", "-c", "/bin/true && :"]  # forks, as every file tool does
    done = await _execute(folder, policy, argv, stdin=b"", timeout_seconds=_START_SECONDS, max_bytes=4096)
    if done.exit_code:
        said = done.stderr.decode(errors="replace").strip()
        raise _unavailable(f"a trial command ended with exit code {done.exit_code}. {said}")


def _clear(folder: Path, part: str) -> None:
    """Ends the calls that run in any process of the server, then removes `part` of the folder."""
    with contextlib.suppress(FileNotFoundError), open(folder / _LEASE, "rb") as lease:
        (folder / _LEASE).unlink(missing_ok=True)
        fcntl.flock(lease, fcntl.LOCK_EX)
    if (target := folder / part).exists():
        # Unlike `rmtree`, these cope with locked folders and any depth. Neither follows a link.
        subprocess.run(["/bin/chmod", "-R", "u+rwX", target], capture_output=True, check=False)
        removal = subprocess.run(["/bin/rm", "-rf", target], capture_output=True, check=False)
        if removal.returncode:
            raise B4Error(f"A sandbox's files cannot be removed: {removal.stderr.decode(errors='replace')}")


def _open_up(folder: Path) -> None:
    for part in (folder / "workspace", folder / "tmp"):
        part.mkdir(exist_ok=True)
        part.chmod(0o700)  # a command may have locked itself out
        if os.geteuid() == 0:
            os.chown(part, walls.NOBODY, walls.NOBODY)


async def _execute(
    folder: Path,
    policy: SandboxPolicy,
    argv: Sequence[str],
    *,
    stdin: bytes,
    timeout_seconds: float,
    max_bytes: int,
) -> Execution:
    with contextlib.ExitStack() as stack:
        held: list[int] = []

        def hold(content: bytes) -> int:
            file = stack.enter_context(open(os.memfd_create("b4"), "w+b"))
            file.write(content)
            file.seek(0)
            held.append(file.fileno())
            return file.fileno()

        try:
            lease = stack.enter_context(open(folder / _LEASE, "ab"))
            fcntl.flock(lease, fcntl.LOCK_SH)
            _open_up(folder)
            status = hold(b"")
            start = walls.command(folder, policy, status, hold)
        except (OSError, ValueError) as error:
            raise _unavailable(f"{error}.") from error
        # The sandbox can read bwrap's own environment, so that is empty. A new session has no terminal.
        pipe = subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *start, *argv, stdin=pipe, stdout=pipe, stderr=pipe, env={}, pass_fds=held, start_new_session=True
        )
        assert process.stdin and process.stdout and process.stderr
        process.stdin.write(stdin)
        process.stdin.close()
        capture = Capture(max_bytes)
        ended = asyncio.gather(
            _drain(process.stdout, capture.stdout), _drain(process.stderr, capture.stderr), process.wait()
        )
        try:
            verdict = await _watch(ended, process.pid, lease.fileno(), timeout_seconds, policy.memory_mb)
        finally:
            if not ended.done():
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)  # with its first process, the namespace ends
            await ended
        if verdict:
            capture.stderr.add(verdict[1].encode())
            return capture.execution(verdict[0])
        code = await process.wait()
        if code > 0 and b'"exit-code"' not in os.pread(status, 4096, 0):  # the program never ran
            root = " As root, it also needs CAP_SYS_ADMIN." if os.geteuid() == 0 else ""
            raise _unavailable(f"{capture.stderr.text().strip().rstrip('.')}. {_ADVICE}{root}")
        return capture.execution(code if code >= 0 else 128 - code)


async def _watch(
    ended: "asyncio.Future[tuple[None, None, int]]",
    pid: int,
    lease: int,
    seconds: float,
    memory_mb: int | None,
) -> tuple[int, str] | None:
    """Returns when the program ends, or else with an exit code and the reason why it must."""
    deadline = time.monotonic() + seconds
    while not (await asyncio.wait([ended], timeout=_POLL_SECONDS))[0]:
        if time.monotonic() >= deadline:
            return TIMED_OUT, ""
        if os.fstat(lease).st_nlink == 0:
            return _KILLED, "\n[The sandbox was stopped.]"
        if memory_mb and await asyncio.to_thread(usage.memory_bytes, pid) > memory_mb << 20:
            return _KILLED, f"\n[The command used more than {memory_mb} MB of memory, and was killed.]"
    return None


async def _drain(stream: asyncio.StreamReader, output: Output) -> None:
    while chunk := await stream.read(1 << 20):
        output.add(chunk)
