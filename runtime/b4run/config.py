"""`Config`: the app's settings."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypedDict

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

    from .workspace import ExecBackend, FilesystemBackend


class Build(TypedDict, total=False):
    targets: Sequence[str]


class Server(TypedDict, total=False):
    max_body_bytes: int
    heartbeat_seconds: float


class Permissions(TypedDict, total=False):
    mode: Literal["interactive", "non-interactive", "bypass"]
    allow: Mapping[str, Sequence[str]]
    deny: Mapping[str, Sequence[str]]


class Backends(TypedDict, total=False):
    filesystem: "FilesystemBackend"
    exec: "ExecBackend"


class ToolOutput(TypedDict, total=False):
    offload_threshold_chars: int
    preview_lines: int
    max_bytes: int
    ttl_seconds: float
    gc_throttle_seconds: float
    no_offload_tools: Sequence[str]


class Summarization(TypedDict, total=False):
    enabled: bool
    max_tokens: int
    keep_recent_turns: int
    model: "str | BaseChatModel"
    token_counter: Callable[[str], int | Awaitable[int]]
    summarize: Callable[..., str | Awaitable[str]]  # of `messages`, `model` and `previous_summary`


@dataclass(frozen=True, kw_only=True)
class Config:
    """Export one as `config` from `b4_config.py`.

    Attributes:
        env: The file of variables that `b4c run` loads, from the app's root. The default is `.env`.
        build: The targets that `b4c build` emits when the command names none.
        server: The largest request body (10 MiB), and the time between a quiet stream's pings (15 s).
        permissions: The rules for commands, paths outside the workspace, approvals and subagents.
        backends: What the workspace's files and commands go through, instead of this machine.
        tool_output: When a large result is saved in the workspace, and how long it is kept.
        summarization: Whether, and when, a long conversation's older turns are summarised for the model.
    """

    env: str | None = None
    build: Build | None = None
    server: Server | None = None
    permissions: Permissions | None = None
    backends: Backends | None = None
    tool_output: ToolOutput | None = None
    summarization: Summarization | None = None
