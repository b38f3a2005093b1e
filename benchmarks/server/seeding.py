"""Fills a stopped server's store with copies of a real thread. Taking 10,000 turns would need too long."""

import os
import pickle
import sqlite3
import uuid
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest import mock


def copy_in_sqlite(data: Path, thread: str, copies: list[str]) -> None:
    """Every row of the thread, in every table that has a `thread_id`."""
    (path,) = data.glob("*.sqlite")
    with closing(sqlite3.connect(path)) as db, db:
        tables = db.execute(
            "SELECT tables.name FROM sqlite_master AS tables, pragma_table_info(tables.name) AS columns"
            " WHERE tables.type = 'table' AND columns.name = 'thread_id'"
        )
        for (table,) in tables.fetchall():
            if rows := db.execute(f"SELECT * FROM {table} WHERE thread_id = ?", [thread]).fetchall():
                copied = (
                    [cell.replace(thread, copy) if isinstance(cell, str) else cell for cell in row]
                    for copy in copies
                    for row in rows
                )
                db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", copied)


def copy_in_pickles(data: Path, thread: str, copies: list[str]) -> None:
    """The thread, its run and its checkpoints, in the files of `langgraph dev`."""
    for path in data.glob(".langgraph_checkpoint.*.pckl"):
        stored = pickle.loads(path.read_bytes())
        for key, value in list(stored.items()):
            if key == thread:
                stored.update((copy, _unshared(value)) for copy in copies)
            elif key[0] == thread:
                stored.update(((copy, *key[1:]), _unshared(value)) for copy in copies)
        path.write_bytes(pickle.dumps(stored))

    path = data / ".langgraph_ops.pckl"
    # A run names a function of `langgraph_api`, which imports only with what `langgraph dev` sets.
    with mock.patch.dict(os.environ, DATABASE_URI=":memory:", REDIS_URI="fake"):
        stored = pickle.loads(path.read_bytes())
    (record,) = (each for each in stored["threads"] if str(each["thread_id"]) == thread)
    (run,) = (each for each in stored["runs"] if str(each["thread_id"]) == thread)
    for copy in map(uuid.UUID, copies):
        stored["threads"].append(_unshared(record) | {"thread_id": copy})
        stored["runs"].append(_unshared(run) | {"thread_id": copy, "run_id": uuid.uuid4()})
    path.write_bytes(pickle.dumps(stored))


def _unshared(value: Any) -> Any:
    """`deepcopy` shares strings and bytes, which would make the store smaller than a real one."""
    return pickle.loads(pickle.dumps(value))
