"""`Config(server=...)`, with its defaults."""

from typing import NamedTuple

from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from ..api.config import Cors

_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
# LangGraph's clients read a run's id from the first, which they need to stop it or join it again.
_EXPOSED = ("content-location", "retry-after", "x-b4-run-id", "x-pagination-next")


class ServerSettings(NamedTuple):
    max_body_bytes: int = 10 * 2**20
    heartbeat_seconds: float = 15.0
    cors: Cors | None = None
    thread_ttl_seconds: float | None = None
    authenticate_api: bool = True

    @property
    def origins(self) -> list[str]:
        """As a browser sends them."""
        origins = self.cors["origins"] if self.cors else []
        return ["*"] if origins == "*" else [each.lower().removesuffix("/") for each in origins]

    def with_cors(self, app: ASGIApp) -> ASGIApp:
        if not self.cors:
            return app
        return CORSMiddleware(
            app,
            allow_origins=self.origins,
            allow_credentials=self.cors.get("credentials", False),
            allow_methods=[each.upper() for each in self.cors.get("methods", _METHODS)],
            allow_headers=self.cors.get("headers", ["*"]),
            expose_headers=[*self.cors.get("expose_headers", ()), *_EXPOSED],
            max_age=int(self.cors.get("max_age_seconds", 600)),
        )
