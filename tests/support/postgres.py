"""A real Postgres and a real PgBouncer, on loopback, each in a temporary folder."""

import getpass
import glob
import os
import shutil
import signal
import socket
import stat
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.support.apps import BIN
from tests.support.programs import missing, program
from tests.support.server import until

_USER = "postgres" if os.geteuid() == 0 else None  # neither program runs as root


def _find(name, *places):
    """Debian keeps these off the path."""
    found = sorted(path for place in places for path in glob.glob(f"{place}/{name}"))
    return found[-1] if found else program(name)


def _with_pgvector(spare):
    """The folder of its programs. They are copied to `spare` if their user cannot reach the checkout."""
    prefix = (BIN.parent / "conda").resolve()
    if not (prefix / "share/extension/vector.control").exists():
        missing("pgvector")
    if _USER and not all(folder.stat().st_mode & stat.S_IXOTH for folder in prefix.parents):
        prefix = shutil.copytree(prefix, Path(spare, "conda"), symlinks=True)
    return prefix / "bin"


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _folder():
    folder = tempfile.TemporaryDirectory(dir="/tmp")  # the path of a socket must be short
    shutil.chown(folder.name, _USER or getpass.getuser())
    return folder


def sql(url, statement, *values):
    with psycopg.connect(url, autocommit=True) as db:
        cursor = db.execute(statement, values or None)
        return cursor.fetchall() if cursor.description else None


def drop_connections(url):
    others = "datname = current_database() AND pid <> pg_backend_pid()"
    return len(sql(url, f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}"))


class Postgres:
    """Use it in a `with`. Debian's has no extension, and conda-forge's has pgvector."""

    def __init__(self, pgvector=False):
        self._pgvector = pgvector

    def __enter__(self):
        self._folder = _folder()
        try:
            if self._pgvector:
                self._programs = _with_pgvector(self._folder.name)
            else:
                self._programs = Path(_find("initdb", "/usr/lib/postgresql/*/bin")).parent
        except BaseException:  # such as a skip
            self._folder.cleanup()
            raise
        self.port = _free_port()
        self.url = f"postgresql://postgres@127.0.0.1:{self.port}/postgres"
        self._run("initdb", "-A", "trust", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync")
        self.start()
        return self

    def __exit__(self, *error):
        if self.running:
            self.stop("immediate")
        self._folder.cleanup()

    def start(self):
        # Without fsync a commit still outlives a crash of Postgres, though not one of the machine.
        options = f"-p {self.port} -k {self._folder.name} -h 127.0.0.1 -c fsync=off"
        self._run("pg_ctl", "-w", "-l", "log", "-o", options, "start")
        self.running = True

    def stop(self, mode="fast"):
        self._run("pg_ctl", "-w", "-m", mode, "stop")
        self.running = False

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    @contextmanager
    def paused(self):
        """Connections stay open and get no answer, as when its machine freezes."""
        postmaster = int(Path(self._folder.name, "data/postmaster.pid").read_text().split()[0])
        _signal([postmaster], signal.SIGSTOP)  # first, so that it starts no more children
        children = []
        try:
            children += map(int, Path(f"/proc/{postmaster}/task/{postmaster}/children").read_text().split())
            _signal(children, signal.SIGSTOP)
            yield
        finally:
            _signal([*children, postmaster], signal.SIGCONT)

    def new_database(self):
        """Its URL."""
        name = f"test_{uuid.uuid4().hex}"
        sql(self.url, f"CREATE DATABASE {name}")
        return self.url.removesuffix("postgres") + name

    @contextmanager
    def behind_pgbouncer(self, url):
        """The URL of the same database, through two server connections in transaction mode."""
        command, port = _find("pgbouncer", "/usr/sbin"), _free_port()
        with _folder() as folder:
            Path(folder, "pgbouncer.ini").write_text(
                f"[databases]\n* = host=127.0.0.1 port={self.port} user=postgres\n[pgbouncer]\n"
                f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
                "pool_mode = transaction\ndefault_pool_size = 2\nserver_round_robin = 1\n"
            )
            process = subprocess.Popen([command, "-q", "pgbouncer.ini"], cwd=folder, user=_USER)
            try:
                until(lambda: _listens(port))
                yield url.replace(f":{self.port}/", f":{port}/")
            finally:
                process.kill()
                process.wait()

    def _run(self, name, *arguments):
        command = [self._programs / name, "-D", "data", *arguments]
        subprocess.run(command, user=_USER, cwd=self._folder.name, check=True, stdout=subprocess.DEVNULL)


def _signal(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
