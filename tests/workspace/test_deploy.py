import os
import shutil
import time
from asyncio import run
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from b4run.stores import Thread
from b4run.stores.sqlite import SqliteStore
from b4run.workspace import deploy
from tests.permissions.support import gate
from tests.workspace.support import caller, workspace


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.delenv("B4_WORKSPACE_DIR")
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path / "data"))
    return tmp_path / "data"


@pytest.fixture
def bundle(tmp_path_factory):
    def make(files):
        folder = tmp_path_factory.mktemp("bundle")
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
            (folder / name).chmod(0o444)
            os.utime(folder / name, (1000, 1000))  # as a reproducible image has them
        return str(folder)

    return make


def start(bundled, **options):
    return Path(run(workspace(bundled, **options).root()))


def held(root):
    return {str(each.relative_to(root)): each.read_text() for each in root.rglob("*") if each.is_file()}


def test_the_first_start(data, bundle):
    assert not start(None).exists()
    bundled = bundle({"a": "seed"})
    assert held(start(bundled, ephemeral=True)) == {"a": "seed"} and not data.exists()
    with ThreadPoolExecutor() as pool:
        assert [*pool.map(lambda _: held(start(bundled)), range(6))] == [{"a": "seed"}] * 6
    assert (data / "workspace/a").stat().st_mode & 0o200
    shutil.rmtree(data / "workspace")
    assert held(start(bundled)) == {"a": "seed"}
    assert os.listdir(start(f"{bundled}/empty", ephemeral=True)) == []


def test_a_deploy_changes_what_no_agent_has(data, bundle, caplog):
    names = ("changed", "edited", "deleted", "old/dropped", "edited-and-dropped", "to-folder", "to-file/a")
    root = start(bundle(dict.fromkeys(names, "1")))
    for name in ("edited", "edited-and-dropped", "made", "made-first"):
        (root / name).write_text("agent")
    (root / "deleted").unlink()
    names = ("changed", "edited", "deleted", "added", "made-first", "to-folder/a", "to-file")
    start(bundle(dict.fromkeys(names, "2")))
    assert held(root) == {
        **dict.fromkeys(("changed", "added", "to-folder/a", "to-file"), "2"),
        **dict.fromkeys(("edited", "edited-and-dropped", "made", "made-first"), "agent"),
    }
    assert not (root / "old").exists() and "deleted, edited, made-first" in caplog.text
    assert set(held(start(None)).values()) == {"agent"}


def test_owners_see_a_deploy_except_where_they_wrote(data, bundle):
    ann, bob = caller("ann"), caller("bob")
    run(workspace(bundle({"a": "1", "b": "1"})).fs(gate(), ann).write_file("a", "mine"))
    files = workspace(bundle({"a": "2", "b": "2"}))
    seen = [run(files.fs(gate(), who).read_file(name)) for who in (ann, bob) for name in "ab"]
    assert seen == ["mine", "2", "2", "2"]


def test_nothing_is_written_through_an_agents_link(data, bundle, tmp_path):
    root = start(bundle({"d/a": "1"}))
    (root / "d").rename(tmp_path / "outside")
    (root / "d").symlink_to(tmp_path / "outside")
    start(bundle({"d/a": "2", "d/b": "2"}))
    assert held(tmp_path / "outside") == {"a": "1"}


@pytest.mark.parametrize("steps", range(5))
def test_a_deploy_after_one_that_crashed(data, bundle, monkeypatch, steps):
    start(bundle({"a": "1", "b": "1"}))
    replace, left = os.replace, iter(range(steps))

    def crashing(*paths):
        if next(left, None) is None:
            raise KeyboardInterrupt
        replace(*paths)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", crashing)
        deploy.deploy(bundle(dict.fromkeys("abc", "2")), str(data / "workspace"), str(data), time.time())
    assert held(start(bundle({"a": "3", "b": "1"}))) == {"a": "3", "b": "1"}


def test_an_older_process_does_not_undo_a_deploy_but_a_rollback_does(data, bundle):
    older = workspace(first := bundle({"a": "1"}))
    root = start(bundle({"a": "2"}))
    run(older.root())
    assert held(root) == {"a": "2"}
    assert held(start(first)) == {"a": "1"}


@pytest.mark.parametrize("is_restored", [False, True])
def test_a_folder_that_was_seeded_with_no_record(data, bundle, is_restored):
    store = SqliteStore(data)
    run(store.save(Thread("t"), replacing=None))
    run(store.close())
    root = shutil.copytree(
        bundle(dict.fromkeys(("same", "stale", "edited", "dropped"), "1")), data / "workspace"
    )
    if not deploy._birth(root):
        pytest.skip("this disk keeps no times of creation")
    time.sleep(0.02)  # a file's times move in ticks
    (root / "edited").unlink()
    (root / "edited").write_text("agent")
    if is_restored:
        time.sleep(0.02)
        shutil.copytree(data.rename(data.with_name("backup")), data)
    start(bundle({"same": "1", "stale": "2", "edited": "2", "added": "2"}))
    assert held(root) == {"same": "1", "stale": "2", "edited": "agent", "added": "2", "dropped": "1"}
    assert held(data / "workspace.replaced") == {"stale": "1"}
    start(bundle(dict.fromkeys(("same", "stale", "edited"), "3")))
    assert held(root) == {"same": "3", "stale": "3", "edited": "agent", "dropped": "1"}
