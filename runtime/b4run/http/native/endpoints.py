"""The endpoints. Each only translates between HTTP and the gates."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...api.thread_index import without_index
from ...errors import StoreError, describe
from ...routes.interrupts import as_listed
from ...runs import Run, Runner, refusals
from ...runs.planning import Options
from ...stores import Thread
from ...stores.runs import RunQuery
from ...support.jsonable import jsonable
from ...support.logs import log
from ...support.words import folded
from ..access.threads import Access, has_same_routes
from ..bodies import (
    answers_of,
    context_of,
    invalid,
    metadata_of,
    read_object,
    route_of,
    search_of,
    wants_new_messages,
)
from ..responses import event_stream, failure, json_response, refusal_response, run_cancelled, run_header
from ..settings import ServerSettings

_MOST_SEARCH_CHARACTERS = 200


class Endpoints:
    def __init__(self, access: Access, runner: Runner, settings: ServerSettings) -> None:
        self._access = access
        self._runner = runner
        self._max_body_bytes = settings.max_body_bytes
        self._heartbeat_seconds = settings.heartbeat_seconds

    def routes(self) -> list[Route]:
        return [
            Route("/threads/{id}/runs/stream", self.stream, methods=["POST"]),
            Route("/threads/{id}/runs/wait", self.wait, methods=["POST"]),
            Route("/threads/{id}/resume", self.resume, methods=["POST"]),
            Route("/threads/{id}/cancel", self.cancel, methods=["POST"]),
            Route("/threads/{id}/state", self.state),
            Route("/threads/{id}/pending_interrupts", self.pending_interrupts),
            Route("/threads/search", self.search, methods=["POST"]),
            Route("/threads/{id}", self.thread, methods=["GET", "DELETE"]),
            Route("/threads", self.create_thread, methods=["POST"]),
            Route("/healthz", self.healthz),
            Route("/readyz", self.readyz),
        ]

    async def stream(self, request: Request) -> Response:
        run = await self._start(request, "run.stream")
        return event_stream(run.watch(as_requested=True), self._heartbeat_seconds, run.id)

    async def wait(self, request: Request) -> Response:
        run = await self._start(request, "run.wait")
        result, headers = await run.result(), run_header(run.id)
        if result.cancelled:
            return refusal_response(run_cancelled(), headers)
        if result.error is not None:
            return failure(result.error, headers)
        return json_response(result.requested_output, headers=headers)

    async def resume(self, request: Request) -> Response:
        body = await read_object(request, self._max_body_bytes)
        run = await self._access.resume(
            request,
            "run.resume",
            request.path_params["id"],
            answers_of(body),
            context_of(body),
            _options(body),
        )
        return event_stream(run.watch(as_requested=True), self._heartbeat_seconds, run.id)

    async def cancel(self, request: Request) -> Response:
        status = "interrupted" if await self._access.cancel(request, request.path_params["id"]) else "busy"
        return json_response({"thread_id": request.path_params["id"], "status": status})

    async def state(self, request: Request) -> Response:
        while True:  # until the caller has been admitted to all that the state holds
            thread = await self._access.read(
                request, "thread.state", request.path_params["id"], refusals.no_checkpoint()
            )
            snapshot = await self._runner.state(thread)
            if has_same_routes(thread, await self._runner.find(thread.thread_id)):
                break
        names = ("config", "created_at", "metadata", "next", "parent_config", "values")
        return json_response({name: jsonable(getattr(snapshot, name), lenient=True) for name in names})

    async def pending_interrupts(self, request: Request) -> Response:
        thread = await self._access.read_after_a_run(
            request, "thread.pending_interrupts", request.path_params["id"]
        )
        return json_response({"interrupts": [as_listed(each) for each in thread.waiting]})

    async def thread(self, request: Request) -> Response:
        if request.method == "DELETE":
            await self._access.delete(request, request.path_params["id"])
            return Response(status_code=204)
        thread = await self._access.read(request, "thread.get", request.path_params["id"])
        return json_response(_public(thread, bool(await self._failed_among([thread]))))

    async def create_thread(self, request: Request) -> Response:
        metadata = metadata_of(await read_object(request, self._max_body_bytes))
        return json_response(_public(await self._access.create(request, metadata), False))

    async def search(self, request: Request) -> Response:
        body = await read_object(request, self._max_body_bytes)
        if not isinstance(wanted := body.get("failed"), bool | None):
            raise invalid("`failed` must be true or false.")

        async def narrow(threads: Sequence[Thread]) -> list[Thread]:
            failed = await self._failed_among(threads)
            return [each for each in threads if (each.thread_id in failed) == wanted]

        found = await self._access.search(
            request, *search_of(body), _text_filter(body), narrow=None if wanted is None else narrow
        )
        failed = await self._failed_among(found)
        return json_response([_public(each, each.thread_id in failed) for each in found])

    async def healthz(self, request: Request) -> Response:
        return json_response({"status": "ready"})

    async def readyz(self, request: Request) -> Response:
        checks = {"store": {"status": "ok"}}
        try:
            await (await self._runner.store()).ping()
        except StoreError as error:
            log.error("%s", describe(error))  # anyone may call a probe, so the reason is only logged
            checks["store"] = {"status": "failed"}
        if self._runner.has_memory:
            try:
                memories = await self._runner.memories()
                await memories.get("readyz")
                if check_writable := getattr(memories, "check_writable", None):
                    await check_writable()
                checks["memory"] = {"status": "ok"}
            except Exception as error:  # an app's own store can raise anything
                log.error("%s", describe(error))
                checks["memory"] = {"status": "failed"}
        ready = all(each["status"] == "ok" for each in checks.values()) and not self._runner.draining
        return json_response(
            {"status": "ready" if ready else "not_ready", "checks": checks}, 200 if ready else 503
        )

    async def _failed_among(self, threads: Sequence[Thread]) -> set[str]:
        """The ids of those whose last run failed. Only its record tells if it crashed or could not start."""
        ledger = await self._runner.ledger()
        last = await ledger.table.last_statuses(threads)
        if lost := [
            each for each in threads if last.get(each.thread_id) == "running" and each.status != "busy"
        ]:
            for thread in lost:
                await ledger.close_crashed(RunQuery(thread=thread))
            last |= await ledger.table.last_statuses(lost)
        return {
            each.thread_id
            for each in threads
            if last.get(each.thread_id) == "error" or (each.status == "idle" and each.unfinished)
        }

    async def _start(self, request: Request, operation: str) -> Run:
        body = await read_object(request, self._max_body_bytes)
        return await self._access.start(
            request,
            operation,
            request.path_params["id"],
            route_of(body),
            body.get("input"),
            context_of(body),
            _options(body),
        )


def _options(body: Mapping[str, Any]) -> Options:
    return Options(new_messages=wants_new_messages(body))


def _text_filter(body: Mapping[str, Any]) -> Callable[[Thread], bool]:
    """A search's `text`, which no store has an index for."""
    text = body.get("text")
    if not isinstance(text, str | None) or len(text or "") > _MOST_SEARCH_CHARACTERS:
        raise invalid(f"`text` must be a string of at most {_MOST_SEARCH_CHARACTERS} characters.")
    words = folded(text or "").split()

    def has_words(thread: Thread) -> bool:
        title = thread.metadata.get("title")
        searched = folded(f"{thread.thread_id} {title if isinstance(title, str) else ''}")
        return all(word in searched for word in words)

    return lambda thread: not words or has_words(thread)


def _public(thread: Thread, has_failed: bool) -> dict[str, Any]:
    names = ("thread_id", "created_at", "updated_at", "metadata", "status")
    derived = {"metadata": without_index(thread.metadata), "failed": has_failed}
    return {name: getattr(thread, name) for name in names} | derived
