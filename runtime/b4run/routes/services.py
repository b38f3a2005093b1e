"""What all of an app's routes share."""

import copy
import os
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.config import get_config

from ..contract.codes import Code
from ..errors import B4Error, describe
from ..permissions import Asker, Gate, Policy
from ..spec import AppSpec, RouteSpec
from ..stores import Thread
from ..support.logs import log
from .family import Family
from .scope import scope_of

if TYPE_CHECKING:
    from ..sandbox.manager import SandboxManager
    from ..workspace.layout import CallingRun
    from ..workspace.root import Workspace
    from .lifetime import Lifetime

TargetName = Literal["server", "edge", "langgraph"]
_Shared = TypeVar("_Shared")


class Services:
    def __init__(self, app: AppSpec, target: TargetName) -> None:
        self.app = app
        self._shared: dict[object, Any] = {}
        self.family = Family(app.routes)
        self.policy = Policy(app.config.permissions)
        self._workspace = None if target == "edge" else _local_workspace(app, target)
        if app.config.limits and target == "langgraph":
            raise B4Error("b4_config.py: the `langgraph` target cannot serve `limits`.", Code.UNSUPPORTED)
        self.sandboxes: SandboxManager | None = None
        if app.config.sandbox:
            if target != "server":
                raise B4Error(
                    f"b4_config.py: the `{target}` target cannot serve `sandbox`.", Code.UNSUPPORTED
                )
            from ..sandbox import manager, workspace

            seed = app.workspace and os.path.realpath(app.workspace)
            self.sandboxes = manager.SandboxManager(app.name, app.config.sandbox, seed)
            self._workspace = workspace.SandboxedWorkspace(self.sandboxes, _current_caller)
        settings = app.config.memory or {}
        self.has_memory = settings.get("enabled", True) and any(route.memory for route in app.routes)
        self.lifetime: Lifetime | None = None
        if app.lifespan is not None or any(route.toolsets for route in app.routes):
            from . import lifetime

            self.lifetime = lifetime.Lifetime(app, starts_processes=target != "edge")

    @property
    def workspace(self) -> "Workspace":
        return self._workspace or _refuse_files()

    async def open(self) -> None:
        """Starts what the app holds while it runs. Every run calls it, and only the first waits."""
        if self.sandboxes:
            await self.sandboxes.open()
        if self.lifetime:
            await self.lifetime.open()

    async def close(self) -> None:
        """After the last run."""
        if self._workspace:
            await self._workspace.close()
        if self.sandboxes:
            await self.sandboxes.close()
        if self.lifetime:
            await self.lifetime.close()

    async def thread_deleted(self, thread: Thread, owner: str | None) -> None:
        """Removes what the thread had outside the store. `owner` is as in `Scope`."""
        if self.sandboxes:
            await self.sandboxes.thread_deleted(thread)
            return
        if not self._workspace:
            return
        from ..workspace.layout import CallingRun

        caller = CallingRun(thread.thread_id, threading.Event(), owner, thread.created_at)
        try:
            await self.workspace.forget(caller, with_files=caller.is_own_owner)
        except Exception as error:  # the thread is gone, so its deletion cannot be asked for again
            log.error("The files of the deleted thread %r remain: %s", thread.thread_id, describe(error))

    def shared(self, key: object, make: Callable[[], _Shared]) -> _Shared:
        """One value for the whole app, made when the first route needs it."""
        if key not in self._shared:
            self._shared[key] = make()
        value: _Shared = self._shared[key]
        return value

    def gate(self, config: RunnableConfig, asker: Asker | None = None) -> Gate:
        scope = scope_of(config)
        return Gate(self.policy, scope.grants, asker, scope.owner)

    def context_fields(
        self, route: RouteSpec, config: RunnableConfig, values: Mapping[str, Any], gate: Gate
    ) -> dict[str, Any]:
        """What `ToolContext` and `RuntimeContext` share. The route's parameters are among `values`."""
        scope = scope_of(config)
        return {
            "route_id": route.id,
            "thread_id": _thread_id(config),
            "run_id": scope.run_id or str(config.get("configurable", {}).get("run_id") or ""),
            "params": {name: copy.copy(values.get(name, [])) for name in route.params},
            "middleware": scope.middleware,
            "principal": scope.principal,
            "cancelled": scope.cancelled,
            "files": scope.files,
            "fs": self._workspace.fs(gate, _caller(config)) if self._workspace else _NoFiles(),
        }


class _NoFiles:
    """`ctx.fs` on the edge, whose bundle has no `workspace` package."""

    async def _refuse(self, *args: object, **options: object) -> NoReturn:
        _refuse_files()

    read_file = read_binary_file = write_file = list_dir = _refuse


def _refuse_files() -> NoReturn:
    raise B4Error("The edge target has no disk, so ctx.fs cannot be used there.", Code.UNSUPPORTED)


def _local_workspace(app: AppSpec, target: TargetName) -> "Workspace":
    from ..workspace.root import Workspace

    return Workspace(
        app.workspace,
        app.config.backends,
        _current_caller,
        is_shared=(app.config.workspace or {}).get("shared", False),
        ephemeral=target == "langgraph",
    )


def _thread_id(config: RunnableConfig) -> str:
    return str(config.get("configurable", {}).get("thread_id", ""))


def _caller(config: RunnableConfig) -> "CallingRun":
    from ..workspace.layout import CallingRun

    scope = scope_of(config)
    return CallingRun(_thread_id(config), scope.cancelled, scope.owner, scope.thread_created_at)


def _current_caller() -> "CallingRun":
    return _caller(get_config())
