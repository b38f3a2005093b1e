"""Which processes are alive, which DBOS does not notice, and which routes each one has. Every call blocks."""

import math
import secrets
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Set

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import insert

from ..stores.sqlite.owners import Owner
from .database import RunsDatabase, tables

_replicas = sa.Table(
    "replicas",
    tables,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("alive_until", sa.Double, nullable=False),
)
_routes = sa.Table(
    "replica_routes",
    tables,
    sa.Column("replica", sa.Text, primary_key=True),
    sa.Column("routes", sa.JSON, nullable=False),
)
_NOW = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)  # the database's clock
_GRACE_SECONDS = 3  # for a live replica to connect again after an outage


class Replicas(ABC):
    name: str  # of this one
    pause: float  # between heartbeats

    def __init__(self, database: RunsDatabase, routes: Collection[str]) -> None:
        self._database, self._routes = database, routes

    @abstractmethod
    def beat(self) -> None: ...

    @abstractmethod
    def dead_among(self, names: Set[str]) -> Set[str]: ...

    @abstractmethod
    def leave(self) -> None: ...

    def announce(self) -> None:
        """Lists this replica's routes, and drops the lists of dead ones."""
        stale = {self.name, *self.dead_among(self._listed().keys())}

        def write(db: sa.Connection) -> None:
            db.execute(_routes.delete().where(_routes.c.replica.in_(stale)))
            db.execute(_routes.insert().values(replica=self.name, routes=[*self._routes]))

        self._database.transact(write)

    def only_others_have(self, route: str) -> bool:
        """As in a rolling deploy, while replicas of two versions are alive."""
        if route in self._routes:
            return False
        having = {name for name, routes in self._listed().items() if route in routes}
        return bool(having - self.dead_among(having))

    def _listed(self) -> dict[str, list[str]]:
        return self._database.transact(
            lambda db: {row.replica: row.routes for row in db.execute(_routes.select())}
        )


def replicas_of(database: RunsDatabase, routes: Collection[str]) -> Replicas:
    if database.settings:
        return _Heartbeats(database, routes, database.settings.lease_seconds)
    return _FileLocks(database, routes)


class _Heartbeats(Replicas):
    """On Postgres, a replica is dead after as long a silence as ends its leases on threads.

    All are silent while the database is away. So a heartbeat must stay lapsed while this replica gets
    several of its own through.
    """

    def __init__(self, database: RunsDatabase, routes: Collection[str], seconds: float) -> None:
        super().__init__(database, routes)
        self.name = secrets.token_hex(8)
        self.pause = min(seconds / 8, 1)
        self._seconds = seconds
        # When its latest heartbeats arrived, on the database's clock. The zeros make a new replica wait too.
        count = math.ceil(min(seconds, _GRACE_SECONDS) / self.pause) + 1
        self._beats = deque([0.0] * count, maxlen=count)

    def beat(self) -> None:
        until = {"alive_until": _NOW + self._seconds}
        statement = (
            insert(_replicas)
            .values(name=self.name, **until)
            .on_conflict_do_update(index_elements=["name"], set_=until)
            .returning(_NOW)
        )
        self._beats.append(self._database.transact(lambda db: db.execute(statement).scalar_one()))

    def dead_among(self, names: Set[str]) -> Set[str]:
        def living(db: sa.Connection) -> set[str]:
            db.execute(_replicas.delete().where(_replicas.c.alive_until < self._beats[0]))
            return set(db.scalars(sa.select(_replicas.c.name)))

        return names - self._database.transact(living)

    def leave(self) -> None:
        statement = _replicas.delete().where(_replicas.c.name == self.name)
        self._database.transact(lambda db: db.execute(statement).close())


class _FileLocks(Replicas):
    """On SQLite, the kernel knows at once."""

    pause = 1.0

    def __init__(self, database: RunsDatabase, routes: Collection[str]) -> None:
        super().__init__(database, routes)
        self._owner = Owner(database.folder / "workers")
        self.name = self._owner.name

    def beat(self) -> None:
        return

    def dead_among(self, names: Set[str]) -> Set[str]:
        return {name for name in names if not self._owner.is_alive(name)}

    def leave(self) -> None:
        self._owner.close()
