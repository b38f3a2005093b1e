"""The store that graphs share across threads."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from langgraph.store.base import BaseStore
from starlette.requests import Request
from starlette.responses import Response

from ...runs import Runner
from ..access.threads import Access
from ..bodies import invalid, number, page, read_object
from ..responses import json_response
from ..settings import ServerSettings
from .fields import field, only, strings
from .shapes import plain

_LONGEST_INDEX = 1000
_BOOLEANS = {"": None, "true": True, "false": False}


class Items:
    def __init__(self, access: Access, runner: Runner, settings: ServerSettings) -> None:
        self._access, self._runner, self._settings = access, runner, settings

    async def get(self, request: Request) -> Response:
        namespace, key = (field(request.query_params, name, str, True) for name in ("namespace", "key"))
        store, asked = await self._open(request, "get", namespace=tuple(namespace.split(".")), key=key)
        refresh = request.query_params.get("refresh_ttl", "").lower()
        if refresh not in _BOOLEANS:
            raise invalid("`refresh_ttl` must be true or false.")
        with _checked():
            item = await store.aget(asked["namespace"], asked["key"], refresh_ttl=_BOOLEANS[refresh])
        return json_response(item and plain(item.dict()))

    async def put(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "namespace", "key", "value", "index", "ttl")
        value = field(body, "value", dict, True)
        if len(str(body.get("index"))) > _LONGEST_INDEX:  # each path can make a copy of the whole value
            raise invalid(f"`index` can be at most {_LONGEST_INDEX} characters long.")
        store, asked = await self._open(
            request, "put", **_address(body), value=value, index=body.get("index")
        )
        ttl = {"ttl": body["ttl"]} if "ttl" in body else {}  # an explicit null overrides the default
        if body.get("ttl") is not None and not store.supports_ttl:
            raise invalid("The app's store has no `ttl`.")
        with _checked():
            await store.aput(asked["namespace"], asked["key"], asked["value"], asked["index"], **ttl)
        return Response(status_code=204)

    async def delete(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        store, asked = await self._open(request, "delete", **_address(body))
        with _checked():
            await store.adelete(asked["namespace"], asked["key"])
        return Response(status_code=204)

    async def search(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "namespace_prefix", "filter", "limit", "offset", "query", "refresh_ttl")
        prefix, (limit, offset) = tuple(strings(body, "namespace_prefix")), page(body)
        store, asked = await self._open(
            request,
            "search",
            namespace=prefix,
            filter=field(body, "filter", dict),
            query=field(body, "query", str),
            limit=limit,
            offset=offset,
        )
        refresh = field(body, "refresh_ttl", bool)
        with _checked():
            found = await store.asearch(asked.pop("namespace"), refresh_ttl=refresh, **asked)
        return json_response({"items": plain([each.dict() for each in found])})

    async def namespaces(self, request: Request) -> Response:
        body = await read_object(request, self._settings.max_body_bytes)
        only(body, "prefix", "suffix", "max_depth", "limit", "offset")
        limit, offset = page(body, 100)
        store, asked = await self._open(
            request,
            "list_namespaces",
            namespace=tuple(strings(body, "prefix")) or None,
            suffix=tuple(strings(body, "suffix")) or None,
            max_depth=None if body.get("max_depth") is None else number(body, "max_depth", 1),
            limit=limit,
            offset=offset,
        )
        with _checked():
            found = await store.alist_namespaces(prefix=asked.pop("namespace") or None, **asked)
        return json_response({"namespaces": plain(found)})

    async def _open(self, request: Request, action: str, **asked: Any) -> tuple[BaseStore, dict[str, Any]]:
        """The store, and the operation's arguments as the handler of the app's `Auth` left them."""
        gates, value, is_handled = self._access.gates, dict(asked), False
        if gates.handlers:
            from ..access.sdk_auth.store import authorize_store

            is_handled = await authorize_store(gates.handlers, gates.signed_in(request), action, value)
        if not is_handled:
            self._access.require_shared_data(request, "the store")
        return (await self._runner.store()).items, {name: value.get(name, asked[name]) for name in asked}


def _address(body: Mapping[str, Any]) -> dict[str, Any]:
    return {"namespace": tuple(strings(body, "namespace", True)), "key": field(body, "key", str, True)}


@contextmanager
def _checked() -> Iterator[None]:
    """A store refuses a bad namespace or filter with `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise invalid(str(error)[:500]) from None
