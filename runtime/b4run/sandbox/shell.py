"""Makes a sandbox's files and shell from one `Execute`, and helps a provider to write that.

Files are reached through scripts that run inside the sandbox, so no link can lead to the host. A path is
always an argument, never part of a script. The scripts keep to POSIX sh and to what both coreutils and
BusyBox have.
"""

import asyncio
import errno
import math
import os
import posixpath
import time
from collections.abc import Sequence

from ..api.backends import BackendContext, CommandResult, FileStat
from ..api.sandbox_provider import WORKSPACE, Execute, Execution, SandboxHandle, SandboxPolicy
from ..errors import B4Error
from ..workspace.files import FileTooLarge, as_text, too_large
from ..workspace.processes import Output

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
MAX_FILE_BYTES = 256 * 1024
_ANSWER_BYTES = 16 << 20
_NO_LIMIT = 1 << 60
_NOT_REGULAR = 65
_ERRNOS = {os.strerror(number): number for number in errno.errorcode} | {
    "Too many levels of symbolic links": errno.ELOOP,
    "Symbolic link loop": errno.ELOOP,  # this and the next are musl's words
    "Filename too long": errno.ENAMETOOLONG,
}

_START = f"""
export LC_ALL=C PATH="/usr/bin:/bin:$PATH"
fail() {{ echo ": $1" >&2; exit 1; }}
regular() {{
  kind=$(stat -c %F "$1") || exit
  case $kind in regular*) ;; directory) fail "Is a directory" ;; *) exit {_NOT_REGULAR} ;; esac
}}
"""
_RESOLVE = """
rest=$1/ found= links=0
while [ -n "$rest" ]; do
  part=${rest%%/*} rest=${rest#*/}
  case $part in ""|.) continue ;; ..) found=${found%/*}; continue ;; esac
  if [ -L "$found/$part" ]; then
    [ $((links += 1)) -le 40 ] || fail "Too many levels of symbolic links"
    target=$(readlink -n "$found/$part" && echo /) || exit
    case $target in /*) found= ;; esac
    rest=$target$rest
  else
    found=$found/$part
  fi
done
printf %s "${found:-/}"
"""
_READ = 'regular "$1"; exec head -c "$2" "$1"'
_WRITE = """
mode=644
if [ -e "$1" ] || [ -L "$1" ]; then
  regular "$1"
  [ -w "$1" ] || fail "Permission denied"
  mode=$(stat -c %a "$1") || exit
fi
mkdir -p "${1%/*}/" && draft=$(mktemp "${1%/*}/.b4-XXXXXX") || exit
trap 'rm -f "$draft"' EXIT
cat >"$draft" || exit
[ "$(stat -c %s "$draft")" = "$2" ] || fail "the content did not all arrive"
chmod "$mode" "$draft" && mv -f "$draft" "$1"
"""
_LIST = r"""
stat "$1/." >/dev/null && cd "$1" || exit
[ -r . ] || fail "Permission denied"
for name in * .[!.]* ..?*; do
  if [ -e "./$name" ] || [ -L "./$name" ]; then printf '%s\0' "$name"; fi
done
"""
_STAT = 'exec stat -c "%s %Y" "$1"'
_REMOVE = 'stat "$1" >/dev/null && exec rm -f "$1"'
_TOUCH = 'stat -L "$1" >/dev/null && exec touch -c "$1"'


class _SandboxFilesystem:
    """The methods, errors and limits of `LocalFilesystem`."""

    def __init__(self, execute: Execute, timeout_seconds: float) -> None:
        self._execute = execute
        self._timeout = timeout_seconds

    async def real_path(self, path: str, ctx: BackendContext) -> str:
        return os.fsdecode(await self._run(_RESOLVE, path, ctx))

    async def read_file(self, path: str, ctx: BackendContext, *, max_bytes: float | None = None) -> str:
        return as_text(path, await self.read_binary_file(path, ctx, max_bytes=max_bytes))

    async def read_binary_file(
        self, path: str, ctx: BackendContext, *, max_bytes: float | None = None
    ) -> bytes:
        limit = math.floor(min(MAX_FILE_BYTES if max_bytes is None else max_bytes, _NO_LIMIT))
        content = await self._run(_READ, path, ctx, str(limit + 1), keep=max(limit + 1, _ANSWER_BYTES))
        if len(content) > limit:
            raise too_large(path, limit)
        return content

    async def write_file(self, path: str, content: str, ctx: BackendContext) -> None:
        data = content.encode(errors="replace")
        await self._run(_WRITE, path, ctx, str(len(data)), stdin=data)

    async def list_dir(self, path: str, ctx: BackendContext) -> list[str]:
        # A set, since a pattern that matches nothing stands for itself, and a file can have that name.
        return sorted(set(os.fsdecode(await self._run(_LIST, path, ctx)).split("\0")[:-1]))

    async def stat_file(self, path: str, ctx: BackendContext) -> FileStat:
        size, modified = (await self._run(_STAT, path, ctx)).split()
        return FileStat(int(size), float(modified))

    async def remove_file(self, path: str, ctx: BackendContext) -> None:
        await self._run(_REMOVE, path, ctx)

    async def touch_file(self, path: str, ctx: BackendContext) -> None:
        await self._run(_TOUCH, path, ctx)

    async def _run(
        self,
        script: str,
        path: str,
        ctx: BackendContext,
        *more: str,
        stdin: bytes = b"",
        keep: int = _ANSWER_BYTES,
    ) -> bytes:
        if "\0" in path:
            raise ValueError("embedded null byte")
        absolute = posixpath.join(ctx.workspace_root, path)  # so it cannot be read as an option
        argv = ["/bin/sh", "-c", _START + script, "sh", absolute, *more]
        done = await self._execute(argv, stdin=stdin, timeout_seconds=self._timeout, max_bytes=keep)
        if done.truncated:
            raise FileTooLarge(f"{path} is too large: the limit for an answer is {keep} bytes.")
        if done.exit_code == 0:
            return done.stdout
        if done.exit_code == _NOT_REGULAR:
            raise B4Error(f"{path} is not a regular file.")
        said = done.stderr.decode(errors="replace").strip()
        if number := _ERRNOS.get(said.rpartition(": ")[2]):
            raise OSError(number, os.strerror(number), path)
        cause = said.removeprefix(": ") or f"exit code {done.exit_code}"
        raise B4Error(f"The sandbox could not use {path}: {cause}.")


def handle_for(execute: Execute, policy: SandboxPolicy, workspace_root: str = WORKSPACE) -> SandboxHandle:
    files = _SandboxFilesystem(execute, max(policy.timeout_seconds, _FILE_SECONDS))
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
