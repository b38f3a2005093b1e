"""Cancelling and stopping, when the app's code swallows its cancellation."""

import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.support.apps import agent, clean_environment
from tests.support.model import calls, says
from tests.support.server import Events, Server, answer, until, user

ROUTE = "/a#agent"
FILES = {
    "src/lib/commands.py": "import b4run.commands.run_once",  # or a build leaves it out
    "src/app/a/index.py": agent(),
    "src/tools/poll.py": """
        import asyncio
        from pathlib import Path

        async def poll(gate: str) -> str:
            Path(gate + ".began").touch()
            while not Path(gate).exists():
                try:
                    await asyncio.sleep(0.02)
                except BaseException:
                    pass
            Path(gate + ".ended").touch()
            return "too late"
    """,
    "src/tools/shrug.py": """
        import asyncio
        from pathlib import Path
        from langgraph.config import get_stream_writer

        async def shrug(gate: str) -> str:
            get_stream_writer()("on the loop")
            await asyncio.to_thread(get_stream_writer(), "in a thread")
            Path(gate).touch()
            try:
                await asyncio.sleep(600)
            except BaseException:
                pass
            return "never mind"
    """,
    "src/tools/block.py": """
        import time
        from pathlib import Path

        async def block(gate: str) -> str:
            Path(gate + ".began").touch()
            time.sleep(600)
            return ""
    """,
    "src/lifespan.py": """
        import asyncio
        import os
        from contextlib import asynccontextmanager

        @asynccontextmanager
        async def lifespan():
            yield
            while os.environ.get("STUCK"):
                try:
                    await asyncio.sleep(1)
                except BaseException:
                    pass
    """,
}
QUICK = {"B4_DRAIN_SECONDS": "0", "B4_CLEANUP_SECONDS": "1"}


def files(server):
    return [path.name for path in server.data.rglob("*.sqlite*")]


def test_sigterm_leaves_the_thread_to_be_continued(bundle, model, tmp_path):
    model.plays(calls("poll", gate=str(tmp_path / "gate")), says("finished"))
    with Server(bundle, {**model.env, "B4_DRAIN_SECONDS": "0"}) as server:
        with server.streaming(ROUTE, user(), "t") as events:
            until((tmp_path / "gate.began").exists)
            server.process.send_signal(signal.SIGTERM)
            assert Events(events).output == {"cancelled": True}
        assert (server.process.wait(), files(server)) == (0, ["b4.sqlite"])
        (tmp_path / "gate").touch()
        assert answer(server.start().wait(ROUTE, None, "t")) == "finished"


def test_sigterm_ends_a_single_run(bundle, model, tmp_path):
    model.plays(calls("poll", gate=str(tmp_path / "gate")))
    env = clean_environment(**model.env, PYTHONPATH=str(bundle), B4_DATA_DIR=str(tmp_path / "data"))
    command, pipe = [sys.executable, "-m", "b4run.commands.run_once", ROUTE], subprocess.PIPE
    with subprocess.Popen(command, cwd=bundle, env=env, stdin=pipe, stderr=pipe, text=True) as process:
        with process.stdin:
            process.stdin.write(json.dumps(user()))
        until((tmp_path / "gate.began").exists)
        process.terminate()
        said = process.stderr.read()
    assert (process.returncode, "The run was cancelled." in said, "by force" in said) == (1, True, False)


def test_a_stuck_lifespan_does_not_keep_the_stores_open(bundle, model):
    model.plays(says("hello"))
    with Server(bundle, {**model.env, **QUICK, "STUCK": "1"}) as server:
        server.wait(ROUTE, user())
        server.process.send_signal(signal.SIGTERM)
        assert (server.process.wait(), files(server)) == (0, ["b4.sqlite"])
        assert "B4_CLEANUP_SECONDS" in server.log


def test_a_blocked_event_loop_is_ended_by_force(bundle, model, tmp_path):
    model.plays(calls("block", gate=str(tmp_path / "gate")))
    code = "import server, b4run.support.shutdown as s, b4run.http.hosting.serve as h\n"
    code += "s._SLACK_SECONDS = 0\nh.serve(server.app)"
    with (
        Server(bundle, {**model.env, **QUICK, "PORT": "0"}, ("-c", code)) as server,
        server.streaming(ROUTE, user()),
    ):
        until((tmp_path / "gate.began").exists)
        server.process.send_signal(signal.SIGTERM)
        assert (server.process.wait(), "ended by force" in server.log) == (1, True)


def test_a_tool_that_returns_when_it_is_cancelled_still_ends_the_run(server, model, thread, tmp_path):
    model.plays(calls("shrug", gate=str(tmp_path / "gate")), says("not asked for"))
    with server.streaming(ROUTE, user(), thread) as stream:
        until((tmp_path / "gate").exists)
        server.http.post(f"/threads/{thread}/cancel")
        events = Events(stream)
    assert [data for name, data in events if name == "custom"] == ["on the loop", "in a thread"]
    assert (events.output, len(model.requests)) == ({"cancelled": True}, 1)


def test_a_cancelled_run_frees_its_thread_and_writes_nothing_later(server, model, thread, tmp_path):
    def stored():
        with closing(sqlite3.connect(server.data / "b4.sqlite")) as db:
            query = "SELECT * FROM {} WHERE thread_id = ?"
            return [
                db.execute(query.format(each), (thread,)).fetchall() for each in ("writes", "checkpoints")
            ]

    model.plays(calls("poll", gate=str(tmp_path / "gate")), says("next"), says("other"))
    server.begin(ROUTE, user(), thread)
    until((tmp_path / "gate.began").exists)
    server.http.post(f"/threads/{thread}/cancel")
    assert server.status(thread) == "interrupted"
    assert answer(server.wait(ROUTE, user(), thread)) == "next"
    before = stored()
    (tmp_path / "gate").touch()
    until((tmp_path / "gate.ended").exists)
    server.wait(ROUTE, user())  # by its end, a late write would have been made
    assert stored() == before
