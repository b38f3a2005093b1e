"""What a sandbox provider is asked for, and what it must give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from .backends import ExecBackend, FilesystemBackend
from .sandbox import User

WORKSPACE = "/workspace"


@dataclass(frozen=True, kw_only=True)
class SandboxPolicy:
    """`Config(sandbox=...)`, with its defaults filled in."""

    network: Literal["allow", "deny"] = "deny"
    denylist: Sequence[str] = ()  # counts only with "allow"
    allowlist: Sequence[str] = ()  # counts only with "deny".
    env: Mapping[str, str] = field(default_factory=dict)
    memory_mb: int | None = None
    cpus: float | None = None
    disk_gb: float | None = None
    timeout_seconds: float = 120  # for one command
    drop_all_capabilities: bool = True
    no_new_privileges: bool = True
    read_only_root_filesystem: bool = True
    run_as_non_root: bool | User = True
    pids_limit: int = 512

    @property
    def user(self) -> tuple[int, int]:
        """The uid and gid that `run_as_non_root` asks for."""
        if isinstance(self.run_as_non_root, Mapping):
            return self.run_as_non_root["uid"], self.run_as_non_root["gid"]
        return (1000, 1000) if self.run_as_non_root else (0, 0)


class SandboxHandle(NamedTuple):
    """A running sandbox: the backends that reach its files and run its commands."""

    filesystem: FilesystemBackend
    exec: ExecBackend
    workspace_root: str = WORKSPACE


class Preflight(NamedTuple):
    """Whether a sandbox could start.

    Attributes:
        ok: If False, the server does not start.
        detail: Why not.
        warnings: Each control that was asked for and cannot be enforced.
    """

    ok: bool
    detail: str = ""
    warnings: Sequence[str] = ()


class SandboxProvider(Protocol):
    """Starts and stops sandboxes. It must close the network in `deny` mode.

    A `name` is `b4-` and 40 lower-case hex digits: a hash of the app's name, the thread's id and its time
    of creation. So a new thread never gets the files of a deleted one with the same id. Each method is
    safe to repeat, also from another process, and for a name that it has never seen.

    A provider that can enforce a network list also has a plain method `enforces(self, kind, entry) ->
    bool`, where `kind` is "allowlist" or "denylist". Without it, an app that has either list does not
    start.
    """

    async def acquire(self, name: str, policy: SandboxPolicy) -> SandboxHandle:
        """Starts the sandbox, or reattaches to it and to its files."""

    async def release(self, name: str) -> None:
        """Stops its processes, and keeps its files."""

    async def destroy(self, name: str) -> None:
        """Removes its processes and its files."""

    async def preflight(self, policy: SandboxPolicy) -> Preflight:
        """Whether a sandbox could start now. It leaves nothing behind."""


class Execution(NamedTuple):
    stdout: bytes
    stderr: bytes
    exit_code: int  # 124 when its time ran out
    truncated: bool = False


class Execute(Protocol):
    """All that a provider must do inside a sandbox. `handle_for` makes the files and the shell of it."""

    async def __call__(
        self, argv: Sequence[str], *, stdin: bytes, timeout_seconds: float, max_bytes: int
    ) -> Execution:
        """Runs in the workspace, with the policy's `env`. It keeps `max_bytes` of each stream.

        When time runs out, or the task is cancelled, the program and its children end too.
        """
