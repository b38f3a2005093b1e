"""Runs one program under bubblewrap, and watches its time, its memory and its lease."""

import asyncio
import contextlib
import fcntl
import os
import re
import signal
import subprocess
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from ...api.sandbox_provider import Execution, SandboxPolicy
from ...contract.codes import Code
from ...errors import B4Error
from ...workspace.processes import Output
from ..shell import TIMED_OUT, Capture
from . import walls

LEASE = "lease"  # each running call holds a shared lock on this file, and ends when it is deleted
_POLL_SECONDS = 0.1
_KILLED = 128 + signal.SIGKILL
_ADVICE = (
    "It needs bubblewrap 0.8 or later, and a kernel that lets an ordinary user make user namespaces. "
    "Most containers forbid that."
)
_HELD = re.compile(rb"^(?:Pss_Anon|Pss_Shmem|SwapPss): +(\d+) kB", re.MULTILINE)  # a shared page counts once


def _memory_bytes(leader: int) -> int:
    """How much memory a process and its descendants hold, from Linux's /proc."""
    children = defaultdict(list)
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):  # it has ended
            parent = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(pid))
    total, family = 0, [leader]
    for member in family:
        family += children.pop(member, [])
        with contextlib.suppress(OSError):
            total += sum(map(int, _HELD.findall(Path(f"/proc/{member}/smaps_rollup").read_bytes())))
    return total * 1024


def unavailable(cause: object) -> B4Error:
    return B4Error(f"The bubblewrap sandbox cannot start: {cause}", Code.SANDBOX_UNAVAILABLE)


def _open_up(folder: Path) -> None:
    for part in (folder / "workspace", folder / "tmp"):
        part.mkdir(exist_ok=True)
        part.chmod(0o700)  # a command may have locked itself out
        if os.geteuid() == 0:
            os.chown(part, walls.NOBODY, walls.NOBODY)


async def execute(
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
            lease = stack.enter_context(open(folder / LEASE, "ab"))
            fcntl.flock(lease, fcntl.LOCK_SH)
            _open_up(folder)
            status = hold(b"")
            start = walls.command(folder, policy, status, hold)
        except (OSError, ValueError) as error:
            raise unavailable(f"{error}.") from error
        # The sandbox can read bwrap's own environment, so that is empty. A new session has no terminal.
        pipe = subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            *start, *argv, stdin=pipe, stdout=pipe, stderr=pipe, env={}, pass_fds=held, start_new_session=True
        )
        assert process.stdin and process.stdout and process.stderr
        if not process.stdin.is_closing():  # a quick program has ended by now, and uvloop would raise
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
            raise unavailable(f"{capture.stderr.text().strip().rstrip('.')}. {_ADVICE}{root}")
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
        if memory_mb and await asyncio.to_thread(_memory_bytes, pid) > memory_mb << 20:
            return _KILLED, f"\n[The command used more than {memory_mb} MB of memory, and was killed.]"
    return None


async def _drain(stream: asyncio.StreamReader, output: Output) -> None:
    while chunk := await stream.read(1 << 20):
        output.add(chunk)
