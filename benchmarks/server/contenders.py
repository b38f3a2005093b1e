"""The servers behind one interface. Each start is a fresh interpreter, on loopback."""

import json
import shutil
import socket
import subprocess
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

import httpx

from tests.support.apps import BIN, App, clean_environment
from tests.support.postgres import Postgres, sql
from tests.support.server import until

from .. import processes
from ..apps import GPT, parcel_app
from . import seeding
from .turn import B4C_WIRE, BY_HAND_WIRE, LANGGRAPH_WIRE, Wire, take_turn

_BENCHMARKS = Path(__file__).parents[1]
_PATIENCE_SECONDS = 180


class Contender(ABC):
    """Use it in a `with`, and `start` it. Its app and its data are in a new folder under `folder`."""

    name: str
    wire: Wire
    python = Path(sys.executable)
    searches_threads = True
    data_folder = "data"

    def __init__(self, folder: Path, env: dict[str, str], routes: int = 1, model: str = GPT) -> None:
        self._root = Path(tempfile.mkdtemp(dir=folder))
        self.data = self._root / self.data_folder
        self._env = clean_environment(B4_DATA_DIR=str(self.data), BASELINE_MODEL=model, **env)
        self._process: subprocess.Popen[bytes] | None = None
        self._command = [str(self.python), *self._prepare(parcel_app(self._root, routes - 1, model))]
        self.http = httpx.Client(trust_env=False, timeout=_PATIENCE_SECONDS)

    @abstractmethod
    def _prepare(self, app: App) -> list[str]:
        """Writes what the server needs. Returns Python's arguments, up to the port."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.http.close()
        self.kill()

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

    def kill(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    def turn(self, thread: str | None = None) -> float:
        return take_turn(self.http, self.wire, thread)

    def cpu_seconds(self) -> float:
        return processes.cpu_seconds(self._pid)

    def memory_megabytes(self) -> float:
        return processes.memory_megabytes(self._pid)

    def stored_megabytes(self) -> float:
        self.stop()  # which folds a write-ahead log into its database, and writes out what was in memory
        return sum(path.stat().st_size for path in self.data.rglob("*") if path.is_file()) / 1e6

    def copy_thread(self, thread: str, copies: list[str]) -> None:
        """While it is stopped."""
        seeding.copy_in_sqlite(self.data, thread, copies)

    @property
    def _pid(self) -> int:
        assert self._process and self._process.poll() is None, f"{self.name} is not running"
        return self._process.pid


class _OnPostgres(Contender):
    """It has a Postgres to itself, whose CPU counts as its own, as SQLite's does. Its memory does not."""

    url_variable: str

    def __enter__(self) -> Self:
        self._postgres = Postgres().__enter__()
        self._env[self.url_variable] = self._postgres.url
        ((pid_file,),) = sql(self._postgres.url, "SELECT pg_read_file('postmaster.pid')")
        self._postmaster = int(pid_file.split()[0])
        return self

    def __exit__(self, *error: object) -> None:
        super().__exit__(*error)
        self._postgres.__exit__(*error)

    def cpu_seconds(self) -> float:
        return super().cpu_seconds() + processes.cpu_seconds(self._postmaster)

    def stored_megabytes(self) -> float:
        self.stop()
        tables = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
        return float(sql(self._postgres.url, tables)[0][0]) / 1e6

    def copy_thread(self, thread: str, copies: list[str]) -> None:
        seeding.copy_in_postgres(self._postgres.url, thread, copies)


class B4c(Contender):
    name = "b4c"
    wire = B4C_WIRE

    def _prepare(self, app: App) -> list[str]:
        return [str(app.build() / "server.py"), "--port"]


class B4cOnPostgres(_OnPostgres, B4c):
    name = "b4c on Postgres"
    url_variable = "B4_DATABASE_URL"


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
        # Named as a module, which is run once. A file's path would be run again for each graph.
        _write_graphs(app, "langgraph.json", "graphs")
        self._env |= {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
        # The others neither log each request nor watch for blocking calls, so it is spared both.
        self._env["LOG_LEVEL"] = "WARNING"
        options = f"--allow-blocking --no-browser --no-reload --n-jobs-per-worker {self.JOBS}"
        return ["-m", "langgraph_cli", "dev", *options.split(), "--host", "127.0.0.1", "--port"]


class Aegra(_OnPostgres):
    """As its manual advises for a single instance: no Redis, so each run is a task of the server."""

    name = "Aegra"
    wire = LANGGRAPH_WIRE
    python = BIN.parent / "aegra/bin/python"  # from `make bench`
    url_variable = "DATABASE_URL"

    def _prepare(self, app: App) -> list[str]:
        # It runs the named file once for each graph, so that file only imports the module that builds them.
        _write_graphs(app, "aegra.json", "./exports.py")
        app.write({"exports.py": "from graphs import *\n"})
        self._env |= {
            "ENV_MODE": "PRODUCTION",
            "LOG_LEVEL": "WARNING",
            "REDIS_BROKER_ENABLED": "false",
            "OTEL_TARGETS": "",
            "ENABLE_PROMETHEUS_METRICS": "false",
        }
        # What `aegra serve` runs. That command would stay as a second process, and add its time and memory.
        return ["-m", "uvicorn", "aegra_api.main:app", "--no-access-log", "--host", "127.0.0.1", "--port"]


def _write_graphs(app: App, config_file: str, source: str) -> None:
    shutil.copy(_BENCHMARKS / "baseline_agents.py", app.root)
    graphs = {route.name: f"{source}:{route.name}" for route in (app.root / "src/app").iterdir()}
    app.write(
        {
            "graphs.py": "from baseline_agents import agents\n\nglobals().update(agents())\n",
            config_file: json.dumps({"dependencies": ["."], "graphs": graphs}),
        }
    )


KINDS = (B4c, ByHand, LangGraphDev, B4cOnPostgres, Aegra)
PERSISTENT = (B4c, ByHand, B4cOnPostgres, Aegra)  # those with a database, which are meant for large apps


@contextmanager
def contenders(
    folder: Path, env: dict[str, str], kinds: Sequence[type[Contender]] = KINDS, **app: Any
) -> Iterator[list[Contender]]:
    """One of each kind, not yet started."""
    with ExitStack() as stack:
        yield [stack.enter_context(kind(folder, env, **app)) for kind in kinds]
