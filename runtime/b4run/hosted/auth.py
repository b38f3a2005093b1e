"""Keeps LangGraph's server from starting open, and its users away from b4c's items in its store."""

import importlib
import importlib.util
import os
import re
import sys
from types import ModuleType
from typing import Any

from langgraph_sdk import Auth

from ..contract.codes import Code
from ..contract.langgraph_auth import ACTIONS, HINT, find_handler, unguarded
from ..errors import B4Error
from ..langgraph_internals import auth_handlers, with_auth_handlers
from ..spec import AppSpec

_STORE_PERMISSION = "b4:store"
_OURS = re.compile(r"b4(\.|$)")
# Older Postgres stores search with an unescaped `LIKE 'prefix%'`, so `b` and `__` also match what is in `b4`.
_MAY_MATCH_OURS = re.compile(r"[b_][4_][._]|([b_][4_]?)?([*%\\]|$)")


def checked_auth(entry: str, reference: str) -> Any:
    """The app's `Auth`, which the server gets from here. `entry` is a file in the bundle's root."""
    place, _, name = reference.rpartition(":")
    is_file = place.endswith(".py")
    module = _run(os.path.join(os.path.dirname(entry), place)) if is_file else importlib.import_module(place)
    auth = getattr(module, name)
    if message := unguarded(handlers := auth_handlers(auth)):
        raise B4Error(f"{Code.UNSUPPORTED}: {reference}: {message}. {HINT}")
    guarded = {}
    for action in ACTIONS["store"]:
        key = find_handler(handlers, "store", action)
        assert key  # `unguarded` has found one for every action
        closed = _MAY_MATCH_OURS if action in ("search", "list_namespaces") else _OURS
        guarded["store", action] = _guard_store(handlers[key], closed)
    return with_auth_handlers(auth, guarded)


def _guard_store(handler: Any, closed: re.Pattern[str]) -> Any:
    """Whoever wrote under `b4` could grant a permission or take over a paused run. Memories are there too."""

    async def guarded(ctx: Any, value: Any) -> Any:
        verdict = await handler(ctx=ctx, value=value)  # which may move the namespace
        is_trusted = isinstance(ctx.user, Auth.types.StudioUser) or _STORE_PERMISSION in ctx.permissions
        if not is_trusted and closed.match(".".join(value.get("namespace") or ())):
            detail = f"Name a namespace outside `b4`, which needs the permission `{_STORE_PERMISSION}`."
            raise Auth.exceptions.HTTPException(403, detail)
        return verdict

    return guarded


def refuse_config_auth(app: AppSpec) -> None:
    """For a bundle with no `auth` in `langgraph.json`. A `**spread` can hide the option from the compiler."""
    if app.config.auth is not None:
        raise B4Error(
            "LangGraph's server would not run `Config(auth=)`. "
            "Put the same rules in an `auth` of a root `langgraph.json`.",
            Code.UNSUPPORTED,
        )


def _run(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("b4-app-auth", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
