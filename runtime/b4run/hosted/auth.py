"""Keeps LangGraph's server from starting open, where the compiler could not tell that it would."""

import importlib
import importlib.util
import os
import sys
from types import ModuleType
from typing import Any

from ..contract.codes import Code
from ..contract.langgraph_auth import HINT, unguarded
from ..errors import B4Error
from ..langgraph_internals import auth_handlers
from ..spec import AppSpec


def checked_auth(entry: str, reference: str) -> Any:
    """The app's `Auth`, which the server gets from here. `entry` is a file in the bundle's root."""
    place, _, name = reference.rpartition(":")
    is_file = place.endswith(".py")
    module = _run(os.path.join(os.path.dirname(entry), place)) if is_file else importlib.import_module(place)
    auth = getattr(module, name)
    if message := unguarded(auth_handlers(auth)):
        raise B4Error(f"{Code.UNSUPPORTED}: {reference}: {message}. {HINT}")
    return auth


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
