"""The unit harnesses, in process. The manual's examples run them as fixtures."""

import asyncio
import datetime
import math
from types import SimpleNamespace
from typing import Annotated, Any

import pytest
from langchain_core.tools import tool
from langgraph.prebuilt import InjectedStore
from pydantic import Field

from b4c.testing import (
    FilesystemHarness,
    ThreadAccessHarness,
    ToolHarness,
    WorkspaceHarness,
    fake_embedder,
    seed_memory,
)
from b4run import ThreadAccess, ToolContext, deny, permit
from b4run.errors import B4Error
from b4run.memory import MemoryQuery
from b4run.stores.memories.sqlite import SqliteMemories


@pytest.fixture
def workspace(tmp_path):
    return WorkspaceHarness(tmp_path / "workspace")


def test_a_tool_gets_typed_arguments_and_its_context(workspace):
    def year(day: Annotated[datetime.date, Field(strict=True)], ctx: ToolContext):
        return day.year, ctx.params["tenant"], ctx.tool_name

    harness = ToolHarness(year, workspace, params={"tenant": "t"})
    assert harness.invoke(day="2030-01-02") == (2030, "t", "year")
    assert harness.invoke({"day": datetime.date(2031, 1, 2)})[0] == 2031
    for bad in ({"day": "soon"}, {"day": object()}, {}, {"day": "2030-01-02", "more": 1}):
        with pytest.raises(ValueError, match="invalid arguments for the tool `year`"):
            harness.invoke(bad)


def test_a_langchain_tool_with_a_store_in_an_async_test(workspace):
    @tool
    def keep(name: str, store: Annotated[Any, InjectedStore]) -> None:
        """Keep."""
        store.put(("n",), name, {"kept": True})

    async def test():
        harness = ToolHarness(keep, workspace)
        harness.invoke(name="a")
        return harness.store.get(("n",), "a").value

    assert asyncio.run(test()) == {"kept": True}


def test_permissions_gate_paths_outside(tmp_path, workspace, monkeypatch):
    monkeypatch.setenv("B4_PERMISSIONS_MODE", "bypass")
    (tmp_path / "outside").write_text("x")
    assert workspace.call(workspace.fs.read_file("../outside")) == "x"
    gated = WorkspaceHarness(workspace.root, permissions={})
    with pytest.raises(B4Error, match="Permission denied"):
        gated.call(gated.fs.read_file("../outside"))
    with pytest.raises(ValueError, match="outside"):
        workspace.write("../outside", "y")


def test_a_dropped_method_is_named(tmp_path):
    harness = FilesystemHarness(tmp_path, lambda inner: SimpleNamespace(read_file=inner.read_file))
    harness.write("a", "b")
    assert harness.call(harness.backend.read_file(harness.path("a"), harness.ctx)) == "b"
    with pytest.raises(AssertionError, match=r"real_path, read_binary_file.*touch_file"):
        harness.assert_forwards_all()


def test_thread_policy_decisions():
    harness = ThreadAccessHarness(
        ThreadAccess(
            create=lambda req: permit({"by": req.headers["x-user"]}),
            read=lambda req: True,
            delete=lambda req: deny(body={"why": req.operation}),
            fallback=lambda req: deny(),
        )
    )
    assert harness.check("create", headers={"X-User": "a"}).stamp == {"by": "a"}
    assert [harness.check(action, harness.thread()).status for action in ("read", "update")] == [404, 403]
    denied = harness.check("delete")
    assert not denied and denied.body == {"why": "thread.delete"}
    with pytest.raises(B4Error, match="policy failed"):
        harness.check("create")


def test_seeding_a_store_is_all_or_nothing():
    store, good = SqliteMemories(":memory:"), {"namespace": {"user": "a"}, "content": "likes tea"}
    with pytest.raises(ValueError):
        seed_memory(store, [good, {**good, "status": "unheard of"}])
    [record] = seed_memory(store, [good])
    found = asyncio.run(store.search(MemoryQuery(namespace="user=a", query="tea")))
    assert [each.id for each in found] == [record.id]


def test_the_fake_embedder():
    tea, again, near, far = fake_embedder().embed_documents(["green tea", "Tea, green", "tea", "red bus"])
    assert tea == again and len(tea) == 64 and math.hypot(*tea) == pytest.approx(1)
    assert math.dist(tea, near) < math.dist(tea, far)
    assert fake_embedder(2).embed_query("?!") == [0, 0]
    assert fake_embedder(0).embed_query("tea") == []
