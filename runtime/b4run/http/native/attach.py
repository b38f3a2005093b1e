"""`GET /threads/:id/runs/stream`: where a thread stands, and then its run's events if it has one here."""

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...runs import Event, Runner
from ..access.threads import Access, same_sources
from ..responses import event_stream
from ..settings import Settings
from .snapshot import join, stored_state

# An `EventSource` reconnects whenever a stream ends. `retry` is how many milliseconds it waits first.
_WITHOUT_A_RUN = (
    b'event: state\ndata: %b\n\nretry: 2000\n\nevent: done\ndata: {"output":null,"outcome":null}\n\n'
)


def routes(access: Access, runner: Runner, settings: Settings) -> list[Route]:
    async def attach(request: Request) -> Response:
        thread_id = request.path_params["id"]
        while True:  # until the caller has been admitted to all that the answer holds
            admitted = await access.read_after_a_run(request, "thread.attach", thread_id)
            thread = await runner.find(thread_id)  # the gates may have taken a while
            if not (thread and same_sources(admitted, thread)):
                continue
            run = runner.live_run(thread_id)
            if run and run.route in admitted.routes:
                return event_stream(await join(runner, thread, run), settings.heartbeat_seconds)
            state = await stored_state(runner, thread)
            if same_sources(admitted, await runner.find(thread_id)):
                return _whole(state)

    return [Route("/threads/{id}/runs/stream", attach, methods=["GET"])]


def _whole(state: Event) -> Response:
    headers = {"cache-control": "no-store, no-transform"}
    return Response(_WITHOUT_A_RUN % state.json, headers=headers, media_type="text/event-stream")
