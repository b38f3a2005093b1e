"""`b4c memory`, and the same commands in a deployed bundle."""

import asyncio
import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest

from b4run import Config
from b4run.memory import MemoryRecord
from b4run.stores.memories import close_memories, open_memories
from tests.support.apps import App, clean_environment
from tests.support.model import says
from tests.support.terminal import in_terminal

OLD = datetime(2025, 1, 1, tzinfo=UTC)
RISKY = "Zürich\x1b[2J\x9b\u202e\nfake"


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    files = {
        "src/app/a/index.py": "print('loading')\n\ndef workflow(input):\n    return input\n",
        "b4_config.py": 'from b4run import Config\nconfig = Config(memory={"enabled": True})\n',
        ".env": "B4_DATA_DIR=data\n",
    }
    return App(tmp_path_factory.mktemp("app"), files)


@pytest.fixture
def put(app, monkeypatch):
    monkeypatch.setenv("B4_DATA_DIR", str(app.root / "data"))
    for name in ("B4_STORE", "B4_DATABASE_URL"):
        monkeypatch.delenv(name, raising=False)

    async def put(namespace, *ids, **fields):
        store = await open_memories(Config(), None, True)
        for id in ids:
            await store.put(MemoryRecord(id=id, namespace=namespace, **{"content": id, **fields}))
        await close_memories(store)

    return lambda *arguments, **fields: asyncio.run(put(*arguments, **fields))


def test_review(app, put):
    put("route=/review", "-one", content=RISKY, status="candidate")
    put("route=/review", "two", status="candidate")
    found = app.b4c("memory", "search", "ZÜRİCH").stdout
    assert found == "-one  candidate  semantic  route=/review  Zürich\\x1b[2J\\x9b\\u202e\\nfake\n"
    text = app.b4c("memory", "inspect", "--", "-one").stdout
    assert json.loads(text)["content"] == RISKY and text.replace("\n", "").isprintable()
    assert json.loads(app.b4c("memory", "approve", "two", "--json").stdout)["action"] == "activated"
    refusal = app.b4c("memory", "reject", "two", status=1).stderr
    assert "not a candidate" in refusal and "Traceback" not in refusal
    app.b4c("memory", "forget", "two")
    listed = app.b4c("memory", "list", "--status=all", "--namespace=route=/review", "--json").stdout
    assert [each["id"] for each in json.loads(listed)["records"]] == ["-one"]


def test_erase_asks_and_takes_one_namespace(app, put):
    put("user=an", "an1", "an2")
    put("user=ann", "ann1", kind="episodic")
    assert "--yes" in app.b4c("memory", "erase", "user=an", input="y\n", status=2).stderr
    assert "nothing was erased" in in_terminal(app, "memory", "erase", "user=an", keys="\n")
    assert "Erased 2 records" in in_terminal(app, "memory", "erase", "user=an", keys="y\n")
    pruned = app.b4c("memory", "--cwd=src", "prune", "--cap=0", "--namespace=user=", "--json").stdout
    assert json.loads(pruned) == {"deletedExpired": 0, "deletedOverCap": 1}


def test_a_deployed_bundle_consolidates(app, put, model):
    put("route=/old", *"abcde", kind="episodic", created_at=OLD)
    model.plays(says('{"summary": "Five things"}'))
    done = subprocess.run(
        [sys.executable, "-m", "b4run.memory_admin", "consolidate"],
        cwd=app.build(),
        env=clean_environment(**model.env, B4_DATA_DIR=str(app.root / "data")),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (0, "Wrote 1 summary for route=/old, 2025-W01, 5 records.\n")
