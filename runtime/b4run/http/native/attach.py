"""`GET /threads/:id/runs/stream`: where a thread stands, and then its run's events if it has one here."""

from datetime import UTC, datetime
from typing import Any

from langchain_core.runnables import RunnableConfig
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...routes import read_state, run_config
from ...routes.interrupts import as_listed
from ...routes.scope import at_checkpoint, root_config
from ...runs.run import Run, RunEvent, Viewer
from ...runs.runner import Runner
from ...stores import Thread
from ...support.jsonable import dumps, jsonable
from ...support.times import instant
from ..access.threads import Access, has_same_routes
from ..responses import event_stream
from ..settings import ServerSettings

# An `EventSource` reconnects whenever a stream ends. `retry` is how many milliseconds it waits first.
_WITHOUT_A_RUN = (
    b'event: state\ndata: %b\n\nretry: 2000\n\nevent: done\ndata: {"output":null,"outcome":null}\n\n'
)


def routes(access: Access, runner: Runner, settings: ServerSettings) -> list[Route]:
    async def attach(request: Request) -> Response:
        thread_id = request.path_params["id"]
        while True:  # until the caller has been admitted to all that the answer holds
            admitted = await access.read_after_a_run(request, "thread.attach", thread_id)
            thread = await runner.find(thread_id)  # the gates may have taken a while
            if not (thread and has_same_routes(admitted, thread)):
                continue
            run = runner.live_run(thread_id)
            if run and run.route in admitted.routes:
                return event_stream(await _join(runner, thread, run), settings.heartbeat_seconds, run.id)
            state = await _stored_state(runner, thread)
            if has_same_routes(admitted, await runner.find(thread_id)):
                return _without_a_run(state)

    return [Route("/threads/{id}/runs/stream", attach, methods=["GET"])]


def _without_a_run(state: RunEvent) -> Response:
    headers = {"cache-control": "no-store, no-transform"}
    return Response(_WITHOUT_A_RUN % state.json, headers=headers, media_type="text/event-stream")


async def _stored_state(runner: Runner, thread: Thread) -> RunEvent:
    """The `state` event, which tells a new viewer where a thread with no run in this process stands."""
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
    return RunEvent("state", dumps(jsonable(fields, lenient=True)))


async def _join(runner: Runner, thread: Thread, run: Run) -> Viewer:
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
        viewer.put_first(RunEvent("state", b'%b,"turn":%b}' % (head, turn or b"null")))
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
