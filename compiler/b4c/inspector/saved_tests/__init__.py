"""Save as test. A GET shows the scenario of a recorded run, and a POST writes it."""

import contextlib
import json
from typing import Any

import httpx
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from b4c.dev.refusals import refusal

from ..backend import Backend
from ..proxy import Proxy
from .saving import prepare, save
from .turn import NotReplayable

_READ_SECONDS = 30


class SavedTests:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._proxy = Proxy()

    def route(self) -> Route:
        return Route("/api/runs/{id}/test", self._handle, methods=["GET", "POST"])

    async def _handle(self, request: Request) -> Response:
        real_tools = request.query_params.get("real_tools") == "true"
        try:
            if (project := self._backend.project) is None:
                raise NotReplayable(
                    "The app's sources are not here. Start the inspector in the app's folder."
                )
            app = (await project.compiled()).app
            test = await prepare(app, self._read, request.path_params["id"], real_tools)
            if request.method == "POST":
                await save(project.root, test)
        except NotReplayable as error:
            return refusal(422, "not_replayable", str(error))
        about = {name: getattr(test.draft, name) for name in ("tools", "notes", "lacks_consent")}
        return JSONResponse({"file": test.file, "source": test.source, "command": test.command, **about})

    async def _read(self, path: str) -> Any:
        """With the caller's own rights, as the page would."""
        if (upstream := await self._backend.upstream()) is None:
            raise NotReplayable("The app is not running, so its record cannot be read.")
        try:
            answer = await self._proxy.send(upstream, "GET", path, {}, seconds=_READ_SECONDS)
            async with contextlib.aclosing(answer):
                body = await answer.aread()
        except httpx.RequestError as error:
            raise NotReplayable(f"The app's server does not answer ({type(error).__name__}).") from None
        why = f"The server answered {answer.status_code}."
        with contextlib.suppress(ValueError, LookupError, TypeError):
            if answer.is_success:
                return json.loads(body)
            why = json.loads(body)["error"]["message"]
        raise NotReplayable(f"The run or its thread cannot be read. {why}")
