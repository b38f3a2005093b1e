from typing import Any

from pydantic import BaseModel

from lib.database import select


class Result(BaseModel):
    columns: list[str]
    rows: list[tuple[Any, ...]]


def run_query(sql: str) -> Result:
    """Run one SELECT on the tables.

    Args:
        sql: The query, in SQLite's dialect.
    """
    columns, rows = select(sql)
    return Result(columns=columns, rows=rows)
