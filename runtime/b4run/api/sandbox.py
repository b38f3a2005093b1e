"""The shape of `Config(sandbox=...)`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Required, TypedDict

if TYPE_CHECKING:
    from .sandbox_provider import SandboxProvider


class Network(TypedDict, total=False):
    mode: Literal["allow", "deny"]
    denylist: Sequence[str]
    allowlist: Sequence[str]


class Resources(TypedDict, total=False):
    memory_mb: int | None
    cpus: float | None
    disk_gb: float | None
    timeout_seconds: float


class User(TypedDict):
    uid: int
    gid: int


class Security(TypedDict, total=False):
    drop_all_capabilities: bool
    no_new_privileges: bool
    read_only_root_filesystem: bool
    run_as_non_root: bool | User
    pids_limit: int


class SandboxSettings(TypedDict, total=False):
    provider: Required["SandboxProvider"]
    network: Network
    env: Mapping[str, str]
    resources: Resources
    security: Security
    idle_timeout_seconds: float
