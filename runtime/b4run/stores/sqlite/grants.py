"""Permission grants in SQLite."""

from collections.abc import Sequence

from .database import Database


class SqliteGrants:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def patterns(self, key: str) -> Sequence[str]:
        with self._database.transaction() as db:
            return [pattern for (pattern,) in db.execute("SELECT pattern FROM grants WHERE key = ?", (key,))]

    async def add(self, key: str, pattern: str) -> None:
        with self._database.transaction(write=True) as db:
            db.execute("INSERT OR IGNORE INTO grants (key, pattern) VALUES (?, ?)", (key, pattern))

    async def list_grants(self) -> Sequence[tuple[str, str]]:
        with self._database.transaction() as db:
            return db.execute("SELECT key, pattern FROM grants").fetchall()

    async def revoke_grants(self, keys: Sequence[str], pattern: str | None) -> None:
        statement = "DELETE FROM grants WHERE key = ? AND pattern = coalesce(?, pattern)"
        with self._database.transaction(write=True) as db:
            db.executemany(statement, [(key, pattern) for key in keys])
