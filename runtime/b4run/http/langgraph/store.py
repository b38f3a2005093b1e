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


class Items:
    def __init__(self, access: Access, runner: Runner, settings: ServerSettings) -> None:
        self._access, self._runner, self._settings = access, runner, settings

    async def get(self, request: Request) -> Response:
        store, _ = await self._open(request)
        namespace, key = (field(request.query_params, name, str, True) for name in ("namespace", "key"))
        with _checked():
            item = await store.aget(tuple(namespace.split(".")), key)
        return json_response(item and plain(item.dict()))

    async def put(self, request: Request) -> Response:
        store, body = await self._open(request)
        only(body, "namespace", "key", "value")
        with _checked():
            await store.aput(*_address(body), field(body, "value", dict, True))
        return Response(status_code=204)

    async def delete(self, request: Request) -> Response:
        store, body = await self._open(request)
        with _checked():
            await store.adelete(*_address(body))
        return Response(status_code=204)

    async def search(self, request: Request) -> Response:
        store, body = await self._open(request)
        only(body, "namespace_prefix", "filter", "limit", "offset", "refresh_ttl")
        prefix, (limit, offset) = tuple(strings(body, "namespace_prefix")), page(body)
        with _checked():
            found = await store.asearch(
                prefix, filter=field(body, "filter", dict), limit=limit, offset=offset
            )
        return json_response({"items": plain([each.dict() for each in found])})

    async def namespaces(self, request: Request) -> Response:
        store, body = await self._open(request)
        only(body, "prefix", "suffix", "max_depth", "limit", "offset")
        limit, offset = page(body, 100)
        with _checked():
            found = await store.alist_namespaces(
                prefix=tuple(strings(body, "prefix")) or None,
                suffix=tuple(strings(body, "suffix")) or None,
                max_depth=None if body.get("max_depth") is None else number(body, "max_depth", 1),
                limit=limit,
                offset=offset,
            )
        return json_response({"namespaces": plain(found)})

    async def _open(self, request: Request) -> tuple[BaseStore, dict[str, Any]]:
        self._access.require_shared_data(request, "the store")
        return (await self._runner.store()).items, await read_object(request, self._settings.max_body_bytes)


def _address(body: Mapping[str, Any]) -> tuple[tuple[str, ...], str]:
    return tuple(strings(body, "namespace", True)), field(body, "key", str, True)


@contextmanager
def _checked() -> Iterator[None]:
    """A store refuses a bad namespace or filter with `ValueError`."""
    try:
        yield
    except ValueError as error:
        raise invalid(str(error)[:500]) from None
