"""What the inspector's memory page reads and changes. It runs in the app's process, on its own store."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, cast

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from b4run.api.memory_browse import MAX_TEXT
from b4run.api.memory_records import Kind, Status, now
from b4run.errors import describe
from b4run.memory import (
    BrowseQuery,
    BrowseQueryError,
    Embedding,
    MemoryQuery,
    MemoryRecord,
    MemoryStore,
    validate_browse_query,
    writes,
)
from b4run.memory.embedding import Embedder
from b4run.runs import Runner
from b4run.support.times import instant
from b4run.support.words import query_words, words

from .refusals import refusal

PAGE = 50
_NAMESPACES = 30
_SUCCESSOR_SCAN = 1000

Params = Mapping[str, str]
Handler = Callable[[MemoryStore, Params], Awaitable[dict[str, Any]]]
MAX_NAMESPACES = 20
_WORDS = 4


class _Changed(Exception):
    """What the reviewer was shown no longer holds."""


def routes(runner: Runner) -> list[Route]:
    """Everything is given in the query string, since an id or a namespace may have any character."""
    searcher = Searcher(Embedder(runner.memory_settings))

    async def search(store: MemoryStore, given: Params) -> dict[str, Any]:
        return await searcher.search(store, given.get("q", ""), _filters(given))

    reads: dict[str, Handler] = {"counts": _counts, "records": _records, "record": _record, "search": search}
    changes: dict[str, Handler] = {"approve": _approve, "reject": _reject, "forget": _forget}
    return [
        Route(f"/{name}", _endpoint(runner, handler), methods=[method])
        for method, handlers in (("GET", reads), ("POST", changes))
        for name, handler in handlers.items()
    ]


def _endpoint(runner: Runner, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        if not runner.has_memory:
            return refusal(404, "no_memory", "This app has no long-term memory.")
        try:
            return JSONResponse(await handler(await runner.memories(), request.query_params))
        except BrowseQueryError as error:
            return refusal(400, "invalid_request", str(error))
        except writes.NoSuchMemory as error:
            return refusal(404, "memory_not_found", str(error))
        except (writes.NotACandidate, _Changed) as error:
            return refusal(409, "memory_changed", str(error))
        except Exception as error:  # the store may be the app's own, and the page should name its fault
            return refusal(500, "store_failed", describe(error))

    return answer


def _filters(given: Params) -> BrowseQuery:
    """A cursor holds only for the clock of its first page, so the page sends that back as `now`."""
    time, hours = now(), given.get("hours")
    try:
        time = datetime.fromisoformat(given.get("now") or instant(time))
        since = time - timedelta(hours=int(hours)) if hours else None
    except (ValueError, OverflowError):
        raise BrowseQueryError("`now` must be an ISO time, and `hours` a whole number") from None
    names = {"status": "status", "kind": "kind", "namespace": "namespace", "source": "source_type"}
    chosen: dict[str, Any] = {field: given[name] for name, field in names.items() if given.get(name)}
    query = BrowseQuery(**chosen, since=since, now=time, limit=PAGE)
    validate_browse_query(query)
    return query


async def _counts(store: MemoryStore, given: Params) -> dict[str, Any]:
    """Of the namespaces, only the chosen one and the largest that contain the text `find`."""
    stats = await store.stats()
    text, chosen, sizes = given.get("find", "").casefold(), given.get("namespace"), stats.by_namespace
    found = sorted((name for name in sizes if text in name.casefold()), key=lambda name: -sizes[name])
    shown = found[:_NAMESPACES]
    more = len(found) - len(shown)
    if chosen and chosen not in shown:
        shown.insert(0, chosen)
        more -= chosen in found
    return {
        "total": stats.total,
        "status": dict(stats.by_status),
        "kind": dict(stats.by_kind),
        "source": dict(stats.by_source_type),
        "namespace": [[name, sizes.get(name, 0)] for name in shown],
        "moreNamespaces": more,
    }


async def _records(store: MemoryStore, given: Params) -> dict[str, Any]:
    query = _filters(given)
    clock = instant(query.now or now())
    order = [{"field": "created_at", "dir": "desc"}] if given.get("view") == "timeline" else []
    query = replace(query, order_by=order, cursor=given.get("cursor") or None)
    page = await store.browse(replace(query, now=None) if given.get("expired") else query)
    records = [each.to_json() for each in page.records]
    return {"records": records, "total": page.total, "next": page.continuation, "now": clock, "size": PAGE}


async def _record(store: MemoryStore, given: Params) -> dict[str, Any]:
    """A record that is gone is no error: an open one may be deleted at any time."""
    record = await store.get(given.get("id", ""))
    if record is None:
        return {"record": None}
    older = [(id, await store.get(id)) for id in record.supersedes[-PAGE:]]
    newer = await _successor(store, record) if record.status == "superseded" else None
    approval = await writes.preview(store, record) if record.status == "candidate" else None
    return {
        "record": record.to_json(),
        "supersedes": [each.to_json() if each else {"id": id} for id, each in older],
        "supersededBy": newer.to_json() if newer else None,
        # Without the times of the preview, which differ at every call.
        "approval": approval
        and {
            "same": _link(approval.record) if approval.action == "deduped" else None,
            "supersedes": [_link(each) for each in approval.superseded],
        },
    }


def _link(record: MemoryRecord) -> dict[str, Any]:
    return {"id": record.id, "content": record.content, "data": dict(record.data)}


async def _successor(store: MemoryStore, record: MemoryRecord) -> MemoryRecord | None:
    """Stores keep the link one way. Follow it back from the active record, or look among later writes."""
    current = await writes.preview(store, record)
    waiting = [each.id for each in (current.record, *current.superseded)]
    seen = {record.id}
    while waiting and len(seen) < _SUCCESSOR_SCAN:
        if (id := waiting.pop()) not in seen and (each := await store.get(id)):
            if record.id in each.supersedes:
                return each
            seen.add(id)
            waiting += each.supersedes
    eve = (record.updated_at - timedelta(days=1)).date().isoformat()
    later = BrowseQuery(
        namespace=record.namespace,
        filters=[{"field": "updated_at", "op": "after_day", "value": eve}],
        order_by=[{"field": "updated_at", "dir": "asc"}],
        limit=_SUCCESSOR_SCAN,
    )
    return next((each for each in (await store.browse(later)).records if record.id in each.supersedes), None)


async def _approve(store: MemoryStore, given: Params) -> dict[str, Any]:
    """`supersedes` is what the reviewer was shown: the ids, one a line."""
    id, shown = given.get("id", ""), given.get("supersedes", "")
    if (record := await store.get(id)) and record.status == "candidate":
        superseded = (await writes.preview(store, record)).superseded
        if "\n".join(each.id for each in superseded) != shown:
            raise _Changed("What this memory would supersede has changed. Read it again before you approve.")
    return (await writes.approve(store, id)).to_json()


async def _reject(store: MemoryStore, given: Params) -> dict[str, Any]:
    return {"deleted": (await writes.reject(store, given.get("id", ""))).id}


async def _forget(store: MemoryStore, given: Params) -> dict[str, Any]:
    if not await store.delete(id := given.get("id", "")):
        raise writes.NoSuchMemory(id)
    return {"deleted": id}


class Searcher:
    """`recall` for the memory page. It ranks within one namespace, so several are searched one by one."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._last: tuple[str, Embedding | None] = ("", None)
        self._known: list[str] = []
        self._known_at = 0.0

    async def search(self, store: MemoryStore, text: str, filters: BrowseQuery) -> dict[str, Any]:
        if not 0 < len(text := text.strip()) <= MAX_TEXT:
            raise BrowseQueryError(f"A search must have from 1 to {MAX_TEXT} characters.")
        filters = replace(filters, status=filters.status or "active")
        every = [filters.namespace] if filters.namespace else await self._namespaces(store)
        searched = every if len(every) <= MAX_NAMESPACES else await _likeliest(store, text, filters)
        embedding = await self._embedded(text)
        groups = []
        for namespace in searched:
            query = MemoryQuery(
                namespace=namespace,
                query=text,
                status=cast("Status", filters.status),
                kind=cast("Kind | None", filters.kind),
                since=filters.since,
                limit=100 if filters.source_type else 50,  # recall has no filter for the source
                embedding=embedding,
            )
            found = [
                each for each in await store.search(query) if filters.source_type in (None, each.source.type)
            ]
            if found := found[: 50 if len(searched) <= 4 else 8]:
                groups.append(found)
        asked = set(query_words(text))
        groups.sort(key=lambda found: -len(asked & _words(found[0])))  # ranks hold within a namespace only
        return {
            "groups": [
                {"namespace": found[0].namespace, "records": [each.to_json() for each in found]}
                for found in groups
            ],
            "searched": len(searched),
            "namespaces": len(every),
            "ranking": "hybrid" if embedding else "degraded" if self._embedder.model_id else "keyword",
        }

    async def _namespaces(self, store: MemoryStore) -> list[str]:
        """Listing them reads every record. When there are many only their number is used, which may lag."""
        if len(self._known) <= MAX_NAMESPACES or time.monotonic() - self._known_at > 30:
            self._known, self._known_at = list((await store.stats()).by_namespace), time.monotonic()
        return self._known

    async def _embedded(self, text: str) -> Embedding | None:
        """The page repeats a search as records change, and each call to an embedder is paid for."""
        last, embedding = self._last
        if last != text or embedding is None:
            embedding = await self._embedder.query(text)
            self._last = (text, embedding)
        return embedding


async def _likeliest(store: MemoryStore, text: str, filters: BrowseQuery) -> list[str]:
    """The namespaces that last used the words, those with the most and the rarest first."""
    weights: dict[str, float] = {}
    found: list[MemoryRecord] = []
    for word in sorted(query_words(text), key=len, reverse=True)[:_WORDS]:
        having = {"field": "content", "op": "contains", "value": word[:MAX_TEXT]}
        page = await store.browse(replace(filters, filters=[having], limit=200))
        weights[word] = 1 / (page.total or 1)
        found += page.records
    # `contains` also finds a word inside a longer one, which recall does not.
    found.sort(key=lambda record: -sum(weights.get(word, 0) for word in _words(record)))
    return list(dict.fromkeys(each.namespace for each in found))[:MAX_NAMESPACES]


def _words(record: MemoryRecord) -> set[str]:
    return set(words(record.content[:MAX_TEXT], indexing=True))
