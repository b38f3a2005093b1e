import os
from asyncio import run

import pytest

from b4run.capabilities.workspace import WorkspaceTools
from b4run.errors import B4Error
from b4run.workspace import LocalFilesystem, compose, with_filesystem_logging
from tests.permissions.support import Person, gate, outcome
from tests.workspace.support import caller, workspace


def fs(person=None, backends=None, **options):
    return workspace(None, backends, **options).fs(gate(person), caller())


def test_writing_and_reading(root):
    assert run(fs().write_file("a/b.txt", "é\r\n")) == {"bytes_written": 4}
    assert (run(fs().read_file("a/b.txt")), run(fs().list_dir()), run(fs().list_dir("a"))) == (
        "é\r\n",
        ["a"],
        ["b.txt"],
    )
    assert run(fs().read_binary_file(root / "a/b.txt")) == "é\r\n".encode()


def test_a_write_replaces_the_file_whole_and_keeps_its_mode_and_links(root):
    (root / "run.sh").write_text("old")
    (root / "run.sh").chmod(0o750)
    (root / "link").symlink_to("run.sh")
    with (root / "run.sh").open() as reader:
        run(fs().write_file("link", "new"))
        assert reader.read() == "old"
    assert ((root / "run.sh").read_text(), (root / "run.sh").stat().st_mode & 0o777) == ("new", 0o750)
    assert (root / "link").is_symlink() and sorted(os.listdir(root)) == ["link", "run.sh"]


def test_what_cannot_be_read_is_an_error(root):
    os.mkfifo(root / "pipe")
    (root / "big").write_bytes(b"x" * (256 * 1024 + 1))
    (root / "binary").write_bytes(b"\xff")
    for name, why in {"pipe": "regular", "big": "too large", "binary": "UTF-8", "a\0": "NUL"}.items():
        with pytest.raises(B4Error, match=why):
            run(fs().read_file(name))
    assert len(run(fs().read_file("big", max_bytes=float("inf")))) == 256 * 1024 + 1


@pytest.mark.parametrize("path", ["../new", "dangling", "up/new", "missing/../../new", "loop/../dangling"])
def test_a_path_is_judged_where_it_ends_up(root, path):
    outside = root.parent / "new"
    for name, target in {"dangling": outside, "up": "..", "loop": "loop"}.items():
        (root / name).symlink_to(target)
    assert (outcome(fs().write_file(path, "x")), outside.exists()) == ("denied", False)
    run(fs(person := Person("once")).write_file(path, "x"))
    assert (person.asked[0].detail["path"], outside.read_text()) == (str(outside), "x")


def test_middleware_sees_resolved_paths_in_order(root):
    seen = []
    layers = [with_filesystem_logging(lambda entry, n=n: seen.append((n, entry))) for n in (1, 2)]
    run(fs(backends={"filesystem": compose(*layers)(LocalFilesystem())}).write_file("x/../a", "hi"))
    assert seen == [(n, {"method": "write_file", "args": [str(root / "a"), "hi"]}) for n in (1, 2)]


def test_agents_md(root, caplog):
    notes, tools = root / "AGENTS.md", WorkspaceTools(workspace())
    assert run(tools.prompt({}, ())) == ""
    for encoding in ("utf-8", "utf-8-sig"):
        notes.write_bytes(f"Be brief,\r\n{encoding}.\r\n".encode(encoding))
        assert run(tools.prompt({}, ())) == f"# Memory\n\nBe brief,\n{encoding}."
    for encoding in ("utf-16", "cp1252"):
        caplog.clear()
        notes.write_bytes("Café".encode(encoding))
        assert run(tools.prompt({}, ())) == "" and "AGENTS.md is not UTF-8" in caplog.text
    notes.write_text("x" * 70_000)
    assert "larger than 64 KiB" in run(tools.prompt({}, ()))
    notes.unlink()
    (root.parent / "private").write_text("private")
    notes.symlink_to("../private")
    assert run(tools.prompt({}, ())) == ""
