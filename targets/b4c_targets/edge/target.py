"""The files of an edge bundle, and what it cannot serve."""

from b4c import ir

from ..bundle import shared_files
from ..render import render
from ..requirements import GRAPH_RUNTIME, HTTP_RUNTIME, POSTGRES_RUNTIME, requirement_files
from ..target import Files, Limits, Target

_RUNTIME = GRAPH_RUNTIME | HTTP_RUNTIME | POSTGRES_RUNTIME
_USE_SERVER = "Remove it, or build for `server`."
_LIMITS = Limits(
    refused={
        **dict.fromkeys(
            ("workspace", "backends", "tool_output", "sandbox", "mcp_command"),
            f"An edge app writes no file and starts no process. {_USE_SERVER}",
        ),
        **dict.fromkeys(
            ("schedule", "background", "webhooks"), f"An edge app runs only during a request. {_USE_SERVER}"
        ),
    },
    ignored={
        "server.thread_ttl_seconds": "An edge app runs only during a request, so it deletes no thread. "
        "A `server` build on the same database does."
    },
)


def emit(app: ir.App) -> Files:
    return {
        **shared_files(app, ["http"]),
        **requirement_files(app, _RUNTIME),
        "asgi.py": render("edge/templates/asgi.py.jinja"),
    }


TARGET = Target(emit, _RUNTIME, lambda app: _LIMITS)
