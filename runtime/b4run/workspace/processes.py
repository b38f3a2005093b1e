"""Commands on this machine."""

import contextlib
import os
import selectors
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping

from ..api.backends import BackendContext, CommandResult
from ..errors import B4Error
from ..support import workers
from . import files
from .confinement import Confinement, current_confinement

_TIMED_OUT = 124  # as `timeout` reports it
_POLL_SECONDS = 0.05
_WHEN_TOLD = ("/bin/sh", "-c", 'read -r _ && exec "$@" </dev/null', "sh")  # once its watchdog is up
_DRAIN_SECONDS = 0.25
_INHERITED = ("HOME", "LANG", "LC_ALL", "TMPDIR", "TZ")


class LocalExec:
    """Runs each command on the server's machine, in a process group that ends with the call.

    Args:
        timeout_seconds: How long a command may run. Past it, the exit code is 124.
        max_output_bytes: How much of stdout, and of stderr, is kept. The middle is left out.
        env: Variables to add. A command otherwise gets only `PATH` without its relative entries, `HOME`,
            `LANG`, `LC_ALL`, `TMPDIR`, `TZ` and `TERM=dumb`.
        confine: In an app with owners, on Linux, a command reaches only its owner's workspace, installed
            programs and the paths of the allow rules. `False` lets it reach all that the server can.
    """

    def __init__(
        self,
        *,
        timeout_seconds: float = 120,
        max_output_bytes: int = 256 * 1024,
        env: Mapping[str, str] | None = None,
        confine: bool = True,
    ) -> None:
        self._timeout = timeout_seconds
        self._limit = max_output_bytes
        self._env = dict(env or {})
        self._confines = confine and sys.platform == "linux"

    async def run_command(self, command: str, ctx: BackendContext) -> CommandResult:
        group = _Group()
        try:
            result: CommandResult = await workers.call(self._run, command, ctx, group)
            return result
        finally:
            group.kill()  # from here, since a server that is stopping does not wait for the thread

    def _run(self, command: str, ctx: BackendContext, group: "_Group") -> CommandResult:
        if self._confines and (confinement := current_confinement.get()):
            return self._run_confined(command, ctx, group, confinement)
        return self._wait(group.start(command, ctx, _environment() | self._env), ctx, group)

    def _run_confined(
        self, command: str, ctx: BackendContext, group: "_Group", confinement: Confinement
    ) -> CommandResult:
        scratch = tempfile.mkdtemp(prefix="b4-command-")  # every owner would share the server's own
        try:
            env = _environment() | {"HOME": scratch, "TMPDIR": scratch} | self._env
            own = (ctx.workspace_root, scratch)
            process = confinement.start(lambda: group.start(command, ctx, env), own, env["PATH"])
            return self._wait(process, ctx, group)
        finally:
            with contextlib.suppress(OSError):  # a process that left the group may still write there
                files.remove_tree(scratch)

    def _wait(self, process: subprocess.Popen[bytes], ctx: BackendContext, group: "_Group") -> CommandResult:
        stdout, stderr = Output(self._limit), Output(self._limit)
        deadline = time.monotonic() + self._timeout
        with process, _watchdog(process.pid), selectors.DefaultSelector() as pipes:
            try:
                assert process.stdin and process.stdout and process.stderr
                with contextlib.suppress(BrokenPipeError):  # it was cancelled already
                    os.write(process.stdin.fileno(), b"\n")
                pipes.register(process.stdout, selectors.EVENT_READ, stdout)
                pipes.register(process.stderr, selectors.EVENT_READ, stderr)
                while process.poll() is None and time.monotonic() < deadline and not ctx.cancelled.is_set():
                    if pipes.get_map():
                        _pump(pipes)
                    else:
                        with contextlib.suppress(subprocess.TimeoutExpired):
                            process.wait(_POLL_SECONDS)
                timed_out = process.poll() is None and not ctx.cancelled.is_set()
            finally:
                group.kill()
            # A process that left the group can hold the pipes for ever.
            deadline = time.monotonic() + _DRAIN_SECONDS
            while pipes.get_map():
                _pump(pipes)
                if time.monotonic() > deadline:
                    break
        if timed_out:
            note = f"\n[The command timed out after {self._timeout:g} seconds, and was killed.]"
            return {"stdout": stdout.text(), "stderr": stderr.text() + note, "exit_code": _TIMED_OUT}
        code = process.returncode if process.returncode >= 0 else 128 - process.returncode
        return {"stdout": stdout.text(), "stderr": stderr.text(), "exit_code": code}


@contextlib.contextmanager
def _watchdog(group: int) -> Iterator[None]:
    """Kills the group if the server dies, which closes the pipe. Nothing else would limit its time."""
    command = ["/bin/sh", "-c", 'read -r _; kill -s KILL -- "-$0"', str(group)]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env={}, start_new_session=True
    ) as dog:
        try:
            yield
        finally:
            dog.kill()


class _Group:
    """The event loop can kill it before, while or after a worker thread starts it."""

    def __init__(self) -> None:
        self._killed = threading.Event()
        self._leaders: list[int] = []

    def start(self, command: str, ctx: BackendContext, env: Mapping[str, str]) -> subprocess.Popen[bytes]:
        if (bash := shutil.which("bash", path=os.pathsep.join([env["PATH"], os.defpath]))) is None:
            raise B4Error("bash is not installed on this machine.")
        if self._killed.is_set() or ctx.cancelled.is_set():
            raise B4Error("The run was cancelled.")
        process = subprocess.Popen(
            [*_WHEN_TOLD, bash, "--noprofile", "--norc", "-c", "--", command],
            cwd=ctx.workspace_root,
            env=env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        self._leaders.append(process.pid)
        if self._killed.is_set():
            self.kill()
        return process

    def kill(self) -> None:
        self._killed.set()
        # Popped, so that an id is signalled once, and never after the system has used it again.
        with contextlib.suppress(IndexError, ProcessLookupError, PermissionError):
            os.killpg(self._leaders.pop(), signal.SIGKILL)


class Output:
    """The start and the end of a stream."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._kept = bytearray()
        self.dropped = 0

    def add(self, chunk: bytes) -> None:
        self._kept += chunk
        if (excess := len(self._kept) - self._limit) > 0:
            middle = self._limit // 2
            del self._kept[middle : middle + excess]
            self.dropped += excess

    def content(self) -> bytes:
        middle = self._limit // 2
        note = f"\n[Output truncated: {self.dropped:,} bytes left out.]\n" if self.dropped else ""
        return bytes(self._kept[:middle] + note.encode() + self._kept[middle:])

    def text(self) -> str:
        return self.content().decode(errors="replace")


def _pump(pipes: selectors.BaseSelector) -> None:
    for key, _ in pipes.select(_POLL_SECONDS):
        if chunk := os.read(key.fd, 1 << 20):
            key.data.add(chunk)
        else:
            pipes.unregister(key.fileobj)


def _environment() -> dict[str, str]:
    # A relative entry would let a file in the workspace stand in for an allowed program.
    path = os.pathsep.join(filter(os.path.isabs, os.get_exec_path())) or os.defpath
    inherited = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    return {"LANG": "C.UTF-8", **inherited, "PATH": path, "TERM": "dumb"}
