"""Which `Models` a call belongs to."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .session import Models

_own: ContextVar["Models | None"] = ContextVar("b4c_models", default=None)
_open: list["Models"] = []
_defaults: list[bool] = []  # for each `prepare`, whether it was for replay


@contextmanager
def using(models: "Models") -> Iterator[None]:
    token = _own.set(models)
    _open.append(models)
    try:
        yield
    finally:
        _open.remove(models)
        _own.reset(token)


@contextmanager
def by_default(replay: bool) -> Iterator[None]:
    _defaults.append(replay)
    try:
        yield
    finally:
        _defaults.remove(replay)


def models() -> "Models | None":
    """A plain thread inherits no context variables. If just one run is under way, it is that run's."""
    if own := _own.get():
        return own
    running = set(_open)
    if len(running) == 1 and ((only := running.pop()).mode == "replay" or not any(_defaults)):
        return only
    return None


def replaying() -> bool:
    """In doubt, yes."""
    if found := models():
        return found.mode == "replay"
    return any(_defaults) or any(each.mode == "replay" for each in tuple(_open))
