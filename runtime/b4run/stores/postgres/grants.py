"""Permission grants in Postgres. Nothing is cached, so every replica sees a new one at once."""

import hashlib
from collections.abc import Sequence
from typing import Any

from .database import PostgresDatabase
from .leases import lease_end
from .text import escaped, unescaped

ADD = "INSERT INTO {grants} VALUES (%(digest)s, %(key)s, %(pattern)s) ON CONFLICT DO NOTHING"


def grant_values(key: str, pattern: str) -> dict[str, Any]:
    key, pattern = escaped(key), escaped(pattern)
    return {"digest": hashlib.sha256(f"{key}\0{pattern}".encode()).digest(), "key": key, "pattern": pattern}


class PostgresGrants:
    def __init__(self, database: PostgresDatabase) -> None:
        self._database = database

    async def patterns(self, key: str) -> Sequence[str]:
        query = "SELECT pattern FROM {grants} WHERE key = %(key)s"
        rows = await self._database.rows(query, {"key": escaped(key)}, until=lease_end)
        return sorted(unescaped(pattern) for (pattern,) in rows)

    async def add(self, key: str, pattern: str) -> None:
        await self._database.rows(ADD, grant_values(key, pattern), until=lease_end)

    async def list_grants(self) -> Sequence[tuple[str, str]]:
        rows = await self._database.rows("SELECT key, pattern FROM {grants}")
        return [(unescaped(key), unescaped(pattern)) for key, pattern in rows]

    async def revoke_grants(self, keys: Sequence[str], pattern: str | None) -> None:
        await self._database.rows(
            "DELETE FROM {grants} WHERE key = ANY(%(keys)s) AND pattern = coalesce(%(pattern)s, pattern)",
            {"keys": [escaped(key) for key in keys], "pattern": pattern and escaped(pattern)},
        )
