"""The queue's row for each run: what was asked, and what came of it. DBOS's queue holds only its id."""

import hashlib
import json
import uuid
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa

from ..runs import BackgroundRun
from ..runs.run import CANCELLED_OUTPUT
from ..stores import Thread
from ..stores.runs import RunStatus
from ..support.times import instant, timestamp
from . import outputs
from .database import tables

UNQUEUED = -1  # the `turn` of a run that was copied from another database, without DBOS's tables
# The status of a deleted run. Its row stays, since DBOS would not run an idempotency key's id again.
DELETED = "deleted"
_NAMESPACE = uuid.UUID("6f0c1b0e-5a57-4c0b-9d0e-b4b4b4b4b4b4")

runs = sa.Table(
    "runs",
    tables,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("thread_key", sa.Text, nullable=False),
    sa.Column("position", sa.Integer, nullable=False),  # among the thread's runs, from 1
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("about", sa.Text, nullable=False),  # JSON, as are `request`, `output` and `error`
    sa.Column("request", sa.Text),  # dropped at the end, since middleware context can hold credentials
    sa.Column("tries", sa.Integer, nullable=False, default=0),
    # How often DBOS had handed the run out at its latest try. A worker with a lower number cannot write.
    sa.Column("turn", sa.Integer, nullable=False, default=0),
    sa.Column("cancel_requested", sa.Boolean, nullable=False, default=False),
    sa.Column("outcome", sa.Text),  # the status to come, once the thread is released
    sa.Column("output", sa.Text),
    sa.Column("error", sa.Text),
    sa.Column("created_at", sa.Text, nullable=False),
    sa.Column("updated_at", sa.Text, nullable=False),
    sa.Column("recorded", sa.Text),  # the status that the record of runs was last told of
    sa.UniqueConstraint("thread_key", "position"),
)
digests = sa.Table(  # of the requests that came with an idempotency key
    "run_digests",
    tables,
    sa.Column("run_id", sa.Text, primary_key=True),
    sa.Column("thread_key", sa.Text, nullable=False, index=True),
    sa.Column("digest", sa.Text, nullable=False),
)
_OPEN = sa.text("status IN ('pending', 'running')")  # as text, so that the planner matches the index
sa.Index("runs_open", runs.c.thread_key, postgresql_where=_OPEN, sqlite_where=_OPEN)
_UNRECORDED = sa.text("(recorded IS NULL OR (recorded <> status AND status NOT IN ('pending', 'running')))")
sa.Index(
    "runs_unrecorded",
    runs.c.thread_key,
    runs.c.position,
    postgresql_where=_UNRECORDED,
    sqlite_where=_UNRECORDED,
)
_SHOWN = [each for each in runs.c if each.name != "request"]


def key_of(thread: Thread) -> str:
    """A thread that is made again with the same id has another key."""
    return hashlib.sha256(
        json.dumps([thread.thread_id, thread.created_at, thread.serial]).encode()
    ).hexdigest()[:32]


def id_from(text: str) -> str:
    """The same on every replica, so that doing a thing twice makes one record."""
    return str(uuid.uuid5(_NAMESPACE, text))


def last_position(db: sa.Connection, key: str) -> int:
    return db.scalar(sa.select(sa.func.max(runs.c.position)).where(runs.c.thread_key == key)) or 0


def count_open(db: sa.Connection, *tests: sa.ColumnElement[bool]) -> int:
    return db.scalar(sa.select(sa.func.count()).select_from(runs).where(_OPEN, *tests)) or 0


def is_due() -> sa.ColumnElement[bool]:
    """A delayed run's `created_at` is the time that it waits for."""
    return sa.or_(runs.c.created_at <= runs.c.updated_at, runs.c.created_at <= timestamp())


def add(
    db: sa.Connection,
    run_id: str,
    key: str,
    position: int,
    about: Mapping[str, Any],
    request: str,
    delay: float = 0,
) -> BackgroundRun:
    now = timestamp()
    due = instant(datetime.now(UTC) + timedelta(seconds=delay)) if delay else now
    shown: dict[str, Any] = {"run_id": run_id, "status": "pending", "created_at": due, "updated_at": now}
    db.execute(
        runs.insert(),
        {**shown, "thread_key": key, "position": position, "about": json.dumps(about), "request": request},
    )
    return BackgroundRun(**shown, **about)


def find(db: sa.Connection, key: str, run_ids: Sequence[str]) -> list[BackgroundRun]:
    waiting = sa.case((runs.c.status == "pending", runs.c.request)).label("request")
    query = sa.select(*_SHOWN, waiting).where(runs.c.thread_key == key, runs.c.status != DELETED)
    rows = db.execute(query.where(runs.c.run_id.in_(run_ids))).all()
    ended = [row.status not in ("pending", "running") for row in rows]
    values = outputs.unpack(
        db, key, [row.output if is_over else None for row, is_over in zip(rows, ended, strict=True)]
    )
    return [
        BackgroundRun(
            run_id=row.run_id,
            status=row.status,
            created_at=row.created_at,
            updated_at=row.updated_at,
            input=row.request and json.loads(row.request)["input"],
            output=output,
            error=json.loads(row.error) if is_over and row.error else None,
            **json.loads(row.about),
        )
        for row, output, is_over in zip(rows, values, ended, strict=True)
    ]


def unrecorded(db: sa.Connection, key: str | None, limit: int) -> Sequence[sa.Row[Any]]:
    query = sa.select(*_SHOWN).where(_UNRECORDED, sa.true() if key is None else runs.c.thread_key == key)
    return db.execute(query.order_by(runs.c.thread_key, runs.c.position).limit(limit)).all()


def mark_recorded(db: sa.Connection, rows: Sequence[sa.Row[Any]]) -> None:
    """With the status that was read, so that a row that has changed since is still found."""
    for row in rows:
        db.execute(runs.update().where(runs.c.run_id == row.run_id).values(recorded=row.status))


def all_open(db: sa.Connection) -> list[BackgroundRun]:
    """Those that wait come first."""
    names = ("run_id", "status", "created_at", "updated_at")
    rows = db.execute(sa.select(*_SHOWN).where(_OPEN).order_by(runs.c.status))
    return [
        BackgroundRun(**{name: getattr(row, name) for name in names}, **json.loads(row.about)) for row in rows
    ]


def read_open(db: sa.Connection, run_id: str) -> sa.Row[Any] | None:
    return db.execute(sa.select(runs).where(runs.c.run_id == run_id, _OPEN)).first()


def open_route(db: sa.Connection, run_id: str) -> str:
    """Empty once the run has ended."""
    about = db.scalar(sa.select(runs.c.about).where(runs.c.run_id == run_id, _OPEN))
    return str(json.loads(about)["route"]) if about else ""


def open_among(db: sa.Connection, run_ids: Sequence[str]) -> dict[str, sa.Row[Any]]:
    query = sa.select(runs.c.run_id, runs.c.turn, runs.c.cancel_requested)
    return {row.run_id: row for row in db.execute(query.where(runs.c.run_id.in_(run_ids), _OPEN))}


def take_unqueued(db: sa.Connection) -> Sequence[sa.Row[Any]]:
    """For the caller to enqueue, in this transaction."""
    taken = runs.update().where(_OPEN, runs.c.turn == UNQUEUED).values(turn=0)
    return db.execute(
        taken.returning(runs.c.run_id, runs.c.thread_key, runs.c.position, runs.c.created_at)
    ).all()


def change(db: sa.Connection, run_id: str, turn: int, /, **values: Any) -> bool:
    """False if the run has ended, or a later worker has it."""
    mine = runs.update().where(runs.c.run_id == run_id, runs.c.turn <= turn, _OPEN)
    return bool(db.execute(mine.values(**values, turn=turn, updated_at=timestamp())).rowcount)


def settle(
    db: sa.Connection, run_id: str, turn: int, key: str, status: RunStatus, output: Any, error: str | None
) -> bool:
    # The first write locks the row, so that one worker at a time numbers the thread's messages.
    if not change(db, run_id, turn, outcome=status, error=json.dumps(error)):
        return False
    return change(db, run_id, turn, output=outputs.pack(db, key, output))


def publish(db: sa.Connection, run_id: str, turn: int) -> bool:
    return change(db, run_id, turn, status=runs.c.outcome, request=None)


def cancel(db: sa.Connection, key: str, *tests: sa.ColumnElement[bool]) -> list[str]:
    """Ends those that wait, and asks the workers of the others to. Gives the ids of both."""
    these = runs.update().where(runs.c.thread_key == key, _OPEN, *tests)
    run_ids = list(db.scalars(these.values(cancel_requested=True).returning(runs.c.run_id)))
    if run_ids:
        output = outputs.pack(db, key, CANCELLED_OUTPUT)
        waiting = these.where(runs.c.status == "pending", runs.c.cancel_requested)
        db.execute(
            waiting.values(
                status="interrupted", output=output, error=None, request=None, updated_at=timestamp()
            )
        )
    return run_ids


def ask_rollback(db: sa.Connection, key: str, *tests: sa.ColumnElement[bool]) -> None:
    """Tells the workers of these runs to take them back once they are cancelled."""
    query = sa.select(runs.c.run_id, runs.c.request).where(runs.c.thread_key == key, _OPEN, *tests)
    for run_id, request in db.execute(query).all():
        marked = json.dumps(json.loads(request) | {"rollback": True})
        db.execute(runs.update().where(runs.c.run_id == run_id, _OPEN).values(request=marked))


def wants_rollback(db: sa.Connection, run_id: str) -> bool:
    row = read_open(db, run_id)
    return bool(row and row.cancel_requested and json.loads(row.request).get("rollback"))


def delete(db: sa.Connection, key: str, *tests: sa.ColumnElement[bool]) -> None:
    these = runs.update().where(runs.c.thread_key == key, *tests)
    db.execute(these.values(status=DELETED, about="{}", request=None, output=None, error=None))


def remove(db: sa.Connection, key: str) -> bool:
    """Whether the thread had any runs."""
    for table in (outputs.messages, digests):
        db.execute(table.delete().where(table.c.thread_key == key))
    return bool(db.execute(runs.delete().where(runs.c.thread_key == key)).rowcount)
