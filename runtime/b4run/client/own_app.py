"""Where a client with no URL sends its requests: to the app that runs it, with no socket."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import httpx

from ..api.auth import Principal
from ..http.access.acting import current_acting
from ..in_process.transport import ORIGIN, InProcessTransport
from ..routes.acting import Acting
from ..runs import Caller
from .answers import ClientError
from .calls import Request
from .server import Destination


class OwnApp(Destination):
    """It finds the caller anew for each request, so a client that a module makes can serve every run."""

    def __init__(self, headers: Mapping[str, str] | None, principal: Principal | None) -> None:
        if not isinstance(principal, Principal | None):
            raise TypeError(f"`principal` must be a `b4run.Principal`, not a {type(principal).__name__}")
        super().__init__(ORIGIN, None, headers, None)
        self._principal = principal
        self.transport = InProcessTransport(self._acting)

    def arguments(self, request: Request) -> dict[str, Any]:
        acting, arguments = self._acting(), super().arguments(request)
        steps = httpx.URL(arguments["url"]).path.split("/")[1:]
        is_submit = request.method == "POST" and steps[-1] == "runs"
        if (is_submit or request.lasts_a_run) and _is_on_own_thread(acting, steps):
            message = "A run cannot start or wait for a run on its own thread. Pass `None` for a new thread."
            raise ClientError(message, reason="own_thread")
        return arguments

    def _acting(self) -> Acting:
        if (acting := current_acting()) is None:
            raise ClientError(
                "A client with no URL works only inside a b4c app: in a run, or in a request or the lifespan "
                "of src/api.py. Elsewhere, give it a URL. Start a thread with `asyncio.to_thread`, which "
                "passes the caller on.",
                reason="no_app",
            )
        if self._principal:  # the request's headers and the middleware's verdict are another caller's
            caller = Caller(self._principal, depth=acting.caller.depth if acting.caller else 0)
            return replace(acting, caller=caller, headers=None, admitted=None)
        return acting


def _is_on_own_thread(acting: Acting, steps: list[str]) -> bool:
    """A task that outlives its run may use the thread again."""
    run = acting.run
    return bool(run) and steps[:2] == ["threads", run.thread_id] and acting.runner.live_run(steps[1]) is run
