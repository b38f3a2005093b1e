"""The endpoints. Each only translates between HTTP and the runner."""

import uuid
from typing import Any

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ..config import Server
from ..errors import RequestError, StoreError, describe
from ..jsonable import jsonable
from ..logs import log
from ..runs import Run, Runner
from ..stores import Thread
from .bodies import answers_of, metadata_of, read_object, route_of
from .responses import event_stream, failure, json_response


class Endpoints:
    def __init__(self, runner: Runner, settings: Server) -> None:
        self._runner = runner
        self._max_body_bytes = settings.get("max_body_bytes", 10 * 2**20)
        self._heartbeat_seconds = settings.get("heartbeat_seconds", 15.0)

    def routes(self) -> list[Route]:
        return [
            Route("/threads/{id}/runs/stream", self.stream, methods=["POST"]),
            Route("/threads/{id}/runs/wait", self.wait, methods=["POST"]),
            Route("/threads/{id}/resume", self.resume, methods=["POST"]),
            Route("/threads/{id}/cancel", self.cancel, methods=["POST"]),
            Route("/threads/{id}/state", self.state),
            Route("/threads/{id}/pending_interrupts", self.pending_interrupts),
            Route("/threads/{id}", self.thread, methods=["GET", "DELETE"]),
            Route("/threads", self.create_thread, methods=["POST"]),
            Route("/healthz", self.healthz),
            Route("/readyz", self.readyz),
        ]

    async def stream(self, request: Request) -> Response:
        return event_stream((await self._start(request)).watch(), self._heartbeat_seconds)

    async def wait(self, request: Request) -> Response:
        result = await (await self._start(request)).result()
        if result.cancelled:
            raise RequestError(409, "run_cancelled", "The run was cancelled.")
        return failure(result.error) if result.error is not None else json_response(result.output)

    async def resume(self, request: Request) -> Response:
        answers = answers_of(await read_object(request, self._max_body_bytes))
        run = await self._runner.resume(request.path_params["id"], answers)
        return event_stream(run.watch(), self._heartbeat_seconds)

    async def cancel(self, request: Request) -> Response:
        status = "interrupted" if await self._runner.cancel(request.path_params["id"]) else "busy"
        return json_response({"thread_id": request.path_params["id"], "status": status})

    async def state(self, request: Request) -> Response:
        snapshot = await self._runner.state(request.path_params["id"])
        names = ("config", "created_at", "metadata", "next", "parent_config", "values")
        return json_response({name: jsonable(getattr(snapshot, name), lenient=True) for name in names})

    async def pending_interrupts(self, request: Request) -> Response:
        pending = await self._runner.interrupts(request.path_params["id"])
        names = ("interruptId", "resumeKey", "value")
        return json_response({"interrupts": [{name: each[name] for name in names} for each in pending]})

    async def thread(self, request: Request) -> Response:
        if request.method == "DELETE":
            await self._runner.delete(request.path_params["id"])
            return Response(status_code=204)
        return json_response(_public(await self._runner.thread(request.path_params["id"])))

    async def create_thread(self, request: Request) -> Response:
        thread = Thread(str(uuid.uuid4()), metadata_of(await read_object(request, self._max_body_bytes)))
        await (await self._runner.store()).save(thread, replacing=None)
        return json_response(_public(thread))

    async def healthz(self, request: Request) -> Response:
        return json_response({"status": "ready"})

    async def readyz(self, request: Request) -> Response:
        checks = {"store": {"status": "ok"}}
        try:
            await (await self._runner.store()).ping()
        except StoreError as error:
            log.error("%s", describe(error))  # anyone may call a probe, so the reason is only logged
            checks["store"] = {"status": "failed"}
        ready = checks["store"]["status"] == "ok" and not self._runner.draining
        return json_response(
            {"status": "ready" if ready else "not_ready", "checks": checks}, 200 if ready else 503
        )

    async def _start(self, request: Request) -> Run:
        body = await read_object(request, self._max_body_bytes)
        return await self._runner.start(request.path_params["id"], route_of(body), body.get("input"))


def _public(thread: Thread) -> dict[str, Any]:
    names = ("thread_id", "created_at", "updated_at", "metadata", "status")
    return {name: getattr(thread, name) for name in names}
