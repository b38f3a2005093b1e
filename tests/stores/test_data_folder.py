"""A built server's data folder: real syncs, a disk that refuses writes, and backups."""

import os
import re
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from b4run.commands import backup as data_backup
from b4run.errors import StoreError
from tests.support.apps import App, agent
from tests.support.server import Server, until, user

NOTES, AGENT = "/notes#graph", "/a#agent"
FILES = {
    "b4_config.py": """
        from b4run import Config

        config = Config(background={}, memory={"episodes": {"enabled": True}})
    """,
    "workspace/guide.md": "Be kind.",
    "src/app/a/index.py": agent(),
    "src/app/a/memory.py": """
        from pydantic import BaseModel

        from b4run import Memory

        class Fact(BaseModel):
            value: str

        memory = Memory(kind="semantic", scope=["route"], schema=Fact)
    """,
    "src/app/notes/index.py": """
        import operator
        from typing import Annotated, TypedDict

        from langgraph.config import get_store
        from langgraph.graph import START, StateGraph

        class Notes(TypedDict):
            notes: Annotated[list[str], operator.add]

        async def step(state):
            await get_store().aput(("notes",), "last", {"count": len(state["notes"])})
            return {"notes": ["done"]}

        graph = StateGraph(Notes).add_node(step).add_edge(START, "step").compile()
    """,
}
NOTE = {"notes": ["a"]}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return App(tmp_path_factory.mktemp("app"), FILES)


@pytest.fixture(scope="module")
def bundle(app):
    return app.build()


def submit(server, thread):
    response = server.http.post(f"/threads/{thread}/runs", json={"route": NOTES, "input": NOTE})
    assert response.status_code == 202, response.text
    return f"/threads/{thread}/runs/{response.json()['run_id']}"


def rows(path, query):
    with closing(sqlite3.connect(path)) as db:
        return db.execute(query).fetchall()


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_what_is_acknowledged_has_been_synced_off_the_loop(bundle, model, tmp_path):
    trace = tmp_path / "trace"
    command = ["strace", "-Dfy", "--seccomp-bpf", "-e", "trace=fsync,fdatasync", "-o", str(trace)]
    command += [sys.executable, "server.py", "--port", "0"]
    with Server(bundle, model.env, ["-c", f"import os; os.execvp('strace', {command})"], cold=True) as server:

        def syncs(act, file="b4.sqlite"):
            start = trace.stat().st_size
            act()
            threads = re.findall(rf"(\d+) +f\w*sync\(\d+<\S*/{file}-wal>", trace.read_text()[start:])
            assert str(server.process.pid) not in threads
            return len(threads)

        def call(method, path, **body):
            return lambda: server.http.request(method, path, json=body or None).raise_for_status()

        server.wait(AGENT, user())  # opens the memories
        assert [syncs(lambda: server.wait(NOTES, NOTE, "t")) for _ in range(10)] == [1] * 10
        assert syncs(call("GET", "/threads/t/state")) == 0
        assert syncs(call("POST", "/threads")) == 1
        assert syncs(call("PUT", "/langgraph/store/items", namespace=["a"], key="k", value={})) == 1
        assert syncs(lambda: server.wait(AGENT, user()), "memory.sqlite") == 1
        assert syncs(call("DELETE", "/threads/t")) >= 1
        assert syncs(lambda: server.wait(NOTES, NOTE, "u")) >= 1
        assert syncs(lambda: submit(server, "v"), "background.sqlite") >= 1


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_server_is_not_ready_while_its_files_cannot_grow(bundle):
    with Server(bundle) as server:
        assert server.http.get("/readyz").status_code == 200
        before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (20_000, before[1]))
        probe = server.http.get("/readyz")
        assert (probe.status_code, server.http.post("/threads").status_code) == (503, 503)
        assert probe.json()["checks"] == {"store": {"status": "failed"}, "memory": {"status": "failed"}}
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
        assert server.http.get("/readyz").status_code == 200
        assert server.wait(NOTES, NOTE)["notes"] == ["a", "done"]


def test_a_backup_of_a_busy_server_restores(app, bundle, model, tmp_path):
    backup, stop = tmp_path / "backup", threading.Event()

    def keep_busy(thread):
        while not stop.is_set():
            server.wait(NOTES, NOTE, thread)

    with Server(bundle, model.env) as server, ThreadPoolExecutor() as pool:
        server.wait(AGENT, user(), "chat")
        run = submit(server, "queued")
        server.http.get(f"{run}/join").raise_for_status()
        (server.data / "workspace/guide.md").write_text("Be brief.")
        busy = [pool.submit(keep_busy, f"busy{number}") for number in range(3)]
        try:
            until(lambda: server.http.get("/threads/busy0").json().get("status") == "idle")
            command = [sys.executable, "-m", "b4run.commands.backup", backup]
            subprocess.run(command, cwd=bundle, env=server.env, check=True, timeout=60)
        finally:
            stop.set()
        for each in busy:
            each.result()
        chat = server.state("chat")

    assert not [*backup.glob("*-wal"), *backup.glob("owners")]
    assert [rows(path, "PRAGMA integrity_check") for path in backup.glob("*.sqlite")] == [[("ok",)]] * 3
    assert rows(backup / "memory.sqlite", "SELECT kind FROM memories") == [("episodic",)]
    app.b4c("data", "backup", "again", env={"B4_DATA_DIR": str(backup)})
    assert (app.root / "again/workspace.external/guide.md").read_text() == "Be kind."  # `b4c start` uses it
    assert "exists" in app.b4c("data", "backup", "again", env={"B4_DATA_DIR": str(backup)}, status=2).stderr
    subprocess.run(["cp", "-a", app.root / "again", tmp_path / "restored"], check=True)
    with Server(bundle, {**model.env, "B4_DATA_DIR": str(tmp_path / "restored")}) as server:
        assert server.state("chat") == chat
        assert server.http.get(run).json()["status"] == "success"
        assert len(server.wait(AGENT, user(), "chat")["messages"]) == 4
        assert server.wait(NOTES, NOTE, "busy0")["notes"][:2] == ["a", "done"]
        assert (server.data / "workspace/guide.md").read_text() == "Be brief."


def test_a_workspace_outside_the_data_folder_is_copied_once(tmp_path):
    data, workspace = tmp_path / "data", tmp_path / "workspace"
    (workspace / ".b4-private").mkdir(parents=True)
    (workspace / ".b4-private/notes.md").write_text("new")
    with pytest.raises(StoreError, match="no data"):
        data_backup.back_up(data, tmp_path / "none", workspace)
    data_backup.back_up(data, tmp_path / "postgres", workspace, needs_data=False)
    (data / "workspace.external").mkdir(parents=True)  # as after a restore
    (data / "workspace.external/old.md").touch()
    data_backup.back_up(data, tmp_path / "sqlite", workspace)
    for backup in (tmp_path / "postgres", tmp_path / "sqlite"):
        assert [*backup.rglob("*.md")] == [backup / "workspace.external/.b4-private/notes.md"]
    with pytest.raises(StoreError, match="inside the workspace"):
        data_backup.back_up(data, workspace / "backup", workspace)
    (data / "workspace.external").rename(data / "other")
    (data / "workspace").symlink_to(workspace)
    data_backup.back_up(data, tmp_path / "linked", workspace)
    assert sorted(os.listdir(tmp_path / "linked")) == ["other", "workspace"]


def test_files_are_copied_as_they_are(tmp_path):
    data, backup = tmp_path / "data", tmp_path / "backup"
    sandbox = data / "sandboxes/one"
    sandbox.mkdir(parents=True)
    (tmp_path / "disk").mkdir()
    (data / "workspace").symlink_to(tmp_path / "disk")
    (sandbox / "run").write_bytes(content := b"\0" * 2**20 + b"a" + b"\0" * 2**21)
    (sandbox / "run").chmod(0o750)
    (sandbox / "link").symlink_to(tmp_path / "disk")
    os.mkfifo(sandbox / "pipe")
    (data / "workspace/damaged.db").write_bytes(damaged := b"SQLite format 3\0" + b"x" * 5000)
    with closing(sqlite3.connect(data / "workspace/own.db", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 1 AS a; BEGIN; DELETE FROM t")
        data_backup.back_up(data, backup)
    copied = backup / "sandboxes/one"
    assert sorted(os.listdir(copied)) == ["link", "run"]
    assert (copied / "link").readlink() == tmp_path / "disk"
    assert (copied / "run").read_bytes() == content
    ours, theirs = (copied / "run").stat(), (sandbox / "run").stat()
    assert (ours.st_mode, ours.st_mtime_ns) == (theirs.st_mode, theirs.st_mtime_ns)
    assert sorted(os.listdir(backup / "workspace")) == ["damaged.db", "own.db"]
    assert (backup / "workspace/damaged.db").read_bytes() == damaged
    assert rows(backup / "workspace/own.db", "SELECT a FROM t") == [(1,)]


@pytest.mark.parametrize(
    ("source", "target", "words"),
    [
        ("data", "backup", "not a database"),
        ("data", "data/backup", "inside the data folder"),
        ("missing", "backup", "no data"),
    ],
)
def test_a_backup_that_fails_leaves_nothing(tmp_path, source, target, words):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/b4.sqlite").write_text("damaged" * 100)
    with pytest.raises(StoreError, match=words):
        data_backup.back_up(tmp_path / source, tmp_path / target)
    assert [path.name for path in tmp_path.rglob("*")] == ["data", "b4.sqlite"]
