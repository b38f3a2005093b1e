"""Which processes are alive. DBOS does not notice a dead one by itself."""

import secrets
from collections.abc import Set

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from ..stores.sqlite.owners import Owner
from .database import Database, tables

_replicas = sa.Table(
    "replicas",
    tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("alive_until", sa.Double, nullable=False),
)
_NOW = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)  # the database's clock


class Heartbeats:
    """On Postgres, a replica is dead after as long a silence as ends its leases on threads."""

    def __init__(self, database: Database, seconds: float) -> None:
        self.name = secrets.token_hex(8)
        self.pause = min(seconds / 8, 2.5)
        self._database = database
        self._seconds = seconds

    async def beat(self) -> None:
        until = {"alive_until": _NOW + self._seconds}
        statement = (
            insert(_replicas)
            .values(name=self.name, **until)
            .on_conflict_do_update(index_elements=["name"], set_=until)
        )
        await self._database.run(lambda db: db.execute(statement).close())

    async def dead_among(self, names: Set[str]) -> Set[str]:
        def living(db: sa.Connection) -> set[str]:
            db.execute(_replicas.delete().where(_replicas.c.alive_until < _NOW))
            return set(db.scalars(sa.select(_replicas.c.name)))

        return names - await self._database.run(living)

    async def leave(self) -> None:
        statement = _replicas.delete().where(_replicas.c.name == self.name)
        await self._database.run(lambda db: db.execute(statement).close())


class FileLocks:
    """On SQLite, the kernel knows at once."""

    pause = 1.0

    def __init__(self, database: Database) -> None:
        self._owner = Owner(database.folder / "workers")
        self.name = self._owner.name

    async def beat(self) -> None:
        return

    async def dead_among(self, names: Set[str]) -> Set[str]:
        return {name for name in names if not self._owner.is_alive(name)}

    async def leave(self) -> None:
        self._owner.close()
