"""The three servers behind one interface. Each start is a fresh interpreter, on loopback."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import httpx

from tests.support.apps import App, clean_environment
from tests.support.server import until

from .. import processes
from ..apps import parcel_app
from . import seeding
from .turn import B4C_WIRE, BY_HAND_WIRE, LANGGRAPH_WIRE, Wire, take_turn

_BENCHMARKS = Path(__file__).parents[1]
_PATIENCE_SECONDS = 180


class Contender(ABC):
    """Use it in a `with`, and `start` it. Its app and its data are in a new folder under `folder`."""

    name: str
    wire: Wire
    searches_threads = True
    data_folder = "data"

    def __init__(self, folder: Path, env: dict[str, str], routes: int = 1) -> None:
        self._root = Path(tempfile.mkdtemp(dir=folder))
        self.data = self._root / self.data_folder
        self._env = clean_environment(B4_DATA_DIR=str(self.data), **env)
        self._process: subprocess.Popen[bytes] | None = None
        self._command = [sys.executable, *self._prepare(parcel_app(self._root, routes - 1))]
        self.http = httpx.Client(trust_env=False, timeout=_PATIENCE_SECONDS)

    @abstractmethod
    def _prepare(self, app: App) -> list[str]:
        """Writes what the server needs. Returns Python's arguments, up to the port."""

    def copy_thread(self, thread: str, copies: list[str]) -> None:
        """While it is stopped."""
        seeding.copy_in_sqlite(self.data, thread, copies)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.http.close()
        if self._process:
            self._process.kill()
            self._process.wait()

    def start(self) -> Self:
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = free.getsockname()
        log = self._root / "log"
        with log.open("w") as out:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
            command = [*self._command, str(address[1])]
            process = self._process = subprocess.Popen(command, cwd=self._root, env=self._env, **streams)

        def listens() -> bool:
            assert process.poll() is None, log.read_text()
            with socket.socket() as probe:
                return probe.connect_ex(address) == 0

        until(listens, _PATIENCE_SECONDS)
        self.http.base_url = f"http://127.0.0.1:{address[1]}"
        return self

    def stop(self) -> None:
        """In good order, so that its files are complete."""
        if self._process:
            self._process.terminate()
            self._process.wait(_PATIENCE_SECONDS)
            self._process = None

    def turn(self, thread: str | None = None) -> float:
        return take_turn(self.http, self.wire, thread)

    def cpu_seconds(self) -> float:
        return processes.cpu_seconds(self._pid)

    def memory_megabytes(self) -> float:
        return processes.memory_megabytes(self._pid)

    @property
    def _pid(self) -> int:
        assert self._process and self._process.poll() is None, f"{self.name} is not running"
        return self._process.pid


class B4c(Contender):
    name = "b4c"
    wire = B4C_WIRE

    def _prepare(self, app: App) -> list[str]:
        return [str(app.build() / "server.py"), "--port"]


class ByHand(Contender):
    name = "hand-written"
    wire = BY_HAND_WIRE
    searches_threads = False

    def _prepare(self, app: App) -> list[str]:
        return [str(_BENCHMARKS / "baseline_server.py")]


class LangGraphDev(Contender):
    name = "langgraph dev"
    wire = LANGGRAPH_WIRE
    data_folder = ".langgraph_api"
    JOBS = 200  # runs at once

    def _prepare(self, app: App) -> list[str]:
        shutil.copy(_BENCHMARKS / "baseline_agents.py", app.root)
        # Named as a module, which is run once. A file's path would be run again for each graph.
        graphs = {route.name: f"graphs:{route.name}" for route in (app.root / "src/app").iterdir()}
        app.write(
            {
                "graphs.py": "from baseline_agents import agents\n\nglobals().update(agents())\n",
                "langgraph.json": json.dumps({"dependencies": ["."], "graphs": graphs}),
            }
        )
        self._env |= {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
        # The others neither log each request nor watch for blocking calls, so it is spared both.
        self._env["LOG_LEVEL"] = "WARNING"
        options = f"--allow-blocking --no-browser --no-reload --n-jobs-per-worker {self.JOBS}"
        return ["-m", "langgraph_cli", "dev", *options.split(), "--host", "127.0.0.1", "--port"]

    def copy_thread(self, thread: str, copies: list[str]) -> None:
        seeding.copy_in_pickles(self.data, thread, copies)


KINDS = (B4c, ByHand, LangGraphDev)


@contextmanager
def contenders(folder: Path, env: dict[str, str], routes: int = 1) -> Iterator[list[Contender]]:
    """One of each of `KINDS`, not yet started."""
    with ExitStack() as stack:
        yield [stack.enter_context(kind(folder, env, routes)) for kind in KINDS]
