"""A LangGraph checkpointer on Postgres. Only the run that holds a thread's lease can write to it.

Reading a checkpoint is one statement, and so is each write with its fence. The parts of split items take one
more for each level of their trees.
"""

import asyncio
from collections.abc import AsyncIterator, Coroutine, Iterator, Sequence
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
)

from ...api.store import LOST_THREAD
from ...errors import StoreError
from .. import checkpoints
from ..checkpoints import CheckpointRow, Key, Write, config_of, key_of
from ..list_cache import ListCache
from ..serializer import Serializer
from ..values import Item, Values
from .database import SLOW_SECONDS, PostgresDatabase
from .leases import LIVE, lease_end, lease_on
from .text import escaped, unescaped

_Result = TypeVar("_Result")
_IN_NAMESPACE = "thread_id = %(thread)s AND namespace = %(namespace)s"

_CHANNELS = f"SELECT channels FROM {{checkpoints}} WHERE {_IN_NAMESPACE} AND checkpoint_id = %(id)s"

# `LIMIT 1` keeps each step of the walk on the index, whatever the table's statistics say.
# The walk stops at the end of a cached list.
_LOAD = f"""
    WITH RECURSIVE found AS (
        SELECT * FROM {{checkpoints}} WHERE {_IN_NAMESPACE} AND WHICH ORDER BY checkpoint_id DESC LIMIT 1
    ), pending AS (
        SELECT * FROM {{writes}} WHERE {_IN_NAMESPACE} AND checkpoint_id = (SELECT checkpoint_id FROM found)
    ), reached (digest) AS (
        (SELECT unnest(chain_ends) FROM found UNION SELECT chain_end FROM pending)
        UNION
        SELECT (SELECT previous FROM {{items}} WHERE thread_id = %(thread)s AND digest = reached.digest)
        FROM reached WHERE digest <> ALL(%(cached)b::bytea[])
    )
    SELECT 'checkpoint', checkpoint_id, parent_id, type, 0, channels, NULL::bytea, data FROM found
    UNION ALL
    SELECT 'write', task_id, task_path, channel, position, NULL, NULL, value FROM pending
    UNION ALL
    SELECT 'item', NULL, NULL, type, 0, item.digest, previous, data FROM reached, LATERAL (
        SELECT * FROM {{items}} WHERE thread_id = %(thread)s AND digest = reached.digest LIMIT 1
    ) AS item
"""
_LOAD_NEWEST = _LOAD.replace("WHICH", "true")
_LOAD_BY_ID = _LOAD.replace("WHICH", "checkpoint_id = %(id)s")
_PARTS = """
    SELECT item.* FROM unnest(%(digests)b::bytea[]) AS wanted, LATERAL (
        SELECT digest, previous, type, data FROM {items}
        WHERE thread_id = %(thread)s AND digest = wanted LIMIT 1
    ) AS item
"""

# The row lock makes a takeover wait for this write, or this write see the takeover.
_LEASED = (
    f"SELECT FROM {{threads}} WHERE thread_id = %(thread)s AND revision = %(revision)s AND {LIVE} FOR SHARE"
)
_NOT_BUSY = f"SELECT WHERE NOT EXISTS (SELECT FROM {{threads}} WHERE thread_id = %(thread)s AND {LIVE})"

_ITEMS = """
    INSERT INTO {items} SELECT %(thread)s, new.* FROM fence, unnest(
        %(digests)b::bytea[], %(previous)b::bytea[], %(types)s::text[], %(contents)b::bytea[]
    ) AS new ON CONFLICT DO NOTHING
"""
_PUT = """
    INSERT INTO {checkpoints}
    SELECT %(thread)s, %(namespace)s, %(id)s, %(parent)s, %(channels)s, %(type)s, %(data)s, %(ends)b::bytea[]
    FROM fence
    ON CONFLICT (thread_id, namespace, checkpoint_id) DO UPDATE SET
        parent_id = excluded.parent_id, channels = excluded.channels, type = excluded.type,
        data = excluded.data, chain_ends = excluded.chain_ends
"""
_PUT_WRITES = """
    INSERT INTO {writes}
    SELECT %(thread)s, %(namespace)s, %(id)s, %(task)s, place, %(path)s, channel, value, chain_end
    FROM fence, unnest(
        %(positions)s::integer[], %(channels)s::text[], %(values)b::bytea[], %(ends)b::bytea[]
    ) AS new (place, channel, value, chain_end)
    ON CONFLICT (thread_id, namespace, checkpoint_id, task_id, position) DO UPDATE SET
        task_path = excluded.task_path, channel = excluded.channel, value = excluded.value,
        chain_end = excluded.chain_end
    WHERE excluded.position < 0
"""
_DELETE = """
    checkpoints AS (DELETE FROM {checkpoints} USING fence WHERE thread_id = %(thread)s),
    writes AS (DELETE FROM {writes} USING fence WHERE thread_id = %(thread)s),
    items AS (DELETE FROM {items} USING fence WHERE thread_id = %(thread)s)
"""
_DELETE_AFTER = """
    checkpoints AS (
        DELETE FROM {checkpoints} USING fence WHERE thread_id = %(thread)s AND checkpoint_id > %(after)s
    ), writes AS (DELETE FROM {writes} USING fence WHERE thread_id = %(thread)s AND checkpoint_id > %(after)s)
"""
_COPY = """
    checkpoints AS (
        INSERT INTO {checkpoints}
        SELECT %(thread)s, namespace, checkpoint_id, parent_id, channels, type, data, chain_ends
        FROM fence, {checkpoints} WHERE thread_id = %(source)s ON CONFLICT DO NOTHING
    ), writes AS (
        INSERT INTO {writes}
        SELECT %(thread)s, namespace, checkpoint_id, task_id, position, task_path, channel, value, chain_end
        FROM fence, {writes} WHERE thread_id = %(source)s ON CONFLICT DO NOTHING
    ), items AS (
        INSERT INTO {items} SELECT %(thread)s, digest, previous, type, data
        FROM fence, {items} WHERE thread_id = %(source)s ON CONFLICT DO NOTHING
    )
"""
_LAST = "SELECT namespace, max(checkpoint_id) FROM {checkpoints} WHERE thread_id = %(thread)s GROUP BY 1"
_OF_EARLIER = f"thread_id = %(thread)s AND (namespace, checkpoint_id) NOT IN ({_LAST})"
_PRUNE = f"""
    checkpoints AS (DELETE FROM {{checkpoints}} USING fence WHERE {_OF_EARLIER}),
    writes AS (DELETE FROM {{writes}} USING fence WHERE {_OF_EARLIER}),
    parents AS (
        UPDATE {{checkpoints}} SET parent_id = NULL FROM fence
        WHERE thread_id = %(thread)s AND (namespace, checkpoint_id) IN ({_LAST})
    ), items AS (
        DELETE FROM {{items}} USING fence
        WHERE thread_id = %(thread)s AND digest NOT IN (SELECT unnest(%(kept)b::bytea[]))
    )
"""


def _with_items(insert: str, has_items: bool) -> str:
    return f"written AS ({insert})" + (f", added AS ({_ITEMS})" if has_items else "")


def _fenced(changes: str, has_lease: bool) -> str:
    """The statement returns a row if the changes were allowed."""
    return f"WITH fence AS ({_LEASED if has_lease else _NOT_BUSY}), {changes} SELECT true FROM fence"


class _Batch(dict[bytes, Item]):
    """The items that one statement brings or takes."""

    def __init__(self, thread_id: str) -> None:
        lease = lease_on(thread_id)
        self._stored = lease.digests if lease else set()

    def has(self, digest: bytes) -> bool:
        return digest in self or digest in self._stored

    def add(self, item: Item) -> None:
        self[item.digest] = item

    def ending_at(self, digest: bytes) -> Sequence[Item]:
        chain = []
        item = self.get(digest)
        while item:
            chain.append(item)
            item = self.get(item.previous or b"")
        return chain[::-1]


class PostgresCheckpointer(BaseCheckpointSaver[int]):
    def __init__(self, database: PostgresDatabase) -> None:
        super().__init__(serde=Serializer())
        self._database = database
        self._loop = asyncio.get_running_loop()
        self.cache = ListCache()

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        thread_id, namespace, wanted = key = key_of(config)
        row, writes, items = None, [], _Batch(thread_id)
        cached = self.cache.get(thread_id, namespace)
        ends = [chain[-1].digest for chain in cached.values()]
        rows = await self._rows(_LOAD_BY_ID if wanted else _LOAD_NEWEST, {**_naming(key), "cached": ends})
        for table, name, above, kind, position, digest, previous, data in rows:
            if table == "item":
                items[digest] = Item(digest, previous, kind, data)
            elif table == "write":
                writes.append(Write(unescaped(name), position, unescaped(above), unescaped(kind), data))
            else:
                key = thread_id, namespace, unescaped(name)
                row = CheckpointRow(above and unescaped(above), digest, kind, data)
        if row is None:
            return None
        is_whole = await self._load_parts(key, items)
        if not is_whole and not await self._rows(_CHANNELS, _naming(key)):
            return None  # it was deleted between the statements
        for chain in [chain for chain in cached.values() if chain[-1].digest in items]:
            items.update((item.digest, item) for item in chain)  # the database has all that come before
        if lease := lease_on(thread_id):
            lease.digests.update(items)
            lease.channels[namespace] = key[2], row.channels
        values = Values(items, self.serde, cached)
        found = checkpoints.unpack(values, key, row, writes)
        self.cache.update(thread_id, namespace, values.seen)
        return found

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        given = checkpoints.conditions(config, before)
        tests = " AND ".join(f"{test} %({index})s" for index, test in enumerate(given)) or "true"
        keys = await self._rows(
            f"SELECT thread_id, namespace, checkpoint_id FROM {{checkpoints}} WHERE {tests}"
            " ORDER BY checkpoint_id DESC LIMIT %(limit)s",
            {str(index): escaped(value) for index, value in enumerate(given.values())}
            | {"limit": None if filter else limit},
        )
        count = 0
        for thread_id, namespace, name in keys:
            if limit is not None and count >= limit:
                return
            key = unescaped(thread_id), unescaped(namespace), unescaped(name)
            if (found := await self.aget_tuple(config_of(key))) and checkpoints.matches(found, filter):
                count += 1
                yield found

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        thread_id, namespace, _ = parent = key_of(config)
        key = thread_id, namespace, checkpoint["id"]
        items = _Batch(thread_id)
        inherited = await self._channels(parent)
        packer = Values(items, self.serde, self.cache.get(thread_id, namespace))
        row = checkpoints.pack(packer, config, checkpoint, metadata, new_versions, inherited)
        values = {
            **row._asdict(),
            "parent": row.parent_id and escaped(row.parent_id),
            "ends": checkpoints.ends_in_channels(row.channels),
        }
        await self._insert(_PUT, key, values, items)
        self.cache.update(thread_id, namespace, packer.seen)
        if lease := lease_on(thread_id):
            lease.channels[namespace] = key[2], row.channels
        return config_of(key)

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        items = _Batch(key_of(config)[0])
        packed = checkpoints.pack_writes(Values(items, self.serde), writes, task_id, task_path)
        rows = {write.position: write for write in packed}.values()  # a statement can touch a row only once
        values = {
            "task": escaped(task_id),
            "path": escaped(task_path),
            "positions": [write.position for write in rows],
            "channels": [escaped(write.channel) for write in rows],
            "values": [write.value for write in rows],
            "ends": [checkpoints.end_in_write(write.value) for write in rows],
        }
        await self._insert(_PUT_WRITES, key_of(config), values, items)

    async def adelete_thread(self, thread_id: str) -> None:
        await self._remove(_DELETE, str(thread_id), {})

    async def adelete_after(self, thread_id: str, checkpoint_id: str) -> None:
        """Deletes the thread's later checkpoints, with those of its subgraphs."""
        await self._remove(_DELETE_AFTER, thread_id, {"after": checkpoint_id})

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        await self._change(_COPY, (str(target_thread_id), "", ""), {"source": escaped(str(source_thread_id))})

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        for id in map(str, thread_ids):
            kept = _Batch(id)
            for namespace, _ in await self._rows(_LAST, _naming((id, "", ""))):
                rows = await self._rows(
                    _LOAD_NEWEST, {**_naming((id, unescaped(namespace), "")), "cached": []}
                )
                for table, _, _, kind, _, digest, previous, data in rows:
                    if table == "item":
                        kept.add(Item(digest, previous, kind, data))
            if not await self._load_parts((id, "", ""), kept):
                raise StoreError("The thread changed while it was pruned.")
            await self._remove(_PRUNE if strategy == "keep_latest" else _DELETE, id, {"kept": [*kept]})

    # A sync node that calls a subgraph comes through these, on a worker thread.

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        return self._wait_for(self.aget_tuple(config))

    def list(self, config: RunnableConfig | None, **options: Any) -> Iterator[CheckpointTuple]:
        async def collect() -> Sequence[CheckpointTuple]:
            return [found async for found in self.alist(config, **options)]

        return iter(self._wait_for(collect()))

    def put(self, *arguments: Any, **options: Any) -> RunnableConfig:
        return self._wait_for(self.aput(*arguments, **options))

    def put_writes(self, *arguments: Any, **options: Any) -> None:
        self._wait_for(self.aput_writes(*arguments, **options))

    def delete_thread(self, thread_id: str) -> None:
        self._wait_for(self.adelete_thread(thread_id))

    def _wait_for(self, work: Coroutine[Any, Any, _Result]) -> _Result:
        if asyncio._get_running_loop() is self._loop:
            work.close()
            raise RuntimeError("With Postgres, async code must call a graph with `ainvoke` or `astream`.")
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _load_parts(self, key: Key, items: _Batch) -> bool:
        """Adds the parts of the split items, and says whether all were found."""
        level = [*items.values()]
        while wanted := {digest for item in level for digest in item.parts() if digest not in items}:
            rows = await self._rows(_PARTS, {**_naming(key), "digests": [*wanted]})
            if len(rows) < len(wanted):
                return False
            level = [Item(*row) for row in rows]
            items.update((item.digest, item) for item in level)
        return True

    async def _channels(self, key: Key) -> bytes | None:
        if not key[2]:
            return None
        if (lease := lease_on(key[0])) and (last := lease.channels.get(key[1])) and last[0] == key[2]:
            return last[1]
        rows = await self._rows(_CHANNELS, _naming(key))
        return rows[0][0] if rows else None

    async def _insert(self, insert: str, key: Key, values: dict[str, Any], items: _Batch) -> None:
        new = sorted(items.values())  # in order: no deadlock
        columns = map(list, zip(*new, strict=True))
        values.update(zip(("digests", "previous", "types", "contents"), columns, strict=False))
        await self._change(_with_items(insert, bool(new)), key, values)
        if lease := lease_on(key[0]):
            lease.digests.update(items)

    async def _remove(self, changes: str, thread_id: str, values: dict[str, Any]) -> None:
        if lease := lease_on(thread_id):
            lease.digests.clear()
            lease.channels.clear()
        await self._change(changes, (thread_id, "", ""), values)
        self.cache.forget(thread_id)

    async def _change(self, changes: str, key: Key, values: dict[str, Any]) -> None:
        lease = lease_on(key[0])
        values = {**values, **_naming(key), "revision": lease and lease.revision}
        if not await self._rows(_fenced(changes, lease is not None), values):
            raise StoreError(LOST_THREAD if lease else "The thread cannot be written while a run has it.")

    async def _rows(self, statement: str, values: dict[str, Any]) -> Sequence[Any]:
        return await self._database.rows(statement, values, until=lease_end, seconds=SLOW_SECONDS)


def _naming(key: Key) -> dict[str, Any]:
    return dict(zip(("thread", "namespace", "id"), map(escaped, key), strict=True))
