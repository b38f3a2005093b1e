"""Checks of `put`, `get`, `delete`, `matching` and `commit`."""

import asyncio
from dataclasses import replace
from typing import Any

from ...api.memory_records import Source
from ...api.memory_store import Change, Match, MemoryStore
from ...support.assertions import refused, same
from .samples import ELSEWHERE, HERE, NOW, ago, fill, found, ids, record


async def check_a_record_comes_back_whole(store: MemoryStore) -> None:
    whole = record(
        "a",
        'Zoë\'s \\ "note"\n\0 🙂',
        kind="procedural",
        data={"nested": {"list": [1, 2.5, None, True, "\0"]}},
        source=Source("tool", "remember"),
        confidence=0.123456789,
        tags=("one", "two"),
        status="candidate",
        supersedes=("b",),
        identity=("nested",),
        effective_at=ago(3),
        expires_at=ago(-3),
    )
    await store.put(whole)
    same(await store.get("a"), whole)
    same([await store.get(id) for id in ("A", "a\0", "")], [None, None, None])


async def check_odd_text_and_times_are_normalised(store: MemoryStore) -> None:
    await store.put(record("a", "half \ud83d", updated_at=NOW.replace(tzinfo=None, microsecond=1999)))
    same(await store.get("a"), record("a", "half \ufffd", updated_at=NOW.replace(microsecond=1000)))


async def check_a_bad_record_stores_nothing(store: MemoryStore) -> None:
    faults: list[dict[str, Any]] = [
        {"confidence": float("nan")},
        {"kind": "other"},
        {"data": {"set": {1}}},
        {"tags": "one"},
        {"namespace": ELSEWHERE},
    ]
    for fault in faults:
        change = Change(namespace=HERE, put=[record("good"), record("bad", **fault)])
        await refused(store.commit(change), ValueError, fault)
    same((await store.stats()).total, 0)


async def check_replacing_and_deleting_reach_the_index(store: MemoryStore) -> None:
    await store.put(record("a", "tea"))
    await store.put(record("a", "coffee"))
    same((await found(store, "tea"), await found(store, "coffee")), ([], ["a"]))
    same((await store.delete("a"), await store.delete("a")), (True, False))
    same((await store.get("a"), await found(store, "coffee")), (None, []))


async def check_matching_compares_values(store: MemoryStore) -> None:
    data = {"subject": "ann", "size": 1}
    await fill(
        store,
        record("fact", data=data),
        record("flag", data={"subject": "ann", "size": True}),
        record("bare", data={"subject": "ann"}, kind="procedural"),
        record("old", data=data, status="superseded"),
        record("episode", data=data, kind="episodic"),
        record("other", data=data, namespace=ELSEWHERE),
    )
    same(ids(await store.matching(HERE, {"subject": "ann", "size": 1.0})), ["fact"])
    same(ids(await store.matching(HERE, {"subject": "ann", "size": None})), ["bare"])
    same(ids(await store.matching(HERE, {"size": None})), ["bare"])
    same(ids(await store.matching(HERE, {"subject": "Ann"})), [])


async def check_a_stale_change_writes_nothing(store: MemoryStore) -> None:
    first = record("a", data={"subject": "ann"})
    await store.put(first)
    change = Change(namespace=HERE, put=[record("b")], delete=["a"])
    for stale in (
        replace(change, unchanged=[replace(first, content="earlier")]),
        replace(change, unchanged=[record("gone")]),
        replace(change, absent=["a"]),
        replace(change, match=Match({"subject": "ann"}, [])),
    ):
        same((await store.commit(stale), await found(store)), (False, ["a"]), stale)
    fresh = replace(change, unchanged=[first], absent=["b"], match=Match({"subject": "ann"}, ["a"]))
    same((await store.commit(fresh), await found(store)), (True, ["b"]))


async def check_a_change_stays_in_its_namespace(store: MemoryStore) -> None:
    theirs = record("a", namespace=ELSEWHERE)
    await store.put(theirs)
    await store.commit(Change(namespace=HERE, delete=["a"]))
    same(await store.commit(Change(namespace=HERE, put=[record("a")])), False)
    same(await store.get("a"), theirs)


async def check_one_of_several_racing_changes_wins(store: MemoryStore) -> None:
    data = {"subject": "ann"}
    changes = [Change(namespace=HERE, put=[record(id, data=data)], match=Match(data, [])) for id in "abcdef"]
    same(sum(await asyncio.gather(*map(store.commit, changes))), 1)
    same(len(await found(store)), 1)
