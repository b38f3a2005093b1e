import errno
import json
import os
import subprocess
import sys

import pytest

from b4c.errors import EnvironmentFault
from b4c.output.bundle import LEDGER, BundleOutput
from b4c.pipeline.cache import Cache
from tests.support.compiler import WORKFLOW, contents

FIRST = {"a.py": b"1", "old/b.txt": b"2", "same.txt": b"3"}
SECOND = {"a.py": b"4", "new/deep/c.txt": b"5", "old": b"a file now", "same.txt": b"3"}


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def write(tmp_path, out):
    root = str(tmp_path)
    return lambda files, clean=False: BundleOutput(root, str(out), files, Cache(root).file_digest).write(
        clean
    )


def written(out):
    return {path: content for path, content in contents(out).items() if path != LEDGER}


def test_only_what_differs_is_written(write, out):
    write(FIRST)
    before = (out / "same.txt").stat()
    write(SECOND)
    assert written(out) == SECOND
    assert (out / "same.txt").stat().st_ctime_ns == before.st_ctime_ns
    assert not any(write(SECOND))


@pytest.mark.parametrize("clean", [False, True])
def test_other_files_are_kept(write, out, clean):
    write(FIRST)
    (out / "old/mine.txt").write_text("mine")
    write({"a.py": b"1"}, clean)
    assert written(out) == {"a.py": b"1", "old/mine.txt": b"mine"}


def test_a_file_that_no_build_wrote_is_never_replaced(write, out):
    out.mkdir()
    (out / "same.txt").write_text("mine")
    with pytest.raises(EnvironmentFault, match=r"did not write .*same\.txt"):
        write(FIRST)
    assert contents(out) == {"same.txt": b"mine"}


def test_nothing_outside_the_folder_is_touched(write, out, tmp_path):
    precious = tmp_path / "elsewhere/b.txt"
    precious.parent.mkdir()
    precious.write_text("mine")
    write({"a.py": b"1"})
    (out / "a.py").unlink()
    (out / "a.py").symlink_to(precious)
    (out / LEDGER).write_text(json.dumps({"files": ["a.py", "../elsewhere/b.txt", str(precious)]}))
    write({"a.py": b"2"})
    (out / "old").symlink_to(precious.parent)
    with pytest.raises(EnvironmentFault):
        write(FIRST)
    assert precious.read_text() == "mine"


def test_a_damaged_ledger_is_written_again(write, out):
    write(FIRST)
    (out / LEDGER).write_bytes(b"<<<<<<< \xff\n" + (out / LEDGER).read_bytes())
    write(FIRST | {"a.py": b"9"})
    write(SECOND)
    assert written(out) == SECOND


@pytest.mark.parametrize("files_before_failure", range(5))
@pytest.mark.parametrize("next_build", [FIRST, SECOND], ids=["back", "again"])
def test_the_build_after_a_full_disk_repairs_it(write, out, monkeypatch, files_before_failure, next_build):
    write(FIRST)
    real_open, created = os.open, []

    def fill_up(path, flags, *mode):
        descriptor = real_open(path, flags, *mode)
        if flags & os.O_CREAT:
            created.append(path)
            if len(created) > files_before_failure:
                os.close(descriptor)
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return descriptor

    with monkeypatch.context() as patch, pytest.raises(EnvironmentFault, match="No space left"):
        patch.setattr(os, "open", fill_up)
        write(SECOND)
    write(next_build)
    assert written(out) == next_build


def test_python_sees_two_edits_within_a_second(write, out):
    for value in "123":
        write({"quick.py": f"print({value})".encode()})
        shown = subprocess.run([sys.executable, "-c", "import quick"], cwd=out, capture_output=True, env={})
        assert shown.stdout.decode().strip() == value


def test_a_script_stays_executable(make_app):
    app = make_app({"src/app/a/index.py": WORKFLOW, "src/lib/convert.sh": "#!/bin/sh\n"})
    assert not os.access(app.build() / "lib/convert.sh", os.X_OK)
    (app.root / "src/lib/convert.sh").chmod(0o755)
    assert os.access(app.build() / "lib/convert.sh", os.X_OK)
    (app.root / "src/lib/convert.sh").chmod(0o644)
    assert "convert.sh" in app.b4c("build", "--check", status=1).stderr
    assert not os.access(app.build() / "lib/convert.sh", os.X_OK)


@pytest.mark.parametrize("ledger", [None, "=======\n"])
def test_a_lost_ledger_is_drift_and_hides_no_orphan(make_app, ledger):
    app = make_app({"src/app/a/index.py": WORKFLOW, "src/app/b/index.py": WORKFLOW})
    bundle = app.build()
    (bundle / LEDGER).unlink()
    if ledger:
        (bundle / LEDGER).write_text(ledger)
    assert LEDGER in app.b4c("build", "--check", status=1).stderr
    (app.root / "src/app/b/index.py").unlink()
    assert not (app.build() / "app/b").exists()


def test_without_a_ledger_a_file_written_by_hand_is_kept(make_app):
    app = make_app({"src/app/a/index.py": WORKFLOW})
    bundle = app.build()
    (bundle / LEDGER).unlink()
    (bundle / "Dockerfile").write_text("FROM mine\n")
    assert "did not write" in app.b4c("build", status=2).stderr
    assert (bundle / "Dockerfile").read_text() == "FROM mine\n"


def test_bytecode_goes_with_its_module(write, out):
    write({"lib/db.py": b""})
    subprocess.run([sys.executable, "-c", "import lib.db"], cwd=out, check=True, env={})
    write({"lib": b"a file now"})
    assert written(out) == {"lib": b"a file now"}


def test_the_stubs_of_a_linked_route_are_no_orphans(make_app):
    app = make_app({"src/lib/r/index.py": WORKFLOW})
    (app.root / "src/app/r").symlink_to("../lib/r")
    app.b4c("typegen")
    assert app.b4c("typegen", "--check").returncode == 0
