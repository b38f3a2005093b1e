"""Puts known records in long-term memory."""

import uuid
from collections.abc import Iterable, Mapping
from typing import Any

from b4run.memory import MemoryRecord, MemoryStore, Source, serialize_namespace
from b4run.memory.embedding import Embedder
from b4run.memory.rows import to_row

from . import wait


def seed_memory(app_or_store: Any, records: Iterable[MemoryRecord | Mapping[str, Any]]) -> list[MemoryRecord]:
    """Stores the records, and returns them. An app's embedder, if it has one, embeds them.

    A mapping has the fields of `MemoryRecord`. Its `id` is optional, and `namespace` may be a mapping.
    """
    made = [each if isinstance(each, MemoryRecord) else _record(each) for each in records]
    for record in made:
        to_row(record)  # raises for a bad one before any is stored

    async def put(store: MemoryStore, embedder: Embedder) -> None:
        for record in made:
            await store.put(record, await embedder.document(record.content))

    async def put_in_app() -> None:
        await put(await app_or_store.runner.memories(), Embedder(app_or_store.spec.config.memory))

    if hasattr(app_or_store, "runner"):
        app_or_store.call(put_in_app())
    else:
        wait(put(app_or_store, Embedder(None)))
    return made


def _record(given: Mapping[str, Any]) -> MemoryRecord:
    fields = {"id": f"seed_{uuid.uuid4().hex[:16]}", **given}
    if isinstance(fields.get("namespace"), Mapping):
        fields["namespace"] = serialize_namespace(fields["namespace"])
    if isinstance(fields.get("source"), Mapping):
        fields["source"] = Source(**fields["source"])
    try:
        return MemoryRecord(**fields)
    except TypeError as error:
        raise ValueError(f"seed_memory cannot use {dict(given)!r}: {error}") from None
