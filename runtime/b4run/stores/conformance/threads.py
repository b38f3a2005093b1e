"""Checks of `get`, `save`, `delete` and `search`."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from ...api.store import Status, Store, Thread
from ...support.assertions import same
from .samples import ODD, saved


async def check_a_record_comes_back_whole(store: Store) -> None:
    await store.ping()
    thread = Thread(
        ODD,
        {ODD: ODD + "\ud800"},
        status="interrupted",
        route="/a#agent",
        params={"tenant": "acme"},
        unfinished=True,
        answers={"id": "once"},
        job={"run_id": "r"},
        routes=["/a#agent"],
        interrupts=[{"interruptId": "id", "resumeKey": "id", "value": [1, None]}],
        owner=ODD,
        requester={"principal": {"id": "ann"}},
        approvals=[{"interruptId": "id", "answered_by": "mia"}],
    )
    await saved(store, thread)
    same(await store.get(ODD), thread)
    same(list(await store.search(thread.metadata, "interrupted", 5, None)), [thread])
    same([await store.get(other) for other in (ODD.upper(), "nul ")], [None, None], "ids are exact")


async def check_one_of_many_writers_wins(store: Store) -> None:
    await race([store] * 12)


async def race(writers: Sequence[Store]) -> None:
    async def winner(rivals: list[Thread], replacing: Thread | None) -> Thread:
        won = await asyncio.gather(
            *(one.save(each, replacing) for one, each in zip(writers, rivals, strict=True))
        )
        same(won.count(True), 1, "saves that replace the same record")
        same(await writers[0].get("t"), rivals[won.index(True)], "the winner's record")
        return rivals[won.index(True)]

    created = await winner([Thread("t") for _ in writers], None)
    await winner([created.changed(status="busy") for _ in writers], created)


async def check_a_stale_write_changes_nothing(store: Store) -> None:
    first = await saved(store, Thread("t"))
    second = await saved(store, first.changed(metadata={"a": 1}), first)
    same(await store.save(first.changed(), first), False, "a save over an older revision")
    same(await store.delete(first), False, "a delete of an older revision")
    same(await store.get("t"), second)
    same(await store.delete(second), True, "a delete of the current revision")
    same(await store.save(second.changed(), second), False, "a save over a deleted thread")
    same((await store.get("t"), list(await store.search({"a": 1}, None, 5, None))), (None, []))


async def check_search(store: Store) -> None:
    async def found(
        metadata: Mapping[str, Any], status: Status | None = None, limit: int = 9, after: Thread | None = None
    ) -> str:
        return "".join(each.thread_id for each in await store.search(metadata, status, limit, after))

    threads = [
        await saved(store, Thread("z", {"a.b": 1, "o": {"x": 1, "y": 2}})),
        await saved(store, Thread("a", {"a.b": True, "o": {"x": 1}}, status="interrupted")),
        await saved(store, Thread("m", {"a": {"b": 1}, "n": None}, status="busy")),
        await saved(store, Thread("b", {"a.b": 1.0, "n": None})),
    ]
    by_status: dict[Status | None, str] = {None: "bmaz", "idle": "bz", "busy": "m", "interrupted": "a"}
    for status, ids in by_status.items():
        same(await found({}, status), ids, f"ids with the status {status}, newest first")
    by_metadata: list[tuple[dict[str, Any], str]] = [
        ({"a.b": 1}, "bz"),
        ({"a.b": "1"}, ""),
        ({"o": {"x": 1}}, "a"),
        ({"o": {"y": 2, "x": 1}}, "z"),
        ({"n": None, "a.b": 1}, "b"),
    ]
    for metadata, ids in by_metadata:
        same(await found(metadata), ids, f"ids with the metadata {metadata}")
    await saved(store, threads[0].changed(metadata={"new": 1}), threads[0])
    await store.delete(threads[3])
    same((await found({"a.b": 1}), await found({"new": 1})), ("", "z"), "after a change and a delete")
    same(await found({}, limit=2), "ma", "a limit")
    same(await found({}, limit=2, after=threads[3]), "ma", "the page after a deleted thread")
    same(await found({}, after=threads[2]), "az", "the next page")


async def check_search_by_change(store: Store) -> None:
    """Passes for a store that does not have it."""
    if not (search := getattr(store, "search_by_change", None)):
        return
    then = "2020-01-01T00:00:00.000Z"
    decoy = {"updated_at": "2999-01-01T00:00:00.000Z", "revision": "r", "odd": ODD}
    threads = [await saved(store, Thread(id, decoy, owner="ann", updated_at=then).indexed()) for id in "zamb"]
    await saved(store, threads[1].changed(status="interrupted"), threads[1])
    await store.delete(threads[3])
    for metadata in ({}, decoy, threads[0].metadata):
        pages: list[tuple[Status | None, int, Thread | None, str]] = [
            (None, 9, None, "amz"),
            (None, 1, None, "a"),
            (None, 9, await store.get("a"), "mz"),
            (None, 9, threads[2], "z"),
            ("idle", 1, threads[3], "m"),
            ("interrupted", 9, None, "a"),
        ]
        for status, limit, after, ids in pages:
            found = await search(metadata, status, limit, after)
            same("".join(each.thread_id for each in found), ids, "ids, the last changed first")
