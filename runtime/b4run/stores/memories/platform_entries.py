"""How memories are laid out in a LangGraph store."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from hashlib import sha256
from typing import Any, NamedTuple

from langgraph.store.base import BaseStore, PutOp

from ...errors import StoreError, describe
from ...memory import Embedding
from ...memory.checking import as_column, unit_vector
from ...memory.rows import Row
from ..platform import every_item

_RECORDS = ("b4", "memories")  # and then a digest, since a label cannot hold every character
_PLACES = ("b4", "memory_places")  # the namespace of each id


class Entry(NamedTuple):
    row: Row
    model: str | None
    vector: Sequence[float] | None


class Entries:
    def __init__(self, store: BaseStore) -> None:
        self._store = store

    async def get(self, id: str) -> Entry | None:
        with _faults():
            place = await self._store.aget(_PLACES, _digest(id))
            item = place and await self._store.aget(_folder(place.value["namespace"]), _digest(id))
            return _read(item.value) if item else None

    async def within(self, namespace: str | None = None) -> list[Entry]:
        folder = _RECORDS if namespace is None else _folder(namespace)
        with _faults():
            # By key, since a write between two pages can show an item twice.
            return list(
                {item.key: _read(item.value) for item in await every_item(self._store, folder)}.values()
            )

    async def remove(self, entries: Sequence[Entry]) -> int:
        await self.apply([op for entry in entries for op in removing(entry)])
        return len(entries)

    async def apply(self, writes: Iterable[PutOp]) -> None:
        if last := {(op.namespace, op.key): op for op in writes}:
            with _faults():
                await self._store.abatch(list(last.values()))


def storing(row: Row, embedding: Embedding | None, old: Entry | None) -> list[PutOp]:
    value: dict[str, Any] = {**row._asdict(), "model": None, "vector": None}
    if embedding and (unit := unit_vector(embedding)):
        value |= {"model": as_column(embedding.model), "vector": list(unit)}
    elif old and old.row.content_digest == row.content_digest:
        value |= {"model": old.model, "vector": old.vector}
    return [
        *(removing(old) if old else ()),  # it may have been in another namespace
        PutOp(_PLACES, _digest(row.id), {"namespace": row.namespace}, index=False),
        PutOp(_folder(row.namespace), _digest(row.id), value, index=False),
    ]


def removing(entry: Entry) -> list[PutOp]:
    return [PutOp(folder, _digest(entry.row.id), None) for folder in (_folder(entry.row.namespace), _PLACES)]


def _read(value: Mapping[str, Any]) -> Entry:
    return Entry(Row(*(value[name] for name in Row._fields)), value["model"], value["vector"])


def _folder(namespace: str) -> tuple[str, ...]:
    return (*_RECORDS, _digest(namespace))


def _digest(text: str) -> str:
    return sha256(text.encode(errors="surrogatepass")).hexdigest()


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise StoreError(f"LangGraph's store failed: {describe(error)}") from error
