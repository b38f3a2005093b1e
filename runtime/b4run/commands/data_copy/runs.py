"""Copies background runs. DBOS's tables stay behind, so a server queues the unfinished ones again."""

import sqlite3
from pathlib import Path

from ...background import outputs, records
from ...background.database import Database, off_loop
from ...background.schedules import schedules
from ...stores.postgres import Settings
from ...stores.postgres.pool import Connection
from . import fill


async def prepare_runs(folder: Path, settings: Settings) -> str:
    """Makes the tables, and gives their schema."""
    target = Database(settings, folder)
    try:
        await off_loop(target.set_up)
    finally:
        target.engine.dispose()
    return '"{}"'.format(str(target.schema).replace('"', '""'))


async def copy_runs(source: sqlite3.Connection, schema: str, db: Connection) -> int:
    count = 0
    stored = {name for (name,) in source.execute("SELECT name FROM sqlite_master")}
    for table in (outputs.messages, records.digests, schedules, records.runs):
        if table.name not in stored:  # the file has not been opened since the table was added
            continue
        columns = table.c.keys()
        values = (str(records.UNQUEUED) if name == "turn" else name for name in columns)
        rows = source.execute(f"SELECT {', '.join(values)} FROM {table.name}")
        count = await fill(db, f"{schema}.{table.name}", rows, "background runs", columns)
    return count
