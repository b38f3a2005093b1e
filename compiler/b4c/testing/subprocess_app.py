"""The app as a server in another process, for tests of restarts and of real connections."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Self

import httpx

from b4c.dev.private import SECRET_VARIABLE, acting_header

from .bundle import mount_app
from .errors import AppError
from .models import Fixture, Fixtures, as_fixtures, write_fixtures
from .principals import Who, as_principal
from .protocol import key_header

_START_SECONDS = 120
_STOP_SECONDS = 10


class SubprocessApp:
    """The app's server in another process. Use it in a `with`, or call `start`.

    Its URL, data, workspace and fixtures outlive a restart. Its models are always scripted, and `monkeypatch`
    does not reach its modules. Each start costs as much as a server's, so share one between many tests with a
    fixture of wider scope.

    Attributes:
        client: An httpx client of the server, which sends `B4_API_KEY` if it is set.
        env: More environment variables, for the next start.
        workspace: The server's own copy of `workspace/`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str] = ".",
        fixtures: Fixtures = None,
        *,
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.env = dict(env or {})  # more variables, for the next start
        self._bundle = mount_app(root)
        self._home = Path(tempfile.mkdtemp(prefix="server-", dir=self._bundle.scratch))
        self._isolation = self._bundle.clean_home(self._home)
        self.workspace = Path(self._isolation["B4_WORKSPACE_DIR"])
        self._fixtures: list[Fixture] = []
        self._port = 0
        self._process: subprocess.Popen[bytes] | None = None
        self.client = httpx.Client(timeout=60, trust_env=False, headers=key_header())
        self._clients = [self.client]
        self._secret = secrets.token_urlsafe()
        self.add_fixtures(fixtures)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        for client in self._clients:
            client.close()

    @property
    def url(self) -> str:
        """The server's address."""
        return f"http://127.0.0.1:{self._port}"

    @property
    def logs(self) -> str:
        """What all its processes have printed."""
        return (self._home / "log").read_text(encoding="utf-8", errors="replace")

    def acting_as(self, principal: Who) -> httpx.Client:
        """A client that is signed in already. The other gates still judge it."""
        named = as_principal(principal)
        headers = acting_header(self._secret, named) if named else key_header()
        self._clients.append(httpx.Client(base_url=self.url, timeout=60, trust_env=False, headers=headers))
        return self._clients[-1]

    def add_fixtures(self, fixtures: Fixtures) -> None:
        """Adds answers for the model, also while the server runs."""
        self._fixtures += as_fixtures(fixtures, Path(self._bundle.root))
        write_fixtures(self._home / "draft.json", self._fixtures)
        os.replace(self._home / "draft.json", self._home / "fixtures.json")

    def start(self) -> None:
        """Starts the server and waits for it. Raises `AppError`, with the logs, if it does not start."""
        if self._process:
            raise RuntimeError("The server is running already. Use `restart`.")
        host = [sys.executable, "-P", "-u", "-m", "b4c.testing.host", self._bundle.folder, str(self._home)]
        with (
            socket.create_server(("127.0.0.1", self._port)) as listener,
            open(self._home / "log", "ab") as log,
        ):
            self._port = listener.getsockname()[1]
            self._process = subprocess.Popen(
                [*host, str(listener.fileno())],
                cwd=self._bundle.root,
                env={
                    **os.environ,
                    "B4_DRAIN_SECONDS": "5",
                    **self.env,
                    **self._isolation,
                    SECRET_VARIABLE: self._secret,
                },
                pass_fds=[listener.fileno()],
                stdin=subprocess.PIPE,  # it leaves when this closes, even if the tests are killed
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        for client in self._clients:
            client.base_url = httpx.URL(self.url)
        try:  # the probe waits in the socket's queue until the server answers it or dies
            self.client.get("/healthz", timeout=_START_SECONDS).raise_for_status()
        except httpx.HTTPError:
            self.stop()
            raise AppError(f"The server did not start.\n{self.logs}") from None

    def stop(self, *, kill: bool = False) -> None:
        """Runs in flight get 5 seconds to finish. With `kill` they get none, as in a crash."""
        if process := self._process:
            self._process = None
            if not kill:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_STOP_SECONDS)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # with whatever its tools started
            process.communicate()

    def restart(self, *, kill: bool = False) -> None:
        """Stops the server as `stop` does, and starts it again on the same data."""
        self.stop(kill=kill)
        self.start()
