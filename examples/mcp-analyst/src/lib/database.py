"""Runs the model's SQL on a copy of the CSV files in src/tables, which each query loads into memory."""

import csv
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from b4run import RunError

TABLES = Path(__file__).parents[1] / "tables"
MAX_ROWS = 100
MAX_VALUE_BYTES = 10_000
MAX_SECONDS = 5

_READS = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
# A code such as 007 is text, and so is a number too long for SQLite to hold exactly.
_NUMBER_OR_EMPTY = re.compile(r"(-?(0|[1-9]\d{0,17})(\.\d+)?)?")


def select(sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
    """The query's columns and rows. The model is shown a `RunError`, so it can correct its query."""
    with closing(sqlite3.connect(":memory:")) as database:
        for path in TABLES.glob("*.csv"):
            _load_table(database, path)
        # Even a database in memory can reach files, with ATTACH or VACUUM INTO.
        database.set_authorizer(_allow_only_reads)
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)
        deadline = time.monotonic() + MAX_SECONDS
        database.set_progress_handler(lambda: time.monotonic() > deadline, 10_000)
        try:
            cursor = database.execute(sql)
            rows = cursor.fetchmany(MAX_ROWS + 1)
        except sqlite3.Error as error:
            raise RunError(f"{error}. Send one SELECT that takes under {MAX_SECONDS} seconds.") from None
        if len(rows) > MAX_ROWS:
            raise RunError(f"The result has over {MAX_ROWS} rows. Aggregate it, or add a LIMIT.")
        return [column[0] for column in cursor.description or ()], rows


def _allow_only_reads(action: int, *details: str | None) -> int:
    return sqlite3.SQLITE_OK if action in _READS else sqlite3.SQLITE_DENY


def _load_table(database: sqlite3.Connection, path: Path) -> None:
    with path.open(newline="", encoding="utf-8-sig") as file:
        names, *rows = filter(None, csv.reader(file))
    if any(len(row) != len(names) for row in rows):
        raise RunError(f"Each row of {path.name} must have {len(names)} values, as its first row does.")
    columns = []
    for name, *values in zip(names, *rows, strict=True):
        kind = "NUMERIC" if all(map(_NUMBER_OR_EMPTY.fullmatch, values)) else "TEXT"
        columns.append(f"{_quote(name)} {kind}")
    table, slots = _quote(path.stem), ", ".join(["nullif(?, '')"] * len(names))
    database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
    database.executemany(f"INSERT INTO {table} VALUES ({slots})", rows)
    database.commit()


def _quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
