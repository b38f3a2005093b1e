import os
import sqlite3
from contextlib import closing
from pathlib import Path

from b4run import RunError, ToolContext

SETUP = """
CREATE TABLE IF NOT EXISTS orders (id PRIMARY KEY, customer, item, status);
INSERT OR IGNORE INTO orders VALUES ('A1', 'ann', 'teapot', 'paid'), ('B1', 'bob', 'lamp', 'paid');
"""


def customer_of(ctx: ToolContext) -> str:
    if ctx.principal is None:
        raise RunError("No customer is signed in.")
    return ctx.principal.id


def query(sql: str, *values: str) -> list[dict[str, str]]:
    folder = Path(os.environ.get("B4_DATA_DIR") or ".b4/data")
    folder.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(folder / "orders.sqlite")) as db, db:
        db.row_factory = sqlite3.Row
        db.executescript(SETUP)
        return [dict(row) for row in db.execute(sql, values)]
