"""The `state` event, which tells a viewer who has just arrived where a thread stands."""

from datetime import UTC, datetime
from typing import Any

from langchain_core.runnables import RunnableConfig

from ...routes import read_state, run_config
from ...routes.interrupts import as_listed
from ...routes.scope import at_checkpoint, root_config
from ...runs.run import Event, Run, Viewer
from ...runs.runner import Runner
from ...stores import Thread
from ...support.jsonable import dumps, jsonable
from ...support.times import instant


async def stored_state(runner: Runner, thread: Thread) -> Event:
    """For a thread with no run in this process."""
    fields = {
        "status": thread.status,
        "live": False,
        "anchor": None,
        "run_started_at": None,
        "resume": False,
        "values": await _values(runner, thread.route, run_config(thread.thread_id, thread.params)),
        "input": None,
        "turn": None,
        "interrupts": [as_listed(each) for each in thread.waiting],
    }
    return Event("state", dumps(jsonable(fields, lenient=True)))


async def join(runner: Runner, thread: Thread, run: Run) -> Viewer:
    """A viewer whose first event is the run so far, and whose second is the next that the run emits."""
    viewer, turn = run.join()
    if not viewer.open:
        return viewer
    try:
        config = run_config(thread.thread_id, thread.params)
        anchor = await _anchor(runner, run)
        config["configurable"]["checkpoint_id"] = anchor
        started = datetime.fromtimestamp(run.report.started_at, UTC)
        fields = {
            "status": "busy",
            "live": True,
            "anchor": anchor,
            "run_started_at": instant(started),
            "resume": run.resumes,
            "values": run.earlier_values or (await _values(runner, run.route, config) if anchor else {}),
            "input": run.input,
            "interrupts": [],
            **({"turn_truncated": True} if turn is None else {}),
        }
        head = dumps(jsonable(fields, lenient=True)).removesuffix(b"}")
        viewer.put_first(Event("state", b'%b,"turn":%b}' % (head, turn or b"null")))
    except BaseException:
        viewer.close()
        raise
    return viewer


async def _anchor(runner: Runner, run: Run) -> str | None:
    """The id of the last checkpoint from before the run."""
    root = root_config(run.thread_id)
    before = at_checkpoint(root, run.boundary)
    checkpointer = (await runner.store()).checkpointer
    found = [each.checkpoint["id"] async for each in checkpointer.alist(root, before=before, limit=1)]
    return found[0] if found else None


async def _values(runner: Runner, route: str | None, config: RunnableConfig) -> Any:
    snapshot = await read_state(runner.programs.get(route or ""), (await runner.store()).checkpointer, config)
    return snapshot.values if snapshot else {}
