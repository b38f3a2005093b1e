"""The database that DBOS and the queue's own tables share: a file of its own, or a schema in Postgres."""

import asyncio
import contextvars
import hashlib
import sqlite3
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import sqlalchemy as sa

from ..errors import StoreError, describe
from ..stores import Store
from ..stores.choice import RUNS_FILE
from ..stores.in_memory import EphemeralStore
from ..stores.sqlite.log import Eraser, log_size, truncate_log
from ..support.data_folder import data_folder

if TYPE_CHECKING:
    from ..stores.postgres import Settings

T = TypeVar("T")

_POOL_SIZE = 6
_LONGEST_NAME = 63

# Calls that wait for a busy database must not fill the loop's own pool, which tools and host look-ups need.
_threads = ThreadPoolExecutor(4 * _POOL_SIZE, "b4-background")

tables = sa.MetaData()


class RunsDatabase:
    def __init__(self, settings: "Settings | None", folder: Path) -> None:
        """In Postgres if there are `settings`, and otherwise in the folder."""
        self.settings, self.folder = settings, folder
        self.schema: str | None = None
        self._scratch: tempfile.TemporaryDirectory[str] | None = None
        self.engine = _postgres(self.settings) if self.settings else _sqlite(self.folder)
        self._ours = self.engine
        self._eraser = Eraser(self._truncate_log)
        if not self.settings and log_size(folder / RUNS_FILE):  # it may hold what the last process deleted
            self._eraser.erase_later()

    @classmethod
    def beside(cls, store: Store) -> Self:
        if isinstance(store, EphemeralStore):  # runs last no longer than their threads
            scratch = tempfile.TemporaryDirectory(prefix="b4run-")
            database = cls(None, Path(scratch.name))
            database._scratch = scratch
            return database
        return cls(getattr(getattr(store, "database", None), "settings", None), data_folder().absolute())

    def set_up(self) -> None:
        """Makes the tables, under a lock, since replicas can start together."""
        with self.engine.begin() as db:
            if not self.settings:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            else:
                home = self.settings.schema or db.scalar(sa.select(sa.func.current_schema()))
                self.schema = _schema_name(home, self.settings.table_prefix)
                self._ours = self.engine.execution_options(schema_translate_map={None: self.schema})
                db.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(self.schema))))
                if not sa.inspect(db).has_schema(self.schema):
                    db.execute(sa.schema.CreateSchema(self.schema))
                db.execution_options(schema_translate_map={None: self.schema})
            tables.create_all(db)
            self._add_columns(db)

    def _add_columns(self, db: sa.Connection) -> None:
        """Brings the tables of an earlier release up to date. A column that is added must allow null."""
        for table in tables.sorted_tables:
            stored = {each["name"] for each in sa.inspect(db).get_columns(table.name, self.schema)}
            if added := [each for each in table.columns if each.name not in stored]:
                quote = db.dialect.identifier_preparer.quote
                name = ".".join(quote(each) for each in (self.schema, table.name) if each)
                for column in added:
                    definition = sa.schema.CreateColumn(column).compile(db)
                    db.exec_driver_sql(f"ALTER TABLE {name} ADD COLUMN {definition}")
                for index in table.indexes:
                    db.execute(sa.schema.CreateIndex(index, if_not_exists=True))

    def transact(self, work: Callable[[sa.Connection], T]) -> T:
        with self._ours.begin() as db:
            return work(db)

    async def run(self, work: Callable[[sa.Connection], T]) -> T:
        """In one transaction, off the event loop."""
        return await off_loop(lambda: self.transact(work))

    async def flush_log(self) -> None:
        """Erases deleted rows from SQLite's write-ahead log, as soon as that can be."""
        if not self.settings:
            await self._eraser.erase()

    def _truncate_log(self) -> bool:
        path = self.folder / RUNS_FILE
        if not path.exists():
            return True
        # Not from the pool, whose connections would keep writers out for 30 s while they wait for a reader.
        with closing(sqlite3.connect(path, timeout=0)) as db:
            return truncate_log(db)


async def off_loop(work: Callable[[], T]) -> T:
    try:
        return await asyncio.wrap_future(_threads.submit(contextvars.copy_context().run, work))
    except sa.exc.SQLAlchemyError as error:
        cause = getattr(error, "orig", None) or error  # SQLAlchemy's own message quotes the values
        raise StoreError(f"The database of background runs failed: {describe(cause)}") from cause


def _schema_name(home: str | None, prefix: str) -> str:
    name = f"{prefix}dbos" if home in (None, "public") else f"{home}_{prefix}dbos"
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}_{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def _postgres(settings: "Settings") -> sa.Engine:
    engine = sa.create_engine(
        "postgresql+psycopg://",
        connect_args={"tcp_user_timeout": 15_000, **settings.connection(), "prepare_threshold": None},
        pool_size=_POOL_SIZE,
        max_overflow=0,
        pool_timeout=10,
        pool_pre_ping=True,
        hide_parameters=True,
    )

    @sa.event.listens_for(engine, "begin")
    def limit_idling(connection: sa.Connection) -> None:
        """A frozen replica must not keep its locks. A session's setting would not hold behind PgBouncer."""
        driver: Any = connection.connection.driver_connection
        if not driver.autocommit:
            try:
                driver.execute("SET LOCAL idle_in_transaction_session_timeout = '15s'")
            except engine.dialect.loaded_dbapi.Error as error:
                raise sa.exc.OperationalError(None, None, error) from error

    return engine


def _sqlite(folder: Path) -> sa.Engine:
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / RUNS_FILE
    if not path.exists():
        path.touch(mode=0o600)
    url = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(url, pool_size=_POOL_SIZE, max_overflow=0, hide_parameters=True)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, record: Any) -> None:
        connection.isolation_level = "IMMEDIATE"
        for pragma in ("busy_timeout=30000", "journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute("PRAGMA synchronous=FULL")  # a submit is on the disk before its 202

    return engine
