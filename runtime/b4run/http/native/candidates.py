"""`/memory/candidates`: review of what agents have proposed to remember, across all namespaces."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...errors import RequestError
from ...runs import Runner
from ..access.threads import Access
from ..responses import json_response

if TYPE_CHECKING:
    from ...memory import MemoryStore


class Candidates:
    """Its imports wait for a request, which an app without memory answers with no store."""

    def __init__(self, access: Access, runner: Runner) -> None:
        self._access, self._runner = access, runner

    def routes(self) -> list[Route]:
        return [
            Route("/memory/candidates", self.listing),
            Route("/memory/candidates/{id}/approve", self.approve, methods=["POST"]),
            Route("/memory/candidates/{id}/reject", self.reject, methods=["POST"]),
        ]

    async def listing(self, request: Request) -> Response:
        self._access.require_shared_data(request, "memories")
        found = await _waiting(await self._runner.memories()) if self._runner.has_memory else []
        return json_response({"candidates": found})

    async def approve(self, request: Request) -> Response:
        store = await self._store(request)
        from ...memory.writes import approve

        with _refusing():
            return json_response((await approve(store, request.path_params["id"])).to_json())

    async def reject(self, request: Request) -> Response:
        store = await self._store(request)
        from ...memory.writes import reject

        with _refusing():
            await reject(store, request.path_params["id"])
        return json_response({"ok": True})

    async def _store(self, request: Request) -> "MemoryStore":
        self._access.require_shared_data(request, "memories")
        if not self._runner.has_memory:
            raise RequestError(404, "memory_not_found", "This app has no long-term memory.")
        return await self._runner.memories()


async def _waiting(store: "MemoryStore") -> list[dict[str, Any]]:
    from ...api.memory_browse import BrowseQuery
    from ...api.memory_records import now
    from ...api.memory_store import walk

    return [each.to_json() async for each in walk(store, BrowseQuery(status="candidate", now=now()))]


@contextmanager
def _refusing() -> Iterator[None]:
    from ...memory.writes import NoSuchMemory, NotACandidate

    try:
        yield
    except NoSuchMemory as error:
        raise RequestError(404, "memory_not_found", str(error)) from None
    except NotACandidate as error:
        raise RequestError(409, "not_a_candidate", str(error)) from None
