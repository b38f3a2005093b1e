"""One server process, as the supervisor sees it. It begins as a spare, and waits to be told to serve."""

import asyncio
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from typing import Any

from .imports import Phase
from .spare import Refusal

_GRACE_SECONDS = 5.0
_EXIT_SECONDS = 3.0


class Child:
    def __init__(self, bundle: str, cwd: str, environment: dict[str, str]) -> None:
        self.bundle, self.environment = bundle, environment
        milliseconds = environment.get("B4_DEV_SHUTDOWN_TIMEOUT_MS", "")
        self._grace = int(milliseconds) / 1000 if milliseconds.isdecimal() else _GRACE_SECONDS
        self._stopping: asyncio.Task[None] | None = None
        self._is_serving = False
        self._sent_plan: Sequence[Phase] = []
        # Without a name, since a plan holds the values of the variables that the app sets.
        self._report_file = tempfile.TemporaryFile()  # noqa: SIM115
        self._reports: dict[str, Any] = {}
        self._bytes_read = 0
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            self.port: int = listener.getsockname()[1]
            descriptors = listener.fileno(), self._report_file.fileno()
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "b4c.dev.host", bundle, *map(str, descriptors)],
                bufsize=0,
                cwd=cwd,
                env=environment | {"B4_DRAIN_SECONDS": str(self._grace)},
                pass_fds=descriptors,
                stdin=subprocess.PIPE,  # the child leaves when this closes, even if we are killed
                start_new_session=True,  # Ctrl-C comes to us alone, and we stop it in good order
            )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def is_gone(self) -> bool:
        return self._stopping is not None and self._stopping.done()

    @property
    def plan(self) -> list[Phase]:
        """What the server has imported so far."""
        return [Phase(*each) for each in self._report("plan") or ()]

    @property
    def refusal(self) -> Refusal | None:
        return Refusal(*fields) if (fields := self._report("refusal")) else None

    @property
    def failure(self) -> str | None:
        """What the app raised as it started."""
        reason: str | None = self._report("failure")
        return reason

    def _report(self, kind: str) -> Any:
        self._read_reports()
        return self._reports.get(kind)

    def _read_reports(self) -> None:
        if not self._report_file.closed:
            file = self._report_file.fileno()
            for line in os.pread(file, os.fstat(file).st_size, self._bytes_read).split(b"\n")[:-1]:
                self._bytes_read += len(line) + 1
                self._reports |= json.loads(line)

    def _send(self, line: str) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(f"{line}\n".encode())

    def warm(self, plan: Sequence[Phase]) -> None:
        if plan != self._sent_plan:
            self._sent_plan = plan
            self._send(json.dumps(plan))

    async def serve(self) -> bool:
        """Loads the app. The probe waits in the socket's queue until the child answers it or dies."""
        self._is_serving = True
        self._send("")
        with contextlib.suppress(OSError):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            with contextlib.closing(writer):
                writer.write(b"GET /healthz HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n")
                if b" 200 " in await reader.readline():
                    return True
        await self.stop()
        return False

    def failure_reason(self) -> str:
        """For a child that did not get ready."""
        status = self._process.returncode
        return self.failure or f"The server ended with status {status}. The terminal may say why."

    def retire(self) -> None:
        """Starts to stop it. Runs in flight get a short time to finish."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())

    async def stop(self) -> None:
        self.retire()
        assert self._stopping
        await asyncio.shield(self._stopping)

    async def _stop(self) -> None:
        self._process.send_signal(signal.SIGTERM if self._is_serving else signal.SIGKILL)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._grace + _EXIT_SECONDS):
                while self.is_running:
                    await asyncio.sleep(0.01)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with whatever its tools started
        self._process.communicate()
        self._read_reports()
        self._report_file.close()
