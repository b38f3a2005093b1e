"""What the inspector looks at: the app's sources, and the server that runs it."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

from b4c import ir
from b4c.dev.sources import SourceWatcher
from b4c.dev.supervisor import StartFailure
from b4c.diagnostics import Diagnostic
from b4run.api.auth import Principal


class CompiledApp(Protocol):
    """An app, and its diagnostics with their lines."""

    @property
    def app(self) -> ir.App: ...

    @property
    def diagnostics(self) -> Sequence[Diagnostic]: ...


class Upstream(NamedTuple):
    url: str
    headers: Mapping[str, str]  # they hold secrets, so no page may see them
    environment: Mapping[str, str] | None = None  # known only for a server that b4c started


class InspectedProject:
    def __init__(self, root: str, compile: Callable[[], CompiledApp]) -> None:
        self.root = root
        self._compile = compile
        self._sources = SourceWatcher(root)
        self._compiled: CompiledApp | None = None
        self._lock = threading.Lock()

    async def compiled(self) -> CompiledApp:
        """The sources as they are now. It is the same object until they change."""
        return await asyncio.to_thread(self._current)

    def _current(self) -> CompiledApp:
        with self._lock:
            if self._sources.changes() or self._compiled is None:
                self._compiled = None  # so that a failure is not followed by the old answer
                self._compiled = self._compile()
                self._sources.follow(self._compiled.app, self._compiled.diagnostics)
            return self._compiled


class Backend(NamedTuple):
    project: InspectedProject | None  # None when attached from outside an app's folder
    server: str  # the address to show
    upstream: Callable[[], Awaitable[Upstream | None]]
    attached: bool = False
    principal: Principal | None = None  # whom the pages act as
    is_operator: bool = False  # they act as the operator, if the app has `auth`
    start_failure: Callable[[], StartFailure | None] = lambda: None
    key_source: str | None = None  # where an attached server's key comes from, in words


def signs_in(app: ir.App, headers: Mapping[str, str]) -> bool:
    """Whether the app's own key must be left out: with `auth`, it would turn this user into the operator."""
    return bool(headers) and app.config is not None and "auth" in app.config.options


def credentials(environment: Mapping[str, str], headers: Mapping[str, str]) -> dict[str, str]:
    key = environment.get("B4_API_KEY", "").strip()
    return {**({"authorization": f"Bearer {key}"} if key else {}), **headers}
