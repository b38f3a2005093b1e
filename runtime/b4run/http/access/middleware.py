"""Calls the app's `src/middleware.py`: may this caller use this route?"""

import copy
import json
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any
from urllib.parse import quote

from starlette.requests import HTTPConnection, Request

from ...api.auth import Principal
from ...api.gates import Allow, MiddlewareRequest, Reject
from ...contract.codes import Code
from ...errors import B4Error, RequestError
from ...spec import NO_GATE
from ...support.logs import log
from ...support.workers import call
from ..responses import GateRefusal

# Keys of a request's ASGI scope.
DECISIONS = "b4.middleware"
IN_PROCESS = "b4.in_process"  # for whom the app's own code makes the request


class Middleware:
    def __init__(self, function: Any) -> None:
        self.exists = function is not NO_GATE
        if self.exists and not callable(function):
            message = f"src/middleware.py: `middleware` is a {type(function).__name__}, not a function."
            raise B4Error(message, Code.MIDDLEWARE_LOAD)
        self._function = function

    async def admit(
        self,
        request: Request,
        principal: Principal | None,
        key: str,
        params: Mapping[str, Any],
        is_guess: bool = False,
    ) -> Mapping[str, Any]:
        """What it attached to the request. Raises unless it clearly allowed it.

        It is asked once for each request, route and parameters. If the request did not choose the route,
        which `is_guess` says, the middleware may well fail for want of parameters, and that is not logged.
        """
        decisions, source = request.scope.setdefault(DECISIONS, {}), decision_key(key, params)
        if source not in decisions:
            asked = MiddlewareRequest(
                params=copy.deepcopy(params),
                route_id=key.rpartition("#")[0],
                assistant_id=key,
                principal=principal,
                **request_fields(request),
            )
            decisions[source] = await consult(self._function, asked, "middleware", is_quiet=is_guess)
        match decision := decisions[source]:
            case Allow(context):
                _require_same_user(request, context)
                return context
            case Reject(status, body):
                raise GateRefusal(status, body)
        log.error(
            "The middleware returned a %s. It must return allow() or reject().", type(decision).__name__
        )
        raise B4Error("The middleware failed.")


def _require_same_user(request: Request, context: Mapping[str, Any]) -> None:
    """A background run's calls have no headers, so the middleware may take them for a guest's."""
    acting = request.scope.get(IN_PROCESS)
    user = acting.caller.middleware.get("user") if acting and acting.admitted else None
    if user is not None and context.get("user", user) != user:
        message = "The middleware named another user than the run's. Have it read `req.principal` first."
        raise RequestError(403, "thread_access_denied", message)


def decision_key(route: str, params: Mapping[str, Any]) -> tuple[str, str]:
    return route, json.dumps(params, sort_keys=True)


def request_fields(request: HTTPConnection) -> dict[str, Any]:
    headers = {name: ", ".join(request.headers.getlist(name)) for name in request.headers}
    query = request.scope.get("query_string", b"").decode("latin-1")
    url = quote(request.scope["path"], safe="/[]:@") + (f"?{query}" if query else "")
    return {"headers": MappingProxyType(headers), "method": request.scope.get("method", "GET"), "url": url}


async def consult(gate: Callable[..., Any], asked: object, name: str, is_quiet: bool = False) -> object:
    try:
        return await call(gate, asked)
    except Exception:
        if not is_quiet:
            log.exception("The %s raised an exception, so the request is refused.", name)
        raise B4Error(f"The {name} failed.") from None  # the caller is a stranger, and gets no details
