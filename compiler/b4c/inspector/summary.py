"""`/api/app` and `/api/alerts`: what every page needs to know about the app."""

import asyncio
import contextlib
import json
from collections.abc import Mapping
from typing import Any

import httpx

from b4c import ir
from b4c.names import segment
from b4run.contract.providers import PROVIDERS

from .backend import Backend, Upstream
from .proxy import Proxy

_START_SECONDS = 30  # an import that hangs must not keep the page blank
_PROBE_SECONDS = 5
_MOST_ROUTES = 1000
_ASSISTANTS = "/langgraph/assistants/search"
_JSON = {"content-type": "application/json"}


async def summarize(backend: Backend, proxy: Proxy) -> dict[str, Any]:
    upstream = None
    with contextlib.suppress(TimeoutError):
        upstream = await asyncio.wait_for(backend.upstream(), _START_SECONDS)
    is_running = upstream is not None
    if upstream and backend.attached:
        is_running = await _ask(proxy, upstream, "GET", "/healthz") is not None
    summary = {"server": backend.server, "attached": backend.attached, "running": is_running}
    if backend.project is None:
        routes = await _served_routes(proxy, upstream) if upstream and is_running else None
        unknown = {"missing_keys": [], "has_memory": True, "error_count": 0}
        return (
            summary
            | unknown
            | {"name": await name_of(backend), "routes": routes or [], "routes_unknown": routes is None}
        )
    compiled = await backend.project.compiled()
    app = compiled.app
    children = {child.id for route in app.routes for child in route.children}
    environment = upstream and upstream.environment
    return summary | {
        "name": app.project.name,
        "missing_keys": _missing_keys(app, environment) if environment else [],
        "has_memory": any(route.memory for route in app.routes),
        "error_count": sum(each.is_error for each in compiled.diagnostics),
        "routes": [_route(route, route.id in children) for route in app.routes],
    }


async def alerts_of(backend: Backend, proxy: Proxy) -> dict[str, Any]:
    failure, refusal = backend.start_failure(), None
    if backend.attached and (upstream := await backend.upstream()) and await _is_refused(proxy, upstream):
        refusal = _explain_refusal(backend.key_source)
    return {"start_failure": failure and failure._asdict(), "refusal": refusal}


async def _is_refused(proxy: Proxy, upstream: Upstream) -> bool:
    """The probes are open to all, so this asks for something that is not."""
    with contextlib.suppress(httpx.RequestError):
        answer = await proxy.send(upstream, "POST", _ASSISTANTS, _JSON, b'{"limit": 1}', _PROBE_SECONDS)
        await answer.aclose()
        return answer.status_code == 401
    return False


def _explain_refusal(key_source: str | None) -> dict[str, str]:
    if key_source:
        advice = f"It came from {key_source}. Correct it, and start b4c inspect again."
        return {"title": "The server refused the key", "advice": advice}
    advice = "Set B4_API_KEY in the shell or in --env-file, or give --header, and start b4c inspect again."
    return {"title": "The server needs a key, and none was sent", "advice": advice}


async def name_of(backend: Backend) -> str:
    if backend.project is None:
        return httpx.URL(backend.server).host
    return (await backend.project.compiled()).app.project.name


async def caller_of(backend: Backend) -> str | None:
    """Whom the pages act as. None if the app's gates decide that."""
    if principal := backend.principal:
        return principal.id + (f" ({', '.join(principal.roles)})" if principal.roles else "")
    config = (await backend.project.compiled()).app.config if backend.project else None
    return "the operator" if backend.is_operator and config and "auth" in config.options else None


def _missing_keys(app: ir.App, environment: Mapping[str, str]) -> list[dict[str, str]]:
    providers = (PROVIDERS[id] for id in app.providers)
    return [
        {"provider": each.id, "variable": each.key_variables[0]}
        for each in providers
        if each.lacks_key(environment)
    ]


def _route(route: ir.Route, is_subagent: bool) -> dict[str, Any]:
    return {
        "id": route.id,
        "kind": route.entry.kind,
        "key": route.key,
        "description": route.entry.description,
        "params": [each._asdict() for each in route.params],
        "input": json.loads(route.entry.input.json) if route.entry.input else None,
        "is_subagent": is_subagent,
    }


async def _served_routes(proxy: Proxy, upstream: Upstream) -> list[dict[str, Any]] | None:
    """With no sources, the server's list of assistants gives the keys, and the keys give the rest."""
    body = json.dumps({"limit": _MOST_ROUTES, "sort_by": "name", "sort_order": "asc"}).encode()
    found = await _ask(proxy, upstream, "POST", _ASSISTANTS, body)
    if not isinstance(found, list):
        return None
    routes = []
    for assistant in found:
        id, _, kind = assistant["graph_id"].rpartition("#")
        segments = filter(None, map(segment, id.split("/")))
        params = tuple(ir.Param(name, form) for form, name in segments if form != "plain" and form != "group")
        routes.append(_route(ir.Route(id, "", ir.Entry(kind), params), "/subagents/" in id))
    return routes


async def _ask(proxy: Proxy, upstream: Upstream, method: str, path: str, body: bytes = b"") -> Any:
    """The JSON of a successful answer, or None."""
    with contextlib.suppress(httpx.RequestError, ValueError):
        answer = await proxy.send(upstream, method, path, _JSON, body, _PROBE_SECONDS)
        async with contextlib.aclosing(answer):
            return json.loads(await answer.aread()) if answer.is_success else None
    return None
