"""The installed conformance suite, on every built-in store and on some broken ones."""

import secrets
from contextlib import AsyncExitStack

import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate

from b4run.stores.conformance import CHECKS, REPLICA_CHECKS
from b4run.stores.in_memory import EphemeralStore
from b4run.stores.postgres import PostgresStore, Settings
from b4run.stores.sqlite import SqliteStore

pytestmark = pytest.mark.anyio

SHARED = ["sqlite", "postgres", "pgbouncer"]


@pytest.fixture(scope="module")
def pooled_url(postgres):
    with postgres.behind_pgbouncer(postgres.url) as url:
        yield url


@pytest.fixture(params=["memory", *SHARED])
async def connect(request, tmp_path):
    """Opens one more store over the test's database."""
    kind, schema = request.param, f"s{secrets.token_hex(8)}"

    async def opened():
        if kind in ("memory", "sqlite"):
            store = EphemeralStore() if kind == "memory" else SqliteStore(tmp_path)
        else:
            store = await PostgresStore.open(Settings(url, schema=schema))
        stack.push_async_callback(store.close)
        return store

    if kind == "postgres":
        url = request.getfixturevalue("postgres").url
    elif kind == "pgbouncer":
        url = request.getfixturevalue("pooled_url")
    async with AsyncExitStack() as stack:
        yield opened


@pytest.fixture
async def store(connect):
    return await connect()


@pytest.mark.parametrize("check", CHECKS)
async def test_a_store(check, store):
    await check(store)


@pytest.mark.parametrize("check", REPLICA_CHECKS)
@pytest.mark.parametrize("connect", SHARED, indirect=True)
async def test_replicas(check, connect):
    await check(await connect(), await connect())


async def test_the_checkpointer_passes_langgraphs_suite(store):
    @checkpointer_test(name="b4run")
    async def checkpointer():
        yield store.checkpointer

    report = await validate(checkpointer)
    assert report.passed_all_base(), report.to_dict()


class LastWriterWins(EphemeralStore):
    async def save(self, thread, replacing):
        return await super().save(thread, await self.get(thread.thread_id))


class LeavesCheckpoints(EphemeralStore):
    def __init__(self):
        super().__init__()
        self.checkpointer.delete_thread = lambda thread_id: None


class IgnoresMetadata(EphemeralStore):
    async def search(self, metadata, status, limit, after):
        return await super().search({}, status, limit, after)


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (LastWriterWins, "replace the same record"),
        (LeavesCheckpoints, "threads with checkpoints"),
        (IgnoresMetadata, "with the metadata"),
    ],
)
async def test_a_broken_store_fails(broken, cause):
    with pytest.raises(AssertionError, match=cause):
        for check in CHECKS:
            await check(broken())


async def test_stores_that_share_nothing_are_no_replicas():
    with pytest.raises(AssertionError, match="another process runs"):
        await REPLICA_CHECKS[0](EphemeralStore(), EphemeralStore())
