"""Permission grants in SQLite."""

from collections.abc import Sequence

from .database import Database


class SqliteGrants:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def patterns(self, key: str) -> Sequence[str]:
        query = "SELECT pattern FROM grants WHERE key = ?"
        return await self._database.run(lambda db: [pattern for (pattern,) in db.execute(query, (key,))])

    async def add(self, key: str, pattern: str) -> None:
        await self._change("INSERT OR IGNORE INTO grants (key, pattern) VALUES (?, ?)", [(key, pattern)])

    async def list_grants(self) -> Sequence[tuple[str, str]]:
        return await self._database.run(lambda db: db.execute("SELECT key, pattern FROM grants").fetchall())

    async def revoke_grants(self, keys: Sequence[str], pattern: str | None) -> None:
        statement = "DELETE FROM grants WHERE key = ? AND pattern = coalesce(?, pattern)"
        await self._change(statement, [(key, pattern) for key in keys])

    async def _change(self, statement: str, rows: Sequence[tuple[str, str | None]]) -> None:
        if await self._database.run(lambda db: db.executemany(statement, rows).rowcount, write=True):
            await self._database.sync()
