"""Ten times the threads of other users: the time to list one's own, and the approvals that wait for one."""

import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import psycopg

from b4run.api.store import next_serial
from b4run.api.thread_index import labels
from b4run.stores import Thread
from b4run.stores.sqlite.store import FILE_NAME
from tests.support.apps import App, agent
from tests.support.model import Model, calls
from tests.support.postgres import Postgres, sql
from tests.support.server import Server, user

from .measure import Figure, interleaved

_APP = {
    "b4_config.py": """
        from b4run import Config, Principal

        def sign_in(request):
            name, *roles = request.headers["x-user"].split()
            return Principal(name, roles)

        config = Config(auth=sign_in)
    """,
    "src/app/desk/index.py": agent('tools={"approve": ["send", {"tool": "refund", "by": ["manager"]}]}'),
    "src/tools/send.py": 'def send() -> str:\n    "Sends."\n    return "sent"\n',
    "src/tools/refund.py": 'def refund() -> str:\n    "Refunds."\n    return "refunded"\n',
}
_OWN = 10  # of each kind: idle, waiting for their owner, and waiting for a manager
_THREADS_PER_USER = 10
_ROUNDS = 201


def figures(folder: Path, threads: int = 10_000) -> Iterator[Figure]:
    bundle = App(folder / "app", _APP).build()
    with Model() as model, Postgres() as postgres:
        for store, environment in (
            ("SQLite", dict),
            ("Postgres", lambda: {"B4_DATABASE_URL": postgres.new_database()}),
        ):
            with ExitStack() as stack:
                many, few = (stack.enter_context(Server(bundle, model.env | environment())) for _ in range(2))
                _fill(many, model, 10 * threads)
                _fill(few, model, threads)
                for name, listing, expected in (
                    ("a user's threads", partial(_threads, "ann"), 3 * _OWN),
                    ("a user's approvals", partial(_approvals, "ann"), _OWN),
                    ("a manager's approvals", partial(_approvals, "meg manager"), _OWN),
                ):
                    measures = (partial(_milliseconds, listing, each, expected) for each in (many, few))
                    label = f"{store}, {name}"
                    yield Figure(label, "ms", *interleaved(_ROUNDS, *measures), limit=2)


def _fill(server: Server, model: Model, count: int) -> None:
    """Ann's threads are real runs, and the oldest, so that a walk from the newest would meet them last."""
    for tool in (None, "send", "refund"):
        for number in range(_OWN):
            model.plays(*([calls(tool)] if tool else []))
            body = {"route": "/desk#agent", "input": user()}
            path = f"/threads/{tool or 'idle'}{number}/runs/wait"
            server.http.post(path, json=body, headers={"x-user": "ann"}).raise_for_status()
    server.kill()
    others = partial(_copies, count=count - 3 * _OWN)
    if url := server.env.get("B4_DATABASE_URL"):
        _add_to_postgres(url, others)
    else:
        _add_to_sqlite(server.data / FILE_NAME, others)
    server.start()
    found = len(_threads("user0", server)), len(_approvals("user0", server))
    assert found == (_THREADS_PER_USER, 1), "the server does not take the copies for threads"


Copies = Callable[[dict[str, str]], Iterator[Thread]]  # from the stored records, by their threads' ids


def _copies(records: dict[str, str], count: int) -> Iterator[Thread]:
    """One of each user's threads waits for their answer. A listing reads no checkpoint, so they have none."""
    idle, paused = (Thread.from_json(records[id]) for id in ("idle0", "send0"))
    for number in range(count):
        original = idle if number % _THREADS_PER_USER else paused
        yield replace(
            original,
            thread_id=str(uuid.uuid4()),
            owner=f"user{number // _THREADS_PER_USER}",
            serial=next_serial(),
            interrupts=[{**each, "interruptId": uuid.uuid4().hex} for each in original.interrupts],
        ).indexed()


def _add_to_sqlite(path: Path, copies: Copies) -> None:
    columns = "thread_id, revision, record, status, serial, updated_at"
    with closing(sqlite3.connect(path)) as db, db:
        for each in copies(dict(db.execute("SELECT thread_id, record FROM threads"))):
            row = each.thread_id, each.revision, each.to_json(), each.status, each.serial, each.updated_at
            db.execute(f"INSERT INTO threads ({columns}) VALUES (?, ?, ?, ?, ?, ?)", row)
            rows = [(label, each.serial, each.thread_id, each.updated_at) for label in labels(each.metadata)]
            db.executemany("INSERT INTO labels VALUES (?, ?, ?, ?)", rows)


def _add_to_postgres(url: str, copies: Copies) -> None:
    statement = "COPY b4_threads (thread_id, revision, record, status, serial, labels) FROM STDIN"
    with psycopg.connect(url) as db, db.cursor().copy(statement) as copy:
        for each in copies(dict(sql(url, "SELECT thread_id, record FROM b4_threads"))):
            row = each.thread_id, each.revision, each.to_json(), each.status, each.serial
            copy.write_row((*row, sorted(labels(each.metadata))))
    sql(url, "VACUUM ANALYZE b4_threads")  # as autovacuum does to a table that grows over time


def _threads(who: str, server: Server) -> list[Any]:
    response = server.http.post("/threads/search", json={"limit": 100}, headers={"x-user": who})
    return response.raise_for_status().json()


def _approvals(who: str, server: Server) -> list[Any]:
    return server.http.get("/b4/approvals", headers={"x-user": who}).raise_for_status().json()["approvals"]


def _milliseconds(listing: Callable[[Server], list[Any]], server: Server, expected: int) -> float:
    started = time.perf_counter()
    found = listing(server)
    taken = time.perf_counter() - started
    assert len(found) == expected
    return taken * 1000
