"""One server process, as the supervisor sees it."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys

_GRACE_SECONDS = 5.0
_EXIT_SECONDS = 3.0


class Child:
    def __init__(self, bundle: str, cwd: str, environment: dict[str, str]) -> None:
        self.bundle, self.environment = bundle, environment
        milliseconds = environment.get("B4_DEV_SHUTDOWN_TIMEOUT_MS", "")
        self._grace = int(milliseconds) / 1000 if milliseconds.isdecimal() else _GRACE_SECONDS
        self._stopping: asyncio.Task[None] | None = None
        with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
            self.port: int = listener.getsockname()[1]
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "b4c.dev.host", bundle, str(listener.fileno())],
                cwd=cwd,
                env=environment | {"B4_DRAIN_SECONDS": str(self._grace)},
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,  # the child leaves when this closes, even if we are killed
                start_new_session=True,  # Ctrl-C comes to us alone, and we stop it in good order
            )

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def is_gone(self) -> bool:
        return self._stopping is not None and self._stopping.done()

    async def ready(self) -> bool:
        """The probe waits in the socket's queue until the child answers it or dies."""
        with contextlib.suppress(OSError):
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            with contextlib.closing(writer):
                writer.write(b"GET /healthz HTTP/1.1\r\nhost: 127.0.0.1\r\n\r\n")
                if b" 200 " in await reader.readline():
                    return True
        await self.stop()
        return False

    def retire(self) -> None:
        """Starts to stop it. Runs in flight get a short time to finish."""
        self._stopping = self._stopping or asyncio.create_task(self._stop())

    async def stop(self) -> None:
        self.retire()
        assert self._stopping
        await asyncio.shield(self._stopping)

    async def _stop(self) -> None:
        self._process.terminate()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._grace + _EXIT_SECONDS):
                while self.is_running:
                    await asyncio.sleep(0.01)
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with whatever its tools started
        self._process.communicate()
