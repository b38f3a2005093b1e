"""What the inspector's memory page reads and changes. It runs in the app's process, on its own store."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from b4run.api.memory_records import now
from b4run.errors import describe
from b4run.memory import (
    BrowseQuery,
    BrowseQueryError,
    MemoryRecord,
    MemoryStore,
    validate_browse_query,
    writes,
)
from b4run.memory.embedding import Embedder
from b4run.runs import Runner
from b4run.support.times import instant

from .memory_listings import PAGE, Searcher, Timeline
from .refusals import refusal

_NAMESPACES = 30
_SUCCESSOR_SCAN = 1000

Params = Mapping[str, str]
Handler = Callable[[MemoryStore, Params], Awaitable[dict[str, Any]]]


class _Changed(Exception):
    """What the reviewer was shown no longer holds."""


def routes(runner: Runner) -> list[Route]:
    """Everything is given in the query string, since an id or a namespace may have any character."""
    searcher, timeline = Searcher(Embedder(runner.memory_settings)), Timeline()

    async def records(store: MemoryStore, given: Params) -> dict[str, Any]:
        filters, cursor = _filters(given), given.get("cursor", "")
        listed = replace(filters, now=None) if given.get("expired") else filters
        if given.get("view") == "timeline":
            page = await timeline.page(store, listed, cursor)
        elif "q" in given:
            page = await searcher.page(store, given["q"], filters, cursor)
        else:
            page = await _browse(store, replace(listed, cursor=cursor or None))
        return page | {"now": instant(filters.now or now()), "size": PAGE}

    reads: dict[str, Handler] = {"counts": _counts, "records": records, "record": _record}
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


async def _browse(store: MemoryStore, query: BrowseQuery) -> dict[str, Any]:
    page = await store.browse(query)
    return {
        "records": [each.to_json() for each in page.records],
        "total": page.total,
        "next": page.continuation,
    }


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
