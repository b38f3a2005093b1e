"""Checks of `browse`, `stats`, `prune` and `erase`."""

from dataclasses import replace
from operator import attrgetter
from typing import Any

from ...api.memory_browse import SORT_FIELDS, BrowseQuery, BrowseQueryError
from ...api.memory_records import Source
from ...api.memory_store import MemoryStore
from ...support.assertions import refused, same
from .samples import ELSEWHERE, HERE, NOW, ago, fill, found, ids, record


def _only(field: str, op: str, value: object) -> dict[str, Any]:
    return {"filters": [{"field": field, "op": op, "value": value}]}


async def check_browse_filters(store: MemoryStore) -> None:
    await fill(
        store,
        record("a", "ÉCOLE 100%", confidence=0.3),
        record("b", "an école", 1, status="candidate", source=Source("run", "r"), expires_at=NOW),
        record("c", "1000", 2, kind="episodic", namespace=ELSEWHERE),
    )
    cases: list[tuple[dict[str, Any], str]] = [
        ({}, "abc"),
        ({"namespace": HERE}, "ab"),
        ({"status": []}, ""),
        ({"status": "active", "kind": ["episodic"]}, "c"),
        ({"source_type": "run"}, "b"),
        ({"now": NOW}, "ac"),
        ({"since": ago(1), "until": NOW}, "b"),
        (_only("status", "not_in", ["active"]), "b"),
        (_only("content", "contains", "École"), "ab"),
        (_only("content", "not_contains", "0%"), "bc"),
        (_only("content", "starts_with", "école"), "a"),
        (_only("content", "ends_with", "école"), "b"),
        (_only("content", "equals", "100_"), ""),
        (_only("namespace", "starts_with", ELSEWHERE), "c"),
        (_only("confidence", "eq", 0.3), "a"),
        (_only("confidence", "between", [0.5, 1]), "bc"),
        (_only("updated_at", "on_day", "2026-03-09"), "b"),
        (_only("updated_at", "before_day", "2026-03-09"), "c"),
        (_only("updated_at", "after_day", "2026-03-09"), "a"),
        (_only("updated_at", "between_days", ["2026-03-08", "2026-03-09"]), "bc"),
    ]
    for options, expected in cases:
        page = await store.browse(BrowseQuery(**options))
        same((ids(page.records), page.total), (list(expected), len(expected)), options)


async def check_prefixes_are_literal(store: MemoryStore) -> None:
    names = ["user=a%", "user=a_", "user=ab", "user=A", "user=a\\", "user=\U0010ffff"]
    await fill(store, *(record(name, namespace=name) for name in names))
    for name in names:
        same(ids((await store.browse(BrowseQuery(namespace_prefix=name))).records), [name])
        same(dict((await store.stats(name)).by_namespace), {name: 1})


async def check_a_cursor_visits_each_record_once(store: MemoryStore) -> None:
    records = [record(id, days=n % 2, confidence=n % 3 / 10) for n, id in enumerate("aBcDéf")]
    await fill(store, *records)
    for field in SORT_FIELDS:
        for direction in ("asc", "desc"):
            query = BrowseQuery(limit=3, order_by=[{"field": field, "dir": direction}])
            first = await store.browse(query)
            second = await store.browse(replace(query, cursor=first.continuation))
            last = await store.browse(replace(query, cursor=second.continuation))
            by_id = sorted(records, key=lambda each: each.id)
            expected = sorted(by_id, key=attrgetter(field), reverse=direction == "desc")
            same(ids([*first.records, *second.records]), ids(expected), query)
            same((list(last.records), last.total, last.continuation), ([], 6, None))
    same(ids((await store.browse(BrowseQuery(offset=5))).records), ["f"])


async def check_a_bad_browse_query_is_refused(store: MemoryStore) -> None:
    await store.put(record("a"))
    cursor = (await store.browse(BrowseQuery(limit=1))).continuation
    cases: list[dict[str, Any]] = [
        {"limit": 0},
        {"limit": 1001},
        {"offset": -1},
        {"status": "gone"},
        {"since": "yesterday"},
        {"cursor": "nonsense"},
        {"cursor": cursor, "namespace": HERE},
        {"cursor": cursor, "now": NOW},
        {"order_by": [{"field": "id; --", "dir": "asc"}]},
        {"filters": ["content"]},
        _only("kind", "in", []),
        _only("confidence", "gt", "1"),
        _only("updated_at", "on_day", "2026-02-30"),
    ]
    for options in cases:
        await refused(store.browse(BrowseQuery(**options)), BrowseQueryError, options)


async def check_stats_count_every_record(store: MemoryStore) -> None:
    await fill(store, record("a"), record("b", kind="episodic", status="candidate", namespace=ELSEWHERE))
    by_status, by_kind = {"active": 1, "candidate": 1}, {"semantic": 1, "episodic": 1}
    same(tuple(await store.stats()), (2, by_status, by_kind, {HERE: 1, ELSEWHERE: 1}, {"human": 2}))


async def check_prune_takes_the_expired_then_the_oldest_episodes(store: MemoryStore) -> None:
    await fill(
        store,
        *(record(f"e{days}", days=days, kind="episodic") for days in (1, 2, 3)),
        record("expired", kind="episodic", expires_at=NOW),
        record("fact", days=9),
        record("theirs", days=9, kind="episodic", namespace=ELSEWHERE),
    )
    same(tuple(await store.prune(NOW, "workspace=other", cap=0)), (0, 0))
    same(tuple(await store.prune(NOW, cap=2)), (1, 1))
    same(ids((await store.browse(BrowseQuery())).records), ["e1", "e2", "fact", "theirs"])


async def check_erase_takes_exactly_one_namespace(store: MemoryStore) -> None:
    await fill(store, record("a"), record("b", status="candidate"), record("c", namespace=ELSEWHERE))
    same(await store.erase(HERE), 2)
    same((await found(store, "note"), await found(store, "note", namespace=ELSEWHERE)), ([], ["c"]))
