"""Saved assistants in SQLite."""

from collections.abc import Sequence
from sqlite3 import Connection
from typing import Any

from ..assistants import SavedAssistant, SqlAssistants
from .database import SqliteDatabase

_CREATE = "INSERT OR IGNORE INTO assistants VALUES (:assistant_id, :owner, :revision, :record)"
_REPLACE = """UPDATE assistants SET revision = :revision, record = :record
    WHERE assistant_id = :assistant_id AND revision = :replacing"""
_ADD_VERSION = "INSERT OR IGNORE INTO assistant_versions VALUES (:assistant_id, :version, :record)"


class SqliteAssistants(SqlAssistants):
    def __init__(self, database: SqliteDatabase) -> None:
        self._database = database

    async def _rows(self, query: str, values: dict[str, Any]) -> Sequence[Any]:
        query = query.replace("%(key)s", ":key").replace("{", "").replace("}", "")
        return await self._database.run(lambda db: db.execute(query, values).fetchall())

    async def save(self, assistant: SavedAssistant, replacing: SavedAssistant | None) -> bool:
        row = assistant.row() | {"replacing": replacing and replacing.revision}

        def write(db: Connection) -> bool:
            if is_saved := bool(db.execute(_REPLACE if replacing else _CREATE, row).rowcount):
                db.execute(_ADD_VERSION, row)
            return is_saved

        if is_saved := await self._database.run(write, write=True):
            await self._database.sync()
        return is_saved

    async def delete(self, assistant: SavedAssistant) -> bool:
        def remove(db: Connection) -> bool:
            statement = "DELETE FROM assistants WHERE assistant_id = ? AND revision = ?"
            if was_there := bool(
                db.execute(statement, (assistant.assistant_id, assistant.revision)).rowcount
            ):
                db.execute("DELETE FROM assistant_versions WHERE assistant_id = ?", (assistant.assistant_id,))
            return was_there

        if is_deleted := await self._database.run(remove, write=True):
            await self._database.flush_log()
        return is_deleted
