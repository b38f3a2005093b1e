"""Makes a sandbox's files and shell of one `Execute`, and helps a provider to write that."""

import asyncio
import time
from collections.abc import Sequence

from ..errors import B4Error
from ..workspace.backends import BackendContext, CommandResult
from ..workspace.processes import Output
from .files import SandboxFilesystem
from .provider import WORKSPACE, Execute, Execution, SandboxHandle, SandboxPolicy

__all__ = ["TIMED_OUT", "Capture", "handle_for", "supervised"]

TIMED_OUT = 124
_OUTPUT_BYTES = 256 * 1024
_FILE_SECONDS = 60  # a short limit for commands is not meant for the file tools
_POLL_SECONDS = 0.05
_SHELL = """
for bash in "$(command -v bash)" /bin/bash; do
  [ -x "$bash" ] && exec "$bash" --noprofile --norc -c -- "$1"
done
exec /bin/sh -c -- "$1"
"""
# Descriptors 3 and 4 carry stdin and stderr past the shells, whose notices ("Killed") are dropped.
_SUPERVISOR = f"""
setsid=$(PATH="/usr/bin:/bin:$PATH"; command -v setsid) || {{ echo "setsid: not found" >&2; exit 127; }}
exec 3<&0 4>&2 2>/dev/null
late=
trap late=1 USR1
"$setsid" /bin/sh -c "$@" &
wait $!
code=$?
kill -9 -$!
[ -z "$late" ] || code={TIMED_OUT}
exit $code
"""
_GROUP = """
size=$1 seconds=$2 tools="/usr/bin:/bin:$PATH"
shift 2
{ PATH=$tools; sleep "$seconds"; kill -s USR1 $PPID; kill -9 0; } >/dev/null 3<&- 4>&- &
{ PATH=$tools; [ "$size" = 0 ] || head -c "$size" <&3; { read -r _ <&3; kill -9 0; } >/dev/null & } 4>&- |
  exec "$@" 2>&4 3<&- 4>&-
"""


def handle_for(execute: Execute, policy: SandboxPolicy, workspace_root: str = WORKSPACE) -> SandboxHandle:
    files = SandboxFilesystem(execute, max(policy.timeout_seconds, _FILE_SECONDS))
    return SandboxHandle(files, _Shell(execute, policy.timeout_seconds), workspace_root)


def supervised(argv: Sequence[str], *, stdin_bytes: int, timeout_seconds: float) -> list[str]:
    """Wraps `argv` for an API that can neither signal a program nor close only its stdin.

    Always attach stdin, send `stdin_bytes` bytes, and leave it open: the program sees the end of its
    input after those. To cancel, send a newline or close the connection. The program's process group is
    killed then, when the program ends, and when time runs out (exit code 124).
    """
    limits = [str(stdin_bytes), f"{timeout_seconds:.3f}"]
    return ["/bin/sh", "-c", _SUPERVISOR, "sh", _GROUP, "sh", *limits, *argv]


class Capture:
    """Give chunks to `stdout.add` and `stderr.add`. Past `max_bytes`, a note replaces the middle."""

    def __init__(self, max_bytes: int) -> None:
        self.stdout = Output(max_bytes)
        self.stderr = Output(max_bytes)

    def execution(self, exit_code: int) -> Execution:
        truncated = bool(self.stdout.dropped or self.stderr.dropped)
        return Execution(self.stdout.content(), self.stderr.content(), exit_code, truncated)


class _Shell:
    def __init__(self, execute: Execute, timeout_seconds: float) -> None:
        self._execute = execute
        self._timeout = timeout_seconds

    async def run_command(self, command: str, ctx: BackendContext) -> CommandResult:
        if "\0" in command:
            raise ValueError("embedded null byte")
        began = time.monotonic()
        done = await self._run(["/bin/sh", "-c", _SHELL, "sh", command], ctx)
        stdout, stderr = done.stdout.decode(errors="replace"), done.stderr.decode(errors="replace")
        if done.truncated and "[Output truncated" not in stdout + stderr:  # `Capture` says it in place
            stderr += "\n[Output truncated.]"
        if done.exit_code == TIMED_OUT and time.monotonic() - began >= self._timeout:
            stderr += f"\n[The command timed out after {self._timeout:g} seconds, and was killed.]"
        return {"stdout": stdout, "stderr": stderr, "exit_code": done.exit_code}

    async def _run(self, argv: Sequence[str], ctx: BackendContext) -> Execution:
        task = asyncio.ensure_future(
            self._execute(argv, stdin=b"", timeout_seconds=self._timeout, max_bytes=_OUTPUT_BYTES)
        )
        try:
            while not ctx.cancelled.is_set():
                if (await asyncio.wait([task], timeout=_POLL_SECONDS))[0]:
                    return task.result()
            raise B4Error("The run was cancelled.")
        finally:
            if task.cancel():
                await asyncio.wait([task])
