"""Python processes that begin with third-party libraries imported, which is most of what a start costs.

Each is a real process with its own folder and environment, and imports b4c, the bundle's runtime and the app
itself. `COLD_STARTS=1` gives every test a fresh interpreter instead.
"""

import atexit
import contextlib
import functools
import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import coverage

COMPILER = ("libcst", "libcst.metadata", "jinja2")
RUNTIME = (
    *COMPILER,
    *("langgraph.graph", "langchain.agents", "langchain_openai", "openai.resources.chat"),
    *("httpx", "starlette.applications", "uvicorn"),
)
_ENVIRONMENT = {"LANG": "C.UTF-8", "LANGSMITH_TRACING": "false"}
_READ_EARLY = ("PYTHON", "LANG", "LC_", "TZ", "OTEL_", "SSL_", "PYDANTIC_", "OPENAI_LOG")


def start(arguments, *, cwd, env, stdin, stdout, stderr, libraries=RUNTIME, python=sys.executable):
    """Like `Popen([python, *arguments])`, with files as streams. With no `libraries`, it is just that."""
    arguments = list(map(str, arguments))
    # What the interpreter or a library reads as it loads would come too late for a fork.
    early = {name: value for name, value in env.items() if name.startswith(_READ_EARLY)}
    has_options = arguments[0].startswith("-") and arguments[0] != "-c"
    unfit = early != _ENVIRONMENT or has_options or sys.platform != "linux"
    if unfit or not libraries or os.environ.get("COLD_STARTS"):
        command = [python, *arguments]
        return subprocess.Popen(command, cwd=cwd, env=env, stdin=stdin, stdout=stdout, stderr=stderr)
    request = json.dumps({"arguments": arguments, "cwd": cwd, "env": env}, default=os.fspath)
    reader, writer = os.pipe()
    descriptors = [writer, stdin.fileno(), stdout.fileno(), stderr.fileno()]
    socket.send_fds(_fork_server(libraries, python), [request.encode()], descriptors)
    os.close(writer)
    return Fork(arguments, reader)


def run(arguments, *, input="", **options):
    """Like `subprocess.run`, with the output captured as text."""
    with (
        tempfile.TemporaryFile("w+") as stdin,
        tempfile.TemporaryFile("a+") as stdout,
        tempfile.TemporaryFile("a+") as stderr,
    ):
        stdin.write(input)
        stdin.seek(0)
        process = start(arguments, stdin=stdin, stdout=stdout, stderr=stderr, **options)
        try:
            process.wait()
        finally:
            process.kill()
        stdout.seek(0)
        stderr.seek(0)
        return subprocess.CompletedProcess(arguments, process.returncode, stdout.read(), stderr.read())


class Fork:
    """The part of `Popen` that tests use."""

    def __init__(self, arguments, report):
        self.args = arguments
        self.returncode = None
        self._report = os.fdopen(report, "rb", buffering=0)
        line = self._report.readline()
        assert line, "the fork server has ended"
        self.pid = int(line)

    def poll(self):
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not select.select([self._report], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(self.args, timeout)
            with self._report:
                self.returncode = int(self._report.readline())
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        if _is_measured():  # it saves its coverage, and then kills itself
            self.send_signal(signal.SIGUSR2)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.wait(2)
        self.send_signal(signal.SIGKILL)


def _is_measured():
    return coverage.Coverage.current() is not None


@functools.cache
def _fork_server(libraries, python):
    """The socket for its requests. It ends when that closes."""
    here = Path(__file__).parent
    runtime = here.parents[1] / "runtime/b4run" if libraries == RUNTIME else ""
    data = Path.cwd() / ".coverage" if _is_measured() else ""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        server = subprocess.Popen(
            [python, "-P", here / "fork_server.py", str(theirs.fileno()), runtime, data, *libraries],
            env=_ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
    atexit.register(server.wait)
    atexit.register(ours.close)
    return ours
