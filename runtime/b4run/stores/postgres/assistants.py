"""Saved assistants in Postgres."""

from collections.abc import Sequence
from typing import Any

from ..assistants import SavedAssistant, SqlAssistants
from .database import PostgresDatabase

# Both also match the new revision, which is there if an earlier attempt committed but was not answered.
_CREATE = """
    INSERT INTO {assistants} AS stored VALUES (%(assistant_id)s, %(owner)s, %(revision)s, %(record)s)
    ON CONFLICT (assistant_id) DO UPDATE SET revision = stored.revision WHERE stored.revision = %(revision)s
"""
_REPLACE = """
    UPDATE {assistants} SET revision = %(revision)s, record = %(record)s
    WHERE assistant_id = %(assistant_id)s AND revision IN (%(revision)s, %(replacing)s)
"""
_ADD_VERSION = """
    INSERT INTO {assistant_versions} SELECT assistant_id, %(version)s, record FROM saved
    ON CONFLICT DO NOTHING
"""
_DELETE = """
    DELETE FROM {assistants} WHERE assistant_id = %(assistant_id)s AND revision = %(revision)s RETURNING true
"""


class PostgresAssistants(SqlAssistants):
    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database

    async def _rows(self, query: str, values: dict[str, Any]) -> Sequence[Any]:
        return await self._database.rows(query, values)

    async def save(self, assistant: SavedAssistant, replacing: SavedAssistant | None) -> bool:
        statement = (
            f"WITH saved AS ({_REPLACE if replacing else _CREATE} RETURNING assistant_id, record),"
            f" added AS ({_ADD_VERSION}) SELECT true FROM saved"
        )
        return bool(
            await self._rows(statement, assistant.row() | {"replacing": replacing and replacing.revision})
        )

    async def delete(self, assistant: SavedAssistant) -> bool:
        return bool(await self._rows(_DELETE, assistant.row()))
