import asyncio
import os
import re
import threading

import pytest

from b4run import ToolContext
from b4run.capabilities.offload import Offload
from b4run.workspace.root import Workspace
from tests.permissions.support import gate

BIG = "x" * 300_000


def offload(content=BIG, tool="big", offered=("readFile",), **settings):
    async def finish():
        ctx = ToolContext(tool_call_id="../same")
        text = await Offload(Workspace("", None), settings).result(tool, content, ctx, offered)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        return text

    return asyncio.run(finish())


def saved(stub):
    return re.search(r"tool-outputs/\S+", stub)[0]


def test_each_result_gets_a_short_stub_and_can_be_read_back():
    stubs = [offload(BIG + end, tool="../big") for end in "12"]
    fs = Workspace("", None).fs(gate(), thread_id="t", cancelled=threading.Event())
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
    expired, older, newer = (root / saved(offload()) for _ in range(3))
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
