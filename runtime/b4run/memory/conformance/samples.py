"""Records for the checks."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from ...api.memory_records import MemoryRecord
from ...api.memory_store import Change, MemoryQuery, MemoryStore
from ...support.assertions import same

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
HERE = "workspace=shop|user=ann"
ELSEWHERE = "workspace=shop|user=anna"


def ago(days: float) -> datetime:
    return NOW - timedelta(days=days)


def record(id: str, content: str = "a note", days: float = 0, **fields: Any) -> MemoryRecord:
    defaults: dict[str, Any] = {"namespace": HERE, "created_at": ago(days), "updated_at": ago(days)}
    return MemoryRecord(id=id, content=content, **(defaults | fields))


async def fill(store: MemoryStore, *records: MemoryRecord) -> None:
    for namespace in dict.fromkeys(each.namespace for each in records):
        put = [each for each in records if each.namespace == namespace]
        same(await store.commit(Change(namespace=namespace, put=put)), True)


def ids(records: Iterable[MemoryRecord]) -> list[str]:
    return [each.id for each in records]


async def found(store: MemoryStore, text: str | None = None, **options: Any) -> list[str]:
    options = {"namespace": HERE, "now": NOW, **options}
    return ids(await store.search(MemoryQuery(query=text, **options)))
