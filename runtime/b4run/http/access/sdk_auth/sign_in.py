"""Signs callers in with the `@auth.authenticate` function."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

from langgraph_sdk import Auth
from starlette.requests import HTTPConnection, Request
from starlette.types import Message, Receive, Scope, Send

from ....api.auth import Principal
from ....api.auth_user import ORIGINAL
from ....contract.codes import Code
from ....errors import B4Error, RequestError
from ....langgraph_internals import auth_authenticator
from ...bodies import read_object
from ..sign_in import SignIn, own_path
from .calls import consult, failed

_NAME = "`@auth.authenticate` function"
_PARAMETERS = [
    "request",
    "body",
    "path",
    "method",
    "path_params",
    "query_params",
    "headers",
    "authorization",
    "scope",
]
_PATH_PARAMS = re.compile(
    r"/(?:runs/)?(thread|run|assistant|cron)s/(?!(?:search|count|stream|wait|batch|cancel|prune|crons)(?:/|$))([^/]+)"
)
_BODY = "b4.body_copy"  # in a request's ASGI scope
_USER_FIELDS = ("identity", "permissions", "display_name", "is_authenticated")


class Authenticator:
    def __init__(self, auth: Auth, max_body_bytes: int) -> None:
        self._function, self._max_body_bytes = auth_authenticator(auth), max_body_bytes
        if self._function is None:
            raise B4Error(
                "The `Auth` has no `@auth.authenticate` function, so nobody could sign in.", Code.CONFIG
            )
        self._wanted = []
        for name, each in inspect.signature(self._function).parameters.items():
            if name in _PARAMETERS:
                self._wanted.append(name)
            elif each.default is each.empty and each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
                known = ", ".join(f"`{one}`" for one in _PARAMETERS)
                raise B4Error(f"The {_NAME} takes `{name}`. It can take only {known}.", Code.CONFIG)

    async def __call__(self, connection: HTTPConnection) -> Principal:
        # The function was written for LangGraph's server, whose paths have no prefix.
        path = re.sub("^/langgraph(?=/)", "", own_path(connection.scope))
        params = {f"{kind}_id": id for kind, id in _PATH_PARAMS.findall(path)}
        scope = {"method": "GET", **connection.scope, "type": "http", "path": path, "path_params": params}
        scope |= {"root_path": "", "raw_path": path.encode(errors="replace")}
        request = Request(scope, connection.scope[_BODY].reader(self._max_body_bytes))
        given = {
            "request": request,
            "path": path,
            "method": request.method,
            "path_params": params,
            "query_params": request.query_params,
            "headers": dict(scope["headers"]),
            "authorization": request.headers.get("authorization"),
            "scope": scope,
        }
        if "body" in self._wanted:
            given["body"] = await self._body(Request(scope, scope[_BODY].reader(self._max_body_bytes)))
        user = await consult(self._function, _NAME, **{name: given[name] for name in self._wanted})
        if user is None or user is False:
            raise RequestError(401, "unauthorized", "Sign in first.")
        try:
            return _principal_of(user)
        except (ValueError, TypeError) as error:
            raise failed(
                _NAME, f"it returned no user with an `identity` and `permissions` ({error})"
            ) from None

    async def _body(self, request: Request) -> dict[str, Any]:
        try:
            return await read_object(request, self._max_body_bytes)
        except RequestError as error:
            if error.status == 413:
                raise
            return {}  # the endpoint will say what is wrong with it, and `api.py` may take other kinds


def _principal_of(user: Any) -> Principal:
    if isinstance(user, str):
        return Principal(user)
    if isinstance(user, Mapping):
        fields = dict(user)
    else:
        names = [
            *getattr(user, "__dict__", ()),
            *getattr(user, "__slots__", ()),
            *getattr(user, "_fields", ()),
        ]
        fields = {}
        for name in (*names, *_USER_FIELDS):
            try:
                if not name.startswith("_"):
                    fields[name] = getattr(user, name)
            except (AttributeError, NotImplementedError):  # Starlette's `BaseUser` raises the second
                continue
    principal = Principal(fields.pop("identity", ""), fields.pop("permissions", None) or (), fields)
    object.__setattr__(principal, ORIGINAL, user)
    return principal


class _BodyCopy:
    """Keeps what sign-in reads of a request's body, for the endpoint and for a stream's next sign-in."""

    def __init__(self, receive: Receive, has_body: bool) -> None:
        self._receive, self._size = receive, 0
        self._messages: list[Message] = []
        self._given = 0  # how many of them the endpoint has had
        self._may_receive = has_body  # not once the endpoint does, since a message comes only once

    async def read_for_endpoint(self) -> Message:
        self._may_receive = False
        if self._given == len(self._messages):
            return await self._receive()
        self._given += 1
        return self._messages[self._given - 1]

    def reader(self, max_bytes: int) -> Receive:
        position = 0

        async def read() -> Message:
            nonlocal position
            if position == len(self._messages):
                if not self._may_receive:
                    return {"type": "http.request"}
                self._messages.append(await self._receive())
                self._size += len(self._messages[-1].get("body", b""))
            if self._size > max_bytes:
                raise RequestError(413, "body_too_large", f"The body is larger than {max_bytes} bytes.")
            position += 1
            return self._messages[position - 1]

        return read


class SignInWithBody(SignIn):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        body = _BodyCopy(receive, has_body=scope["type"] == "http")
        is_lifespan = scope["type"] == "lifespan"
        await super().__call__(scope if is_lifespan else {**scope, _BODY: body}, body.read_for_endpoint, send)
