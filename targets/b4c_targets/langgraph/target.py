"""The files of a langgraph bundle, and what it cannot serve."""

from collections.abc import Iterator

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

from ..bundle import shared_files
from ..manifest import slug
from ..render import render
from ..requirements import GRAPH_RUNTIME, OVERRIDES, requirement_files
from ..target import Files, Limits, Target
from .settings import AUTH_ENTRY, LangGraphSettings

_ENTRY = "b4_graphs.py"
_GATES = (*ir.GATES, "auth")


def emit(app: ir.App) -> Files:
    variables: dict[str, str] = {}
    for route in app.routes:
        name = f"{slug(route)}_{route.entry.kind}"
        variables[f"{name}_{len(variables)}" if name in variables else name] = route.key
    graphs = {key: f"./{_ENTRY}:{name}" for name, key in variables.items()}
    graphs |= {id: graphs[key] for id, key in (app.config.graph_ids if app.config else ()) if key in graphs}
    settings = LangGraphSettings(app)
    files: Files = {
        **settings.files,
        **shared_files(
            app._replace(
                features=tuple(each for each in app.features if each.name not in (*ir.GATES, "api"))
            ),
            ["hosted"],
        ),
        # The platform's image copies requirements.txt alone before it installs.
        **requirement_files(app, GRAPH_RUNTIME, standalone=True),
        _ENTRY: render(
            "langgraph/templates/b4_graphs.py.jinja",
            graphs=list(variables.items()),
            may_hide_auth=bool(app.config) and not settings.has_auth,
        ),
        "langgraph.json": settings.merged(graphs),
    }
    if settings.auth:
        files[AUTH_ENTRY] = render("langgraph/templates/b4-auth.py.jinja", reference=settings.auth)
    return files


def limits(app: ir.App) -> Limits:
    refused = dict.fromkeys(("schedule", "background"), "Use the platform's own crons and background runs.")
    refused["sandbox"] = "LangGraph's server has no sandbox manager. Remove it, or build for `server`."
    refused["limits"] = "LangGraph's server admits its runs itself. Remove it, or build for `server`."
    refused |= dict.fromkeys(
        (f"expose.{protocol}" for protocol in ir.PROTOCOLS),
        "LangGraph's server has its own MCP and A2A endpoints. Remove `expose`, or build for `server`.",
    )
    refused["webhooks"] = "LangGraph's server ends its runs itself. Remove it, or build for `server`."
    ignored = dict.fromkeys(
        ("server", "database", "store", "graph_store", "telemetry"),
        "LangGraph's server has its own settings, in `langgraph.json`.",
    )
    if app.langgraph:  # the project runs on both servers, and `b4c init --from-langgraph` turned these on
        del refused["background"], ignored["graph_store"]
    ignored["api"] = 'Name it in a root `langgraph.json`: `"http": {"app": "./src/api.py:app"}`.'
    settings = LangGraphSettings(app)
    if settings.has_api:
        del ignored["api"]
    if settings.has_auth:
        ignored |= dict.fromkeys(_GATES, "The `auth` of `langgraph.json` must enforce the same rules.")
    else:
        hint = (
            "LangGraph's server would not run it. Put the same rules in an `auth` of a root `langgraph.json`."
        )
        refused |= dict.fromkeys(_GATES, hint)
    return Limits(refused, ignored)


def check(app: ir.App) -> Iterator[Diagnostic]:
    yield from LangGraphSettings(app).diagnostics
    if app.project.overrides and OVERRIDES in requirement_files(app, GRAPH_RUNTIME):
        message = "a `langgraph` bundle cannot carry `override-dependencies`, so it may not install"
        hint = "Choose versions that fit without an override, or build for `server`."
        file = dict(app.project.listed_in)[app.project.overrides[0]]
        yield Diagnostic(Code.NO_EFFECT, message, file, hint, ("override-dependencies",))


TARGET = Target(emit, GRAPH_RUNTIME, limits, check, ("langgraph-api",))
