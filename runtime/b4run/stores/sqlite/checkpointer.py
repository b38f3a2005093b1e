"""A LangGraph checkpointer on the store's database."""

import functools
import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from ..checkpoints import (
    CheckpointRow,
    Key,
    Write,
    conditions,
    config_of,
    key_of,
    matches,
    pack,
    pack_writes,
    unpack,
    writes_by_task,
)
from ..list_cache import ListCache
from ..serializer import Serializer
from ..values import Item, Values
from .database import SqliteDatabase

_AT_KEY = "thread_id = ? AND namespace = ? AND checkpoint_id = ?"
_CHAIN = """
    WITH RECURSIVE chain (depth, digest, previous, type, data) AS (
        SELECT 0, digest, previous, type, data FROM items WHERE thread_id = :thread AND digest = :digest
        UNION ALL
        SELECT depth + 1, items.digest, items.previous, items.type, items.data
        FROM chain JOIN items ON items.thread_id = :thread AND items.digest = chain.previous
    )
    SELECT digest, previous, type, data FROM chain ORDER BY depth DESC
"""


class _SqliteChains:
    """One thread's items in SQLite, inside a transaction."""

    def __init__(self, db: sqlite3.Connection, thread_id: str) -> None:
        self._db = db
        self._thread_id = thread_id

    def has(self, digest: bytes) -> bool:
        query = "SELECT 1 FROM items WHERE thread_id = ? AND digest = ?"
        return self._db.execute(query, (self._thread_id, digest)).fetchone() is not None

    def add(self, item: Item) -> None:
        self._db.execute("INSERT OR IGNORE INTO items VALUES (?, ?, ?, ?, ?)", (self._thread_id, *item[:4]))

    def ending_at(self, digest: bytes) -> Sequence[Item]:
        return [Item(*row) for row in self._db.execute(_CHAIN, {"thread": self._thread_id, "digest": digest})]


def _keys(
    db: sqlite3.Connection, config: RunnableConfig | None, before: RunnableConfig | None, limit: int | None
) -> Sequence[Key]:
    given = conditions(config, before)
    return db.execute(
        "SELECT thread_id, namespace, checkpoint_id FROM checkpoints"
        f" WHERE {' AND '.join(test + ' ?' for test in given) or 1} ORDER BY checkpoint_id DESC LIMIT ?",
        (*given.values(), -1 if limit is None else limit),
    ).fetchall()


class SqliteCheckpointer(BaseCheckpointSaver[int]):
    def __init__(self, database: SqliteDatabase) -> None:
        super().__init__(serde=Serializer())
        self._database = database
        self.cache = ListCache()

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        with self._database.transaction() as db:
            return self._get(db, config)

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        with self._database.transaction() as db:
            keys = _keys(db, config, before, None if filter else limit)
        count = 0
        for key in keys:
            if limit is not None and count >= limit:
                return
            with self._database.transaction() as db:
                found = self._load(db, key)
            if found and matches(found, filter):
                count += 1
                yield found

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        with self._database.transaction(write=True) as db:
            return self._put(db, config, checkpoint, metadata, new_versions)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        with self._database.transaction(write=True) as db:
            self._put_writes(db, config, writes, task_id, task_path)

    def delete_thread(self, thread_id: str) -> None:
        with self._database.transaction(write=True) as db:
            self.erase(db, str(thread_id))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return await self._database.run(lambda db: self._get(db, config))

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        count = 0
        for key in await self._database.run(lambda db: _keys(db, config, before, None if filter else limit)):
            if limit is not None and count >= limit:
                return
            found = await self._database.run(functools.partial(self._load, key=key))
            if found and matches(found, filter):
                count += 1
                yield found

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return await self._database.run(
            lambda db: self._put(db, config, checkpoint, metadata, new_versions), write=True
        )

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await self._database.run(
            lambda db: self._put_writes(db, config, writes, task_id, task_path), write=True
        )

    async def adelete_thread(self, thread_id: str) -> None:
        await self._database.run(lambda db: self.erase(db, str(thread_id)), write=True)

    async def adelete_after(self, thread_id: str, checkpoint_id: str) -> None:
        """Deletes the thread's later checkpoints, with those of its subgraphs."""

        def delete(db: sqlite3.Connection) -> None:
            for table in ("checkpoints", "writes"):
                query = f"DELETE FROM {table} WHERE thread_id = ? AND checkpoint_id > ?"
                db.execute(query, (thread_id, checkpoint_id))

        await self._database.run(delete, write=True)

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        def copy(db: sqlite3.Connection) -> None:
            for table in ("checkpoints", "writes", "items"):
                names = [each[1] for each in db.execute(f"PRAGMA table_info({table})")]
                columns = ", ".join(":target" if name == "thread_id" else name for name in names)
                db.execute(
                    f"INSERT OR IGNORE INTO {table} SELECT {columns} FROM {table} WHERE thread_id = :source",
                    {"source": str(source_thread_id), "target": str(target_thread_id)},
                )

        await self._database.run(copy, write=True, slow=True)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        def prune(db: sqlite3.Connection, thread_id: str) -> None:
            """Writes the last checkpoints anew, so that no value of an earlier one stays."""
            query = "SELECT namespace, max(checkpoint_id) FROM checkpoints WHERE thread_id = ? GROUP BY 1"
            last = db.execute(query, (thread_id,)).fetchall() if strategy == "keep_latest" else ()
            kept = [self._load(db, (thread_id, namespace, id)) for namespace, id in last]
            self.erase(db, thread_id)
            for saved in filter(None, kept):
                first = config_of((thread_id, key_of(saved.config)[1], ""))
                self._put(db, first, saved.checkpoint, saved.metadata, {})
                for task in writes_by_task(saved):
                    self._put_writes(db, saved.config, *task)

        for id in thread_ids:
            await self._database.run(functools.partial(prune, thread_id=str(id)), write=True, slow=True)
        await self._database.flush_log()

    def erase(self, db: sqlite3.Connection, thread_id: str) -> None:
        """Deletes the thread's checkpoints, in the caller's transaction."""
        for table in ("checkpoints", "writes", "items"):
            db.execute(f"DELETE FROM {table} WHERE thread_id = ?", (thread_id,))
        self.cache.forget(thread_id)

    def _get(self, db: sqlite3.Connection, config: RunnableConfig) -> CheckpointTuple | None:
        thread_id, namespace, checkpoint_id = key_of(config)
        if not checkpoint_id:
            query = "SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = ? AND namespace = ?"
            (checkpoint_id,) = db.execute(query, (thread_id, namespace)).fetchone()
        return self._load(db, (thread_id, namespace, checkpoint_id)) if checkpoint_id else None

    def _put(
        self,
        db: sqlite3.Connection,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        parent = thread_id, namespace, _ = key_of(config)
        key = thread_id, namespace, checkpoint["id"]
        found = db.execute(f"SELECT channels FROM checkpoints WHERE {_AT_KEY}", parent).fetchone()
        values = self._values(db, key)
        row = pack(values, config, checkpoint, metadata, new_versions, found[0] if found else None)
        db.execute("INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?)", (*key, *row))
        self.cache.update(thread_id, namespace, values.seen)
        return config_of(key)

    def _put_writes(
        self,
        db: sqlite3.Connection,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
    ) -> None:
        key = key_of(config)
        for write in pack_writes(self._values(db, key), writes, task_id, task_path):
            conflict = "REPLACE" if write.position < 0 else "IGNORE"
            db.execute(f"INSERT OR {conflict} INTO writes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*key, *write))

    def _load(self, db: sqlite3.Connection, key: Key) -> CheckpointTuple | None:
        query = f"SELECT parent_id, channels, type, data FROM checkpoints WHERE {_AT_KEY}"
        if (row := db.execute(query, key).fetchone()) is None:
            return None
        query = f"SELECT task_id, position, task_path, channel, value FROM writes WHERE {_AT_KEY}"
        values = self._values(db, key)
        found = unpack(values, key, CheckpointRow(*row), map(Write._make, db.execute(query, key)))
        self.cache.update(*key[:2], values.seen)
        return found

    def _values(self, db: sqlite3.Connection, key: Key) -> Values:
        return Values(_SqliteChains(db, key[0]), self.serde, self.cache.get(*key[:2]))
