"""Keeps other web pages out of the inspector, and the inspector's pages from loading anything else."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from b4c.dev.refusals import refusal
from b4run.contract.addresses import foreign_header

_NOTHING = "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_PAGE_POLICY = f"{_NOTHING}; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'"
_DATA_POLICY = f"{_NOTHING}; sandbox"
_HEADERS = {
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


class Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_data = scope["path"].startswith("/api/")

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["content-security-policy"] = _DATA_POLICY if is_data else _PAGE_POLICY
                headers["cache-control"] = "no-store" if is_data else "no-cache"
            await send(message)

        app = self._app
        if header := _foreign(Headers(scope=scope), may_be_linked=scope["method"] == "GET" and not is_data):
            message = f"The inspector refuses this `{header}`: it answers only its own pages, on loopback."
            app = refusal(403, f"foreign_{header}", message)
        await app(scope, receive, send_guarded)


def _foreign(headers: Headers, may_be_linked: bool) -> str | None:
    # The app's CORS settings do not count here: the inspector holds its key and passes its gates.
    if header := foreign_header(headers, []):
        return header
    # A browser sends no `Origin` for another site's image or script, but it does send this.
    is_own = headers.get("sec-fetch-site", "none") in ("same-origin", "none")
    return None if is_own or (may_be_linked and headers.get("sec-fetch-dest") == "document") else "origin"
