import asyncio
import os
import re

import pytest

from b4run import ToolContext
from b4run.capabilities.offload import Offload
from tests.permissions.support import gate, outcome
from tests.workspace.support import DictFiles, caller, workspace

BIG = "x" * 300_000


def offload(content=BIG, tool="big", offered=("readFile",), by=None, backends=None, **settings):
    async def finish():
        ctx = ToolContext(tool_call_id="../same")
        text = await Offload(workspace("", backends, by), settings).result(tool, content, ctx, offered)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        return text

    return asyncio.run(finish())


def saved(stub):
    return re.search(r"tool-outputs/\S+", stub)[0]


def test_each_result_gets_a_short_stub_and_can_be_read_back():
    stubs = [offload(BIG + end, tool="../big") for end in "12"]
    fs = workspace().fs(gate(), caller())
    assert [asyncio.run(fs.read_file(saved(stub))) for stub in stubs] == [BIG + "1", BIG + "2"]
    assert len(stubs[0]) < 500


@pytest.mark.parametrize(
    "options",
    [
        {"tool": "readFile"},
        {"offered": ()},
        {"no_offload_tools": ["big"]},
        {"offload_threshold_chars": len(BIG)},
    ],
)
def test_what_stays_in_the_conversation(root, options):
    assert (offload(**options), os.listdir(root)) == (BIG, [])


def test_nothing_is_saved_through_a_link_that_leaves_the_workspace(root):
    (root / "tool-outputs").symlink_to(root.parent)
    assert (offload(), os.listdir(root.parent)) == (BIG, ["workspace"])


def test_collection_deletes_the_expired_then_the_oldest_and_only_its_own(root):
    expired, older, newer = (root / saved(offload(by=caller(thread=each))) for each in "abc")
    (foreign := root / "tool-outputs/notes.txt").write_text("mine")
    for path in (expired, foreign):
        os.utime(path, (1, 1))
    os.utime(older, (older.stat().st_mtime - 60,) * 2)
    fourth = root / saved(offload())
    assert set(foreign.parent.iterdir()) == {foreign, older, newer, fourth}
    fifth = root / saved(offload(max_bytes=3 * len(BIG)))
    assert set(foreign.parent.iterdir()) == {foreign, newer, fourth, fifth}
    last = root / saved(offload(max_bytes=1))
    assert set(foreign.parent.iterdir()) == {foreign, last}


@pytest.mark.parametrize("owner", [None, "ann"])
@pytest.mark.parametrize("is_shared", [False, True])
def test_an_output_is_its_threads_alone(root, owner, is_shared):
    mine = caller(owner, "t", "monday")
    path, files = saved(offload(by=mine)), workspace(is_shared=is_shared)
    own = files.fs(gate(), mine)
    assert asyncio.run(own.read_file(path)) == BIG
    assert asyncio.run(own.list_dir("tool-outputs")) == [os.path.basename(path)]
    (root / "link").symlink_to(path)
    for other in (caller(owner, "u", "monday"), caller(owner, "t", "friday"), caller("bob", "t", "monday")):
        fs = files.fs(gate(mode="bypass"), other)
        assert asyncio.run(fs.list_dir("tool-outputs")) == []
        for each in (path, root / path, "link", f"x/../{path}", path.upper()):
            assert (outcome(fs.read_file(each)), outcome(fs.write_file(each, ""))) == ("denied", "denied")


def test_an_output_from_before_names_had_a_thread_is_read_but_not_listed(root):
    (root / "tool-outputs").mkdir()
    (root / (path := f"tool-outputs/big-{'0a' * 12}.txt")).write_text(BIG)
    files, ann = workspace(), caller("ann")
    fs = files.fs(gate(), ann)
    assert (asyncio.run(fs.list_dir("tool-outputs")), asyncio.run(fs.read_file(path))) == ([], BIG)
    assert outcome(fs.write_file(path, "")) == "denied"
    for command, shown in {"cat tool-outputs/* | wc -c": "0", f"wc -c < {path}": str(len(BIG))}.items():
        assert asyncio.run(files.run(command, gate(mode="bypass"), ann))["stdout"].strip() == shown


def test_a_threads_outputs_go_with_it(root):
    gone, kept = (root / saved(offload(by=caller(thread=each))) for each in "ab")
    asyncio.run(workspace().forget(caller(thread="a"), with_files=False))
    assert (gone.exists(), kept.exists()) == (False, True)


def test_a_backend_that_cannot_remove_a_file_empties_it():
    backends = {"filesystem": (backend := DictFiles())}
    offload(backends=backends)
    assert [*backend.files.values()] == [BIG]
    asyncio.run(workspace("", backends).forget(caller(), with_files=False))
    assert [*backend.files.values()] == [""]
