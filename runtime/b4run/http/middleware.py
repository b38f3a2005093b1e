"""Calls the app's `src/middleware.py`: may this caller run this route?"""

import copy
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any
from urllib.parse import quote

from starlette.requests import Request

from ..contract.codes import Code
from ..errors import B4Error
from ..gates import Allow, MiddlewareRequest, Reject
from ..graphs.params import known_params
from ..logs import log
from ..spec import NO_GATE, RouteSpec
from ..workers import call
from .responses import Answer


class Middleware:
    def __init__(self, function: Any) -> None:
        self.exists = function is not NO_GATE
        if self.exists and not callable(function):
            message = f"src/middleware.py: `middleware` is a {type(function).__name__}, not a function."
            raise B4Error(message, Code.MIDDLEWARE_LOAD)
        self._function = function

    async def admit(
        self, request: Request, route: RouteSpec, input: Any, remembered: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """What it attached to the request. Raises unless it clearly allowed it."""
        if not self.exists:
            return {}
        asked = MiddlewareRequest(
            params=copy.deepcopy(known_params(route, input, remembered)),
            route_id=route.id,
            assistant_id=route.key,
            **request_fields(request),
        )
        match decision := await consult(self._function, asked, "middleware"):
            case Allow(context):
                return context
            case Reject(status, body):
                raise Answer(status, body)
        log.error(
            "The middleware returned a %s. It must return allow() or reject().", type(decision).__name__
        )
        raise B4Error("The middleware failed.")


def request_fields(request: Request) -> dict[str, Any]:
    headers = {name: ", ".join(request.headers.getlist(name)) for name in request.headers}
    query = request.scope.get("query_string", b"").decode("latin-1")
    url = quote(request.scope["path"], safe="/[]:@") + (f"?{query}" if query else "")
    return {"headers": MappingProxyType(headers), "method": request.method, "url": url}


async def consult(gate: Callable[..., Any], asked: object, name: str) -> object:
    try:
        return await call(gate, asked)
    except Exception:
        log.exception("The %s raised an exception, so the request is refused.", name)
        raise B4Error(f"The {name} failed.") from None  # the caller is a stranger, and gets no details
