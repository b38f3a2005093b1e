"""For whom the app's code is running. A graph factory is told so, and a call in process is made as them."""

import asyncio
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, repr=False)
class Acting:
    runner: Any  # a `Runner` and a `Caller`, whose package imports this one
    caller: Any  # None if nobody has signed in, in an app with `auth`
    headers: Sequence[tuple[bytes, bytes]] | None = None  # of the caller's request, if there is one
    admitted: tuple[str, Mapping[str, Any]] | None = None  # a run's route and parameters
    run: Any = None  # the `Run` whose code this is
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)


ACTING: ContextVar[Acting | None] = ContextVar("b4_acting", default=None)


@contextmanager
def acting_as(acting: Acting | None) -> Iterator[None]:
    token = ACTING.set(acting)
    try:
        yield
    finally:
        ACTING.reset(token)
