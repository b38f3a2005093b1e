"""Threads' files in each built-in store."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from b4run import Config
from b4run.commands.data_copy import copy_store
from b4run.errors import RequestError
from b4run.runs.files import ThreadFiles
from b4run.stores import Thread, files
from b4run.stores.in_memory import EphemeralStore
from b4run.stores.postgres import PostgresStore, Settings
from b4run.stores.sqlite import SqliteStore

pytestmark = pytest.mark.anyio

DATA = bytes(range(256)) * 2500  # three chunks


@pytest.fixture(params=["memory", "sqlite", "postgres"])
async def store(request, tmp_path):
    if request.param == "postgres":
        store = await PostgresStore.open(Settings.of(request.getfixturevalue("url"), Config()))
    else:
        store = SqliteStore(tmp_path) if request.param == "sqlite" else EphemeralStore()
    yield store
    await store.close()


async def new_thread(store, id="t"):
    thread = Thread(id, {})
    assert await store.save(thread, None)
    return thread, ThreadFiles(store, thread)


async def test_files_are_replaced_copied_and_erased(store):
    (thread, mine), (copy, copied) = await new_thread(store), await new_thread(store, "copy")
    await mine.write("é.bin", b"old")
    (old,) = await store.files.files(thread)
    await mine.write("é.bin", DATA)
    await asyncio.to_thread(asyncio.run, mine.write("empty", b""))  # as a sync tool does
    await mine.copy_to(copy)
    stored = await store.files.files(thread)
    assert await store.files.chunk(thread, old.version, 0) is None
    assert await store.delete(thread)
    assert [await store.files.chunk(thread, each.version, 0) for each in stored] == [None, None]
    with pytest.raises(RequestError, match="has been deleted"):
        await mine.write("late", b"x")
    assert await mine.list() == []
    assert [await copied.read(each.name) for each in await copied.list()] == [b"", DATA]
    await copied.delete("é.bin")
    with pytest.raises(FileNotFoundError):
        await copied.read("é.bin")


@pytest.mark.parametrize(("limit", "value"), [("MAX_THREAD_FILES", 3), ("MAX_THREAD_BYTES", 3 * len(DATA))])
async def test_the_limits_hold_under_simultaneous_writes(store, monkeypatch, limit, value):
    monkeypatch.setattr(files, limit, value)
    _, mine = await new_thread(store)
    results = await asyncio.gather(*(mine.write(str(n), DATA) for n in range(8)), return_exceptions=True)
    assert [each.status for each in results if isinstance(each, Exception)] == [413] * 5
    first, _, _ = await mine.list()
    versions = [bytes([n]) * len(DATA) for n in range(4)]  # a full thread can still replace a file
    *_, read = await asyncio.gather(
        *(mine.write(first.name, each) for each in versions), mine.read(first.name)
    )
    assert read in (DATA, *versions)


async def test_data_copy_carries_files(tmp_path, url):
    thread, mine = await new_thread(source := SqliteStore(tmp_path))
    for data in (b"old", DATA):
        await mine.write("a\u202fb.bin", data)
    await source.close()
    with closing(sqlite3.connect(tmp_path / "b4.sqlite")) as db:
        assert db.execute("SELECT count(*) FROM file_chunks").fetchone() == (3,)
    settings = Settings.of(url, Config())
    assert (await copy_store(tmp_path, settings))["files"] == 1
    target = await PostgresStore.open(settings)
    try:
        assert await ThreadFiles(target, thread).read("a\u202fb.bin") == DATA
    finally:
        await target.close()


async def test_a_store_of_the_apps_own_refuses():
    with pytest.raises(RequestError, match="store of its own"):
        await ThreadFiles(object(), Thread("t", {})).write("a", b"")
