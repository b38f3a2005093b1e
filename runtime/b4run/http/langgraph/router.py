"""Every path of the wire. What is not here is a 501."""

from functools import partial
from importlib.metadata import version

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from ...errors import RequestError
from ...runs import Runner, refusals
from ..access.threads import Access
from ..responses import json_response
from ..settings import ServerSettings
from .assistants import Assistants, Endpoint
from .cancels import Cancels
from .joins import Joins
from .protocol.commands import Commands
from .protocol.streams import Streams
from .runs import Runs
from .states import States
from .store import Items
from .thread_streams import ThreadStreams
from .threads import Threads

_METHODS = ["GET", "POST", "PUT", "PATCH", "DELETE"]


def router(access: Access, runner: Runner, settings: ServerSettings) -> Router:
    assistants = Assistants(access, runner, settings)
    states = States(access, runner, assistants, settings)
    threads = Threads(access, runner, assistants, states, settings)
    joins = Joins(access, runner, states, settings)
    runs = Runs(access, runner, assistants, joins, settings)
    cancels = Cancels(access, runner, joins, settings)
    thread_streams = ThreadStreams(access, runner, states, joins.feeds, settings)
    items = Items(access, runner, settings)
    streams = Streams(access, runner, states, settings)
    commands = Commands(access, runner, assistants, runs, joins, streams, settings)
    table: list[Endpoint] = [
        ("GET", "/info", partial(_info, runner)),
        ("GET", "/ok", _ok),
        ("POST", "/assistants/search", assistants.search),
        ("POST", "/assistants/count", assistants.count),
        ("GET", "/assistants/{id:path}", assistants.get),
        ("POST", "/threads", threads.create),
        ("POST", "/threads/search", threads.search),
        ("POST", "/threads/count", threads.count),
        ("POST", "/threads/prune", threads.prune),
        ("POST", "/threads/{id}/copy", threads.copy),
        ("GET", "/threads/{id}", threads.get),
        ("PATCH", "/threads/{id}", threads.update),
        ("DELETE", "/threads/{id}", threads.delete),
        ("GET", "/threads/{id}/state", states.get),
        ("POST", "/threads/{id}/state", states.update),
        ("POST", "/threads/{id}/state/checkpoint", states.get),
        ("GET", "/threads/{id}/state/{checkpoint}", states.get),
        ("POST", "/threads/{id}/history", states.history),
        ("POST", "/threads/{id}/commands", commands.post),
        ("POST", "/threads/{id}/stream/events", streams.open),
        ("POST", "/threads/{id}/runs/stream", runs.stream),
        ("POST", "/threads/{id}/runs/wait", runs.wait),
        ("POST", "/threads/{id}/runs", runs.create),
        ("POST", "/runs", runs.create),
        ("POST", "/runs/stream", runs.stream),
        ("POST", "/runs/wait", runs.wait),
        ("GET", "/threads/{id}/runs", joins.recent),
        ("GET", "/threads/{id}/runs/{run}", joins.get),
        ("GET", "/threads/{id}/runs/{run}/join", joins.join),
        ("GET", "/threads/{id}/runs/{run}/stream", joins.stream),
        ("POST", "/threads/{id}/runs/{run}/cancel", cancels.one),
        ("DELETE", "/threads/{id}/runs/{run}", cancels.delete),
        ("POST", "/runs/cancel", cancels.many),
        ("POST", "/runs/batch", runs.create_batch),
        ("GET", "/threads/{id}/stream", thread_streams.open),
        ("GET", "/store/items", items.get),
        ("PUT", "/store/items", items.put),
        ("DELETE", "/store/items", items.delete),
        ("POST", "/store/items/search", items.search),
        ("POST", "/store/namespaces", items.namespaces),
    ]
    if runner.app.saves_assistants:
        from .saved_assistants import SavedAssistants

        table += SavedAssistants(access, runner, assistants, settings).table()
    else:
        table += [("POST", "/assistants", _no_saved_assistants)]
    if runner.background:
        from .crons import CronEndpoints

        table[:0] = CronEndpoints(access, runner, assistants, runs, settings).table()
    else:
        paths = ("/runs/crons{rest:path}", "/threads/{id}/runs/crons")
        table[:0] = [(method, path, _no_crons) for method in _METHODS for path in paths]
    routes = [Route(path, endpoint, methods=[method]) for method, path, endpoint in table]
    return Router([*routes, Route("/{rest:path}", _unserved, methods=_METHODS)], redirect_slashes=False)


async def _info(runner: Runner, request: Request) -> Response:
    flags = {"assistants": True, "crons": runner.background is not None, "langsmith": False}
    return json_response(
        {
            "version": "b4run",
            "langgraph_py_version": version("langgraph"),
            "flags": flags,
            "host": {"kind": "self-hosted"},
        }
    )


async def _ok(request: Request) -> Response:
    return json_response({"ok": True})


async def _no_saved_assistants(request: Request) -> Response:
    raise refusals.not_served("saved assistants in an app with no `graph` route and no `client_context`")


async def _no_crons(request: Request) -> Response:
    hint = "Set `Config(background={})` in b4_config.py, and build for the `server` target."
    raise RequestError(409, "background_disabled", f"Crons need background runs. {hint}", hint=hint)


async def _unserved(request: Request) -> Response:
    raise refusals.not_served(f"`{request.method} /{request.path_params['rest'][:200]}`")
