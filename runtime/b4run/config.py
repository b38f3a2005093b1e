"""`Config`: the app's settings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict


class Build(TypedDict, total=False):
    targets: Sequence[str]


class Server(TypedDict, total=False):
    max_body_bytes: int
    heartbeat_seconds: float


@dataclass(frozen=True, kw_only=True)
class Config:
    """Export one as `config` from `b4_config.py`.

    Attributes:
        env: The file of variables that `b4c run` loads, from the app's root. The default is `.env`.
        build: The targets that `b4c build` emits when the command names none.
        server: The largest request body (10 MiB), and the time between a quiet stream's pings (15 s).
    """

    env: str | None = None
    build: Build | None = None
    server: Server | None = None
