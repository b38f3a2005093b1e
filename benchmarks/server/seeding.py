"""Fills a stopped server's store with copies of a real thread. Taking 10,000 turns would need too long."""

import sqlite3
from contextlib import closing
from pathlib import Path

import psycopg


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


def copy_in_postgres(url: str, thread: str, copies: list[str]) -> None:
    """The same. A copy of the thread's one run takes its new thread's id, since a run's id is a key too."""
    with psycopg.connect(url, autocommit=True) as db:
        db.execute("SET session_replication_role = replica")  # so that foreign keys need no order of tables
        tables = db.execute(
            "SELECT table_name, json_object_agg(quote_ident(column_name), data_type)"
            " FROM information_schema.columns WHERE table_schema = 'public' AND is_generated = 'NEVER'"
            " GROUP BY table_name HAVING bool_or(column_name = 'thread_id')"
        )
        for table, types in tables.fetchall():
            cells = {name: f"replace({name}, %(thread)s, new_id)" for name in types if types[name] == "text"}
            cells["run_id"] = "new_id"
            db.execute(
                f"INSERT INTO {table} ({', '.join(types)})"
                f" SELECT {', '.join(cells.get(name, name) for name in types)}"
                f" FROM {table}, unnest(%(copies)s::text[]) AS new_id WHERE thread_id = %(thread)s",
                {"copies": copies, "thread": thread},
            )
        db.execute("VACUUM ANALYZE")  # as autovacuum does to a table that grows over time
