"""Starts or resumes a run for an AG-UI request."""

import contextlib
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from ...errors import RequestError, StoreError
from ...jsonable import jsonable
from ...runs import Runner
from ..access import Access
from ..bodies import read_object
from ..settings import Settings
from . import inbound
from .outbound import ACTIVITY_TOOLS, Translator
from .stream import RunStream


async def respond(request: Request, access: Access, runner: Runner, settings: Settings) -> Response:
    key = "/" + request.path_params["route"].removeprefix("/")  # a proxy may have merged the two slashes
    kind = key.rpartition("#")[2]
    given = inbound.read(await read_object(request, settings.max_body_bytes))
    resumes = bool(given.resume) and key in runner.programs  # `start` refuses an unknown route
    waiting = inbound.waiting_calls(given)
    translator = Translator(given.thread_id, given.run_id, is_agent=kind == "agent", waiting=waiting)
    if resumes:
        run = await access.resume(request, "run.agui", given.thread_id, inbound.answers(given))
    else:
        input = inbound.route_input(given, takes_any_value=kind not in ("agent", "graph"))
        run = await access.start(request, "run.agui", given.thread_id, key, input)
    response = RunStream(run, run.watch(), translator, settings.heartbeat_seconds)
    if resumes and kind == "agent":
        translator.paused_calls = await _activity_calls(runner, run.thread_id)
    return response


async def _activity_calls(runner: Runner, thread_id: str) -> dict[str, Any]:
    """A resumed run does not announce its calls again, and one that is refused must be shown after all."""
    with contextlib.suppress(RequestError, StoreError):  # the run itself reports a failing store
        thread = await runner.find(thread_id)
        values = (await runner.state(thread)).values if thread else {}
        return {
            call["id"]: {
                "id": call["id"],
                "name": call["name"],
                "input": jsonable(call["args"], lenient=True),
            }
            for message in (values.get("messages", ()) if isinstance(values, dict) else ())
            for call in getattr(message, "tool_calls", ())
            if call["name"] in ACTIVITY_TOOLS
        }
    return {}
