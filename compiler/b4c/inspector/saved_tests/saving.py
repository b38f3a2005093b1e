"""Writes a recorded run as a scenario, and keeps the file only if it passes."""

import asyncio
import contextlib
import hashlib
import os
import posixpath
import shlex
import signal
import sys
from pathlib import Path
from typing import NamedTuple

from b4c import ir
from b4c.replay_names import SAVED_TESTS

from .scenario import Draft, draft_scenario
from .source import render
from .turn import NotReplayable, Read, read_turn

_TEST_SECONDS = 120
_SHOWN = 6000  # characters of a failed test's output


class SavedTest(NamedTuple):
    file: str  # from the app's root
    source: str
    draft: Draft

    @property
    def command(self) -> str:
        return f"b4c test {shlex.quote(self.file)}"


async def prepare(app: ir.App, read: Read, run_id: str, real_tools: bool) -> SavedTest:
    turn = await read_turn(read, run_id)
    route = next((each for each in app.routes if each.key == turn.last["route"]), None)
    if route is None:
        raise NotReplayable(f"The sources have no route {turn.last['route']}, or it does not compile.")
    name = SAVED_TESTS.replace("*", hashlib.sha256(run_id.encode()).hexdigest()[:8])
    draft = draft_scenario(app, route, turn, real_tools)
    return SavedTest(posixpath.join(posixpath.dirname(route.file), name), render(draft), draft)


async def save(root: str, test: SavedTest) -> None:
    if test.draft.lacks_consent:
        raise NotReplayable("This run can be replayed only with its real tools, which you did not ask for.")
    path = Path(root, test.file)
    try:
        file = path.open("x", encoding="utf-8")
    except FileExistsError:
        raise NotReplayable(f"{test.file} exists already. Remove it to save this run again.") from None
    try:
        with file:
            file.write(test.source)
        await _run_test(root, test.file)
    except BaseException:
        path.unlink(missing_ok=True)
        raise


async def _run_test(root: str, file: str) -> None:
    command = [sys.executable, "-P", "-m", "b4c", "test", file, "-q", "--color=no", "--tb=short", "-rN"]
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=root,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
        start_new_session=True,  # so that pytest, its child, can be stopped with it
    )
    try:
        report, diagnostics = await asyncio.wait_for(process.communicate(), _TEST_SECONDS)
    except TimeoutError:
        raise NotReplayable(f"The test did not end within {_TEST_SECONDS} seconds.") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if process.returncode:
        raise NotReplayable(
            "The replay did not give what the run gave. The code may have changed, or the run may depend on "
            "something that is not recorded, such as the time, stored data or its caller's roles.\n"
            + (report or diagnostics).decode(errors="replace")[:_SHOWN]
        )
