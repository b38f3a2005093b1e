"""The two tools, and the index."""

import dataclasses
import functools
import json
from collections.abc import Awaitable, Callable, Container, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config
from pydantic import Field, StringConstraints

from ...api.memory import ScopeContext
from ...contract.codes import Code
from ...contract.memory import OWN_DIMENSIONS, RECONCILED_KINDS
from ...errors import B4Error
from ...memory import MemoryQuery, MemoryRecord, MemoryStore, Source, parse_namespace, serialize_namespace
from ...memory.records import Kind, now
from ...memory.writes import memory_id, propose, write
from ...permissions.gate import Denied
from ..base import BuiltIn, CallContext, Capability
from . import wording
from .collection import Collection
from .data import as_data
from .times import read_time

_MAX_DATA_BYTES = 16 * 1024

_Content = Annotated[
    str,
    StringConstraints(strip_whitespace=True, min_length=1, max_length=4000),
    Field(description="The memory in a sentence or two that make sense alone. Recall searches these words."),
]
_Tags = Annotated[list[Annotated[str, StringConstraints(min_length=1, max_length=100)]], Field(max_length=20)]
_Time = Annotated[str | None, Field(description="ISO 8601, or a time ago such as -24h or -7d.")]
_Query = Annotated[
    str | None, Field(max_length=2000, description="Plain words. Omit it for the latest records.")
]


class Place(NamedTuple):
    """Where the current step of the graph reads and writes."""

    store: MemoryStore
    namespace: str
    step: str  # the same when the step is replayed


class Caller(NamedTuple):
    """What a run tells its memory."""

    open_store: Callable[[], Awaitable[MemoryStore]] | None  # None if the host has no store
    fields: Mapping[str, Any]  # those of `ScopeContext` are among them


class LongTermMemory(Capability):
    def __init__(
        self, collection: Collection, caller: Callable[[RunnableConfig, Mapping[str, Any]], Caller]
    ) -> None:
        self.collection, self._caller = collection, caller

        async def remember(
            data: Any,
            content: _Content,
            ctx: CallContext,
            tags: _Tags | None = None,
            confidence: Annotated[float, Field(ge=0, le=1)] = 1.0,
        ) -> str:
            return await self._remember(data, content, tags or (), confidence, ctx)

        remember.__annotations__["data"] = collection.declared.schema
        note = ""
        if collection.declared.kind in RECONCILED_KINDS:
            note = f"It replaces a record with the same {' and '.join(collection.identity)}."
        self.tools = [BuiltIn("recall", self._recall)]
        if collection.writes != "off":
            self.tools.append(BuiltIn("remember", remember, note))

    async def place(self, config: RunnableConfig, values: Mapping[str, Any]) -> Place:
        """The route's parameters are among `values`."""
        open_store, known = self._caller(config, values)
        if open_store is None:
            raise B4Error("This host gives the run no store for its memories.", Code.STORE_MISSING)
        context = ScopeContext(**{each.name: known[each.name] for each in dataclasses.fields(ScopeContext)})
        namespace = await self.collection.namespace(context)
        return Place(await open_store(), namespace, config["configurable"].get("checkpoint_ns", ""))

    async def context(self, state: Mapping[str, Any], offered: Container[str]) -> str:
        limit = self.collection.settings.get("index_max_entries", 20)
        if not limit or "recall" not in offered:
            return ""
        store, namespace, _ = await self.place(get_config(), state)
        # The route's own kind goes first, or a busy day's episodes would push out every fact.
        kind = self.collection.declared.kind
        found = [*await store.search(MemoryQuery(namespace=namespace, kind=kind, limit=limit))]
        if len(found) < limit:
            latest = await store.search(MemoryQuery(namespace=namespace, limit=limit))
            found += (each for each in latest if each.kind != kind)
        return wording.index(found[:limit])

    async def _recall(
        self,
        ctx: CallContext,
        query: _Query = None,
        kind: Kind | None = None,
        tags: _Tags | None = None,
        limit: Annotated[int, Field(ge=1, le=100)] = 8,
        since: _Time = None,
        until: _Time = None,
    ) -> str:
        time, query = now(), (query or "").strip() or None
        start, end = read_time("since", since, time), read_time("until", until, time)
        store, namespace, _ = await self.place(get_config(), ctx.params)
        search = MemoryQuery(
            namespace=namespace,
            query=query,
            kind=kind,
            tags=tags or (),
            limit=limit,
            now=time,
            since=start,
            until=end,
            embedding=await self.collection.embedder.query(query) if query else None,
        )
        return wording.recalled(await store.search(search))

    async def _remember(
        self, data: Any, content: str, tags: Sequence[str], confidence: float, ctx: CallContext
    ) -> str:
        collection, time = self.collection, now()
        plain = as_data(collection.adapter, data)
        if not isinstance(plain, dict):
            raise B4Error("nothing was stored: the memory's schema must describe an object.")
        if len(json.dumps(plain, ensure_ascii=False).encode()) > _MAX_DATA_BYTES:
            raise B4Error(f"nothing was stored: `data` is larger than {_MAX_DATA_BYTES // 1024} KiB.")
        store, namespace, step = await self.place(get_config(), ctx.params)
        is_fact = collection.declared.kind in RECONCILED_KINDS
        record = MemoryRecord(
            # Of the call, so that a replay after a crash finds its own write.
            id=memory_id(namespace, ctx.thread_id, step, ctx.tool_call_id, dict(ctx.arguments)),
            namespace=namespace,
            kind=collection.declared.kind,
            content=content,
            data=plain,
            source=Source("tool", "remember"),
            confidence=confidence,
            tags=tuple(dict.fromkeys(tags)),
            identity=collection.identity if is_fact else (),
            created_at=time,
            updated_at=time,
            effective_at=None if is_fact else time,
        )
        embedding = await collection.embedder.document(content)
        if collection.writes == "candidate":
            candidate = await propose(store, record, embedding)
            return f"Stored the candidate {candidate.id}. Recall finds it once a person has approved it."
        confirm = functools.partial(_confirm, record, ctx) if collection.writes == "ask" else None
        written = await write(store, record, embedding, confirm)
        if written.superseded:
            old = ", ".join(each.id for each in written.superseded)
            return f"Stored {written.record.id}. It supersedes {old}."
        return f"{'Updated' if written.action == 'deduped' else 'Stored'} {written.record.id}."


async def _confirm(new: MemoryRecord, ctx: CallContext, old: Sequence[MemoryRecord]) -> None:
    """An answer fits only these very details, so a record that changed meanwhile is asked about again."""
    own = {name: value for name, value in parse_namespace(new.namespace).items() if name in OWN_DIMENSIONS}
    for each in old:
        detail = {
            "namespace": new.namespace,
            "identity": " / ".join(str(each.data.get(name)) for name in new.identity),
            "oldId": each.id,
            "oldContent": each.content,
            "oldData": dict(each.data),
            "newContent": new.content,
            "newData": ctx.arguments["data"],  # validated data can differ on a replay
        }
        try:
            await ctx.gate.memory(new.namespace, serialize_namespace(own) if own else new.namespace, detail)
        except Denied as error:
            raise Denied(f"{error} Kept {each.id}: {wording.one_line(each.content)}") from None
