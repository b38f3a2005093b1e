"""Long-term memory: how recall's time grows with the store, and how often it finds the right record."""

import asyncio
import itertools
import json
import os
import random
import statistics
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from b4run import Config
from b4run.memory import Change, Embedding, MemoryQuery, MemoryRecord, MemoryStore
from b4run.stores.memories import open_memories
from tests.support.postgres import Postgres, sql

from .measure import Figure, interleaved

NAMESPACE = "workspace=bench"
NOW = datetime(2030, 1, 1, tzinfo=UTC)
SIZES = (100_000, 10_000)
QUERIES = {"a rare word": "ticket{}", "with a word in every record": "customer ticket{}"}
_WORDS = [f"word{rank}" for rank in range(5000)]
_ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def figures(folder: Path) -> Iterator[Figure]:
    with Postgres(pgvector=True) as postgres:
        folders, scores = (folder / str(number) for number in itertools.count()), []
        for name, place in (
            ("SQLite", lambda: {"B4_DATA_DIR": str(next(folders))}),
            ("Postgres", lambda: {"B4_DATABASE_URL": postgres.new_database()}),
        ):
            yield from asyncio.run(_growth(name, place(), place()))
            scores.append(asyncio.run(_quality(place())))
    yield from (min(pair, key=lambda each: each.result) for pair in zip(*scores, strict=True))


@asynccontextmanager
async def _store(variables: Mapping[str, str], config: Config) -> AsyncIterator[MemoryStore]:
    with mock.patch.dict(os.environ, variables):
        store = await open_memories(config, None, True)
    try:
        yield store
    finally:
        await store.close()


async def _growth(name: str, *places: Mapping[str, str]) -> list[Figure]:
    async with _store(places[0], Config()) as large, _store(places[1], Config()) as small:
        for store, size, place in zip((large, small), SIZES, places, strict=True):
            await _fill(store, size)
            if url := place.get("B4_DATABASE_URL"):
                sql(url, "VACUUM ANALYZE")  # as autovacuum would, within a minute
        loop, found = asyncio.get_running_loop(), []
        for title, text in QUERIES.items():
            measures = [
                lambda store=store, text=text: asyncio.run_coroutine_threadsafe(
                    _recall(store, text), loop
                ).result()
                for store in (large, small)
            ]
            times = await asyncio.to_thread(interleaved, 15, *measures)
            found.append(Figure(f"{name}, {title}", "ms", *times, limit=3))
        return found


async def _fill(store: MemoryStore, size: int) -> None:
    """Each ticket has five records, and the lowest numbers are the oldest."""
    rng = random.Random(7)
    for start in range(0, size, 1000):
        records = [
            MemoryRecord(
                id=str(number),
                namespace=NAMESPACE,
                content=" ".join(
                    ["customer", f"ticket{number // 5}", *rng.choices(_WORDS, cum_weights=_ZIPF, k=10)]
                ),
                created_at=(when := NOW - timedelta(minutes=size - number)),
                updated_at=when,
            )
            for number in range(start, start + 1000)
        ]
        assert await store.commit(Change(namespace=NAMESPACE, put=records))


async def _recall(store: MemoryStore, text: str) -> float:
    tickets = range(0, 2000, 100)
    started = time.perf_counter()
    for ticket in tickets:
        found = await store.search(MemoryQuery(namespace=NAMESPACE, query=text.format(ticket), now=NOW))
        assert {str(ticket * 5 + each) for each in range(5)} <= {record.id for record in found}
    return (time.perf_counter() - started) / len(tickets) * 1000


async def _quality(place: Mapping[str, str]) -> list[Figure]:
    from .minilm import MODEL, embed

    data = json.loads(Path(__file__).with_name("memory_queries.json").read_bytes())
    texts = [*data["memories"].values(), *itertools.chain(*data["queries"].values())]
    vectors = {text: Embedding(MODEL, vector) for text, vector in zip(texts, embed(texts), strict=True)}
    found = []
    async with _store(place, Config()) as store:
        for id, text in data["memories"].items():
            record = MemoryRecord(id=id, namespace=NAMESPACE, content=text, created_at=NOW, updated_at=NOW)
            await store.put(record, vectors[text])
        for (group, queries), is_hybrid in itertools.product(data["queries"].items(), (False, True)):
            shares = []
            for text, wanted in queries.items():
                embedding = vectors[text] if is_hybrid else None
                query = MemoryQuery(namespace=NAMESPACE, query=text, embedding=embedding, now=NOW)
                shares.append(sum(record.id in wanted for record in await store.search(query)) / len(wanted))
            title = f"Recall@8, {len(queries)} {group} queries, {'hybrid' if is_hybrid else 'keywords'}"
            found.append(Figure(title, "", statistics.mean(shares)))
    return found
