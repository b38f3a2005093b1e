"""A LangGraph checkpointer on the store's database."""

import sqlite3
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

import ormsgpack
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)

from ..serializer import Serializer
from .database import Database
from .values import Values

Key = tuple[str, str, str]  # thread, namespace, checkpoint

_AT_KEY = "thread_id = ? AND namespace = ? AND checkpoint_id = ?"


def delete_checkpoints(db: sqlite3.Connection, thread_id: str) -> None:
    for table in ("checkpoints", "writes", "items"):
        db.execute(f"DELETE FROM {table} WHERE thread_id = ?", (thread_id,))


class Checkpointer(BaseCheckpointSaver[int]):
    def __init__(self, database: Database) -> None:
        super().__init__(serde=Serializer())
        self._database = database

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread_id, namespace, checkpoint_id = _key(config)
        with self._database.transaction() as db:
            if not checkpoint_id:
                query = "SELECT max(checkpoint_id) FROM checkpoints WHERE thread_id = ? AND namespace = ?"
                (checkpoint_id,) = db.execute(query, (thread_id, namespace)).fetchone()
            return self._load(db, (thread_id, namespace, checkpoint_id)) if checkpoint_id else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        wanted = config["configurable"] if config else {}
        tests = {
            "thread_id = ?": wanted.get("thread_id"),
            "namespace = ?": wanted.get("checkpoint_ns"),
            "checkpoint_id = ?": wanted.get("checkpoint_id"),
            "checkpoint_id < ?": get_checkpoint_id(before) if before else None,
        }
        given = {test: str(value) for test, value in tests.items() if value is not None}
        with self._database.transaction() as db:
            keys = db.execute(
                "SELECT thread_id, namespace, checkpoint_id FROM checkpoints"
                f" WHERE {' AND '.join(given) or 1} ORDER BY checkpoint_id DESC",
                tuple(given.values()),
            ).fetchall()
        count = 0
        for key in keys:
            if limit is not None and count >= limit:
                return
            with self._database.transaction() as db:
                found = self._load(db, key)
            if found and all(found.metadata.get(name) == value for name, value in (filter or {}).items()):
                count += 1
                yield found

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        parent = thread_id, namespace, parent_id = _key(config)
        head = {**checkpoint, "channel_values": {}}
        kind, data = self.serde.dumps_typed((head, get_checkpoint_metadata(config, metadata)))
        versions = checkpoint["channel_versions"]
        with self._database.transaction(write=True) as db:
            row = db.execute(f"SELECT channels FROM checkpoints WHERE {_AT_KEY}", parent).fetchone()
            # An unchanged channel is kept even if this graph lacks it: another route may share the thread.
            channels = {
                name: (version, reference)
                for name, (version, reference) in (ormsgpack.unpackb(row[0]) if row else {}).items()
                if name not in new_versions and name in versions and versions[name] == version
            }
            values = Values(db, self.serde, thread_id)
            for name, value in checkpoint["channel_values"].items():
                if name not in channels:
                    channels[name] = versions.get(name), values.put(value)
            key = thread_id, namespace, checkpoint["id"]
            db.execute(
                "INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?, ?, ?, ?)",
                (*key, parent_id or None, ormsgpack.packb(channels), kind, data),
            )
        return _config(key)

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        key = _key(config)
        with self._database.transaction(write=True) as db:
            values = Values(db, self.serde, key[0])
            for index, (channel, value) in enumerate(writes):
                # A task's newest error, interrupt or resume replaces the last. Its output is written once.
                conflict = "REPLACE" if channel in WRITES_IDX_MAP else "IGNORE"
                position = WRITES_IDX_MAP.get(channel, index)
                db.execute(
                    f"INSERT OR {conflict} INTO writes VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                    (*key, task_id, position, task_path, channel, ormsgpack.packb(values.put(value))),
                )

    def delete_thread(self, thread_id: str) -> None:
        with self._database.transaction(write=True) as db:
            delete_checkpoints(db, str(thread_id))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self.get_tuple(config)

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        for found in self.list(config, filter=filter, before=before, limit=limit):
            yield found

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        return self.put(config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        self.put_writes(config, writes, task_id, task_path)

    async def adelete_thread(self, thread_id: str) -> None:
        self.delete_thread(thread_id)

    def _load(self, db: sqlite3.Connection, key: Key) -> CheckpointTuple | None:
        query = f"SELECT parent_id, channels, type, data FROM checkpoints WHERE {_AT_KEY}"
        if (row := db.execute(query, key).fetchone()) is None:
            return None
        parent_id, channels, kind, data = row
        values = Values(db, self.serde, key[0])
        checkpoint, metadata = self.serde.loads_typed((kind, data))
        for name, (_, reference) in ormsgpack.unpackb(channels).items():
            checkpoint["channel_values"][name] = values.get(reference)
        writes = db.execute(
            f"SELECT task_id, channel, value FROM writes WHERE {_AT_KEY}"
            " ORDER BY task_path, task_id, position",
            key,
        ).fetchall()
        return CheckpointTuple(
            _config(key),
            checkpoint,
            metadata,
            _config((key[0], key[1], parent_id)) if parent_id else None,
            [(task_id, channel, values.get(ormsgpack.unpackb(value))) for task_id, channel, value in writes],
        )


def _key(config: RunnableConfig) -> Key:
    given = config["configurable"]
    return str(given["thread_id"]), given.get("checkpoint_ns") or "", given.get("checkpoint_id") or ""


def _config(key: Key) -> RunnableConfig:
    return {"configurable": {"thread_id": key[0], "checkpoint_ns": key[1], "checkpoint_id": key[2]}}
