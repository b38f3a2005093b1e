"""Ten times the recorded runs in the same 30 days: the time for a page of runs, and for a week's usage."""

import random
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from b4run.routes.scope import user_key
from b4run.stores.runs import RunRecord
from b4run.stores.runs.records import READ_COLUMNS, digest
from b4run.stores.runs.sql import RUN_COLUMNS, SUM_COLUMNS, sum_rows
from b4run.stores.sqlite.store import FILE_NAME
from b4run.support.times import instant
from tests.support.apps import App, agent
from tests.support.model import Model
from tests.support.postgres import Postgres, sql
from tests.support.server import Server, user

from .measure import Figure, interleaved

_APP = {
    "b4_config.py": """
        from b4run import Config, Principal

        config = Config(auth=lambda request: Principal(request.headers["x-user"]))
    """,
    "src/app/desk/index.py": agent(),
}
_KEY = "the-operator-has-this-key-0123456789"
_OPERATOR, _ANN = {"authorization": f"Bearer {_KEY}"}, {"x-user": "ann"}
_PAGE = 20  # and Ann has as many runs
_OWNERS, _ROUTES, _DAYS = 100, 5, 30
_RUNS_PER_THREAD = 10
_ROUNDS = 31


def figures(
    folder: Path, runs: int = 100_000, stores: Sequence[str] = ("SQLite", "Postgres")
) -> Iterator[Figure]:
    bundle, week = App(folder / "app", _APP).build(), instant(datetime.now(UTC) - timedelta(days=7))
    page = f"/b4/runs?limit={_PAGE}"
    filters = ("status=error", "route=/desk%23agent", "owner=ann", "owner=ann&status=success", "owner=user1")
    usage = f"/b4/usage?since={week}&by="
    questions = {
        "a page of runs": [
            (page, _OPERATOR),
            *((f"{page}&{each}", _OPERATOR) for each in (*filters, f"since={week}")),
            (page, _ANN),
            (f"/threads/t/runs?limit={_PAGE}", _ANN),
        ],
        "a week's usage by route, model or day": [
            *((usage + by, _OPERATOR) for by in ("route", "model", "day")),
            (usage + "day", {"x-user": "user1"}),
        ],
        "a week's usage by owner": [(usage + "owner", _OPERATOR)],
    }
    with Model() as model, Postgres() as postgres:
        for store in stores:
            with ExitStack() as stack:
                urls = [postgres.new_database() if store == "Postgres" else "" for _ in range(2)]
                environments = [model.env | {"B4_API_KEY": _KEY, "B4_DATABASE_URL": url} for url in urls]
                many, few = (stack.enter_context(Server(bundle, each)) for each in environments)
                _fill(many, 10 * runs)
                _fill(few, runs)
                for name, requests in questions.items():
                    asked = []
                    for request in requests:
                        measures = (partial(_milliseconds, each, *request) for each in (many, few))
                        asked.append(
                            Figure(f"{store}, {name}", "ms", *interleaved(_ROUNDS, *measures), limit=2)
                        )
                    yield max(asked, key=lambda each: each.result)  # the request that grew most


def _fill(server: Server, count: int) -> None:
    """Ann's runs are real, and are made the oldest, so that a walk from the newest would meet them last."""
    for _ in range(_PAGE):
        body = {"route": "/desk#agent", "input": user()}
        server.http.post("/threads/t/runs/wait", json=body, headers=_ANN).raise_for_status()
    server.kill()
    age = f"SET serial = serial - {_DAYS * 86_400 * 10**9}"
    sums: dict[tuple[str, ...], list[float]] = defaultdict(lambda: [0] * (len(SUM_COLUMNS) - 5))
    if url := server.env.get("B4_DATABASE_URL"):
        [original] = sql(url, f"SELECT detail, {READ_COLUMNS} FROM b4_run_records LIMIT 1")
        with psycopg.connect(url) as db:
            db.execute(f"UPDATE b4_run_records {age}")
            db.execute("DELETE FROM b4_run_sums")
            for table, rows in (
                ("b4_run_records", _copies(original, count, sums)),
                ("b4_run_sums", _rows(sums)),
            ):
                with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
                    for row in rows:
                        copy.write_row(row)
        sql(url, "VACUUM ANALYZE")  # as autovacuum does to a table that grows over time
    else:
        with closing(sqlite3.connect(server.data / FILE_NAME)) as file, file:
            file.execute("PRAGMA cache_size = -500000")
            original = file.execute(f"SELECT detail, {READ_COLUMNS} FROM runs").fetchone()
            file.execute(f"UPDATE runs {age}")
            file.execute("DELETE FROM run_sums")
            marks = ", ".join("?" for _ in RUN_COLUMNS.split(", "))
            file.executemany(f"INSERT INTO runs VALUES ({marks})", _copies(original, count, sums))
            file.executemany(
                f"INSERT INTO run_sums VALUES ({', '.join('?' * len(SUM_COLUMNS))})", _rows(sums)
            )
    server.start()
    usage = server.http.get("/b4/usage", headers=_OPERATOR).json()["usage"]
    assert sum(each["runs"] for each in usage) == count, "the server does not take the copies for runs"


def _copies(original: tuple[Any, ...], count: int, sums: dict[Any, list[float]]) -> Iterator[tuple[Any, ...]]:
    """Oldest first, a thread at a time, of which one in fifty has only failed runs. Each adds to `sums`."""
    real, now, choose = RunRecord.from_row(original[1:]), time.time(), random.Random(0).randrange
    for first in range(0, count, _RUNS_PER_THREAD):
        owner, moment = f"user{choose(_OWNERS)}", now - (1 - first / count) * _DAYS * 86_400
        record = replace(
            real,
            thread_id=str(first),
            thread=digest(first),
            route=f"/r{choose(_ROUTES)}#agent",
            owner=owner,
            owner_key=user_key(owner),
            status="success" if choose(50) else "error",
            serial=int(moment * 10**9),
            created_at=instant(datetime.fromtimestamp(moment, UTC)),
        )
        for row in sum_rows(record):
            added = zip(sums[row[:5]], row[5:], strict=True)
            sums[row[:5]] = [total + each * _RUNS_PER_THREAD for total, each in added]
        values = record.row() | {"detail": original[0]}
        shared = [values[name] for name in RUN_COLUMNS.split(", ")[2:]]
        for number in range(_RUNS_PER_THREAD):
            yield f"{first + number:036}", record.serial + number, *shared


def _rows(sums: dict[Any, list[float]]) -> Iterator[tuple[Any, ...]]:
    for key, totals in sums.items():
        yield *key, *totals


def _milliseconds(server: Server, path: str, headers: dict[str, str]) -> float:
    started = time.perf_counter()
    response = server.http.get(path, headers=headers).raise_for_status()
    taken = time.perf_counter() - started
    answer = response.json()
    if "usage" in path:
        assert answer["usage"]
    else:
        assert len(answer["runs"] if path.startswith("/b4/") else answer) == _PAGE
    return taken * 1000
