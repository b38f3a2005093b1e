"""What the record adds to a turn: CPU, against the same bundle with the record cut out, and bytes."""

import itertools
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from b4run.stores.sqlite.store import FILE_NAME
from tests.support.apps import App
from tests.support.postgres import Postgres, sql

from .measure import Figure, interleaved
from .server.contenders import B4c
from .server.turn import Courier

_WARM_UP_TURNS = 20
_ROUNDS = 400
_TURNS_PER_VACUUM = 100

# No option turns the record off. This leaves a run with no row, no sums, no steps, no prices and no content.
_WITHOUT_RECORD = """
from contextvars import ContextVar
from unittest.mock import patch

patch("b4run.runs.recorder.new_record", lambda *arguments, **fields: None).start()
patch("b4run.runs.report.collector", ContextVar("unused")).start()
patch("b4run.runs.content.RunContent.on_event", lambda *event: None).start()
"""


class _Unrecorded(B4c):
    def _prepare(self, app: App) -> list[str]:
        script, *options = super()._prepare(app)
        with Path(script).with_name("b4_manifest.py").open("a") as manifest:
            manifest.write(_WITHOUT_RECORD)
        return [script, *options]


def figures(folder: Path, rounds: int = _ROUNDS) -> Iterator[Figure]:
    with Courier() as model, Postgres() as postgres:
        for store in ("SQLite", "Postgres"):
            urls = [postgres.new_database() if store == "Postgres" else None for _ in range(2)]
            with ExitStack() as stack:
                servers = [
                    stack.enter_context(kind(folder, model.env | ({"B4_DATABASE_URL": url} if url else {})))
                    for kind, url in zip((B4c, _Unrecorded), urls, strict=True)
                ]
                for server in servers:
                    server.start()
                interleaved(_WARM_UP_TURNS, *(each.turn for each in servers))
                measures = [partial(_cpu_of_turn, each) for each in servers]
                *cpu, _ = interleaved(rounds, *measures, partial(_vacuum, urls[0], itertools.count(1)))
                yield Figure(f"{store}, CPU with / without", "ms", *cpu, limit=1.05)
                for server in servers:
                    server.stop()
                (runs, size), (unrecorded_runs, empty) = map(_stored, servers, urls)
                assert (runs, unrecorded_runs) == (_WARM_UP_TURNS + rounds, 0)
                yield Figure(f"{store}, stored for a turn", "kB", (size - empty) / runs / 1000, limit=2)


def _cpu_of_turn(server: B4c) -> float:
    """In ms. A run is recorded before its stream ends."""
    before = server.cpu_seconds()
    server.turn()
    return (server.cpu_seconds() - before) * 1000


def _vacuum(url: str | None, turns: Iterator[int]) -> float:
    """Autovacuum frees the first version of each record, but would not come round within a benchmark."""
    if url and next(turns) % _TURNS_PER_VACUUM == 0:
        sql(url, "VACUUM b4_run_records, b4_run_sums")
    return 0


def _stored(server: B4c, url: str | None) -> tuple[int, int]:
    """The number of records, and the bytes of their tables' and indexes' pages."""
    if url:
        size = "pg_total_relation_size('b4_run_records') + pg_total_relation_size('b4_run_sums')"
        return sql(url, f"SELECT count(*), {size} FROM b4_run_records")[0]
    tables = "SELECT name FROM sqlite_schema WHERE tbl_name IN ('runs', 'run_sums')"
    with closing(sqlite3.connect(server.data / FILE_NAME)) as db:
        size = f"SELECT sum(pgsize) FROM dbstat WHERE name IN ({tables})"
        return db.execute(f"SELECT count(*), ({size}) FROM runs").fetchone()
