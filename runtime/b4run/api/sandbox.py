"""The shape of `Config(sandbox=...)`."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Required, TypedDict

if TYPE_CHECKING:
    from .sandbox_provider import SandboxProvider


class Network(TypedDict, total=False):
    """What a sandbox can reach. A list that the provider cannot enforce is an error.

    Attributes:
        mode: `deny` by default. `allow` opens all that the provider reaches, which can include the
            server's own ports and a cloud's metadata service.
        denylist: What is blocked. It needs the mode `allow`.
        allowlist: What stays open in `deny` mode: addresses, ranges such as `10.0.0.0/8`, or host names.
    """

    mode: Literal["allow", "deny"]
    denylist: Sequence[str]
    allowlist: Sequence[str]


class Resources(TypedDict, total=False):
    """A sandbox's limits. The defaults for memory, CPUs and disk are the provider's.

    Attributes:
        timeout_seconds: For one command, 120 by default. Past it, the exit code is 124.
    """

    memory_mb: int | None
    cpus: float | None
    disk_gb: float | None
    timeout_seconds: float


class User(TypedDict):
    """Who runs a sandbox's commands. Each id is 1 or more, and the image needs no account for it."""

    uid: int
    gid: int


class Security(TypedDict, total=False):
    """How a sandbox is hardened. Every switch is on by default.

    Attributes:
        run_as_non_root: True is user and group 1000, False is root, and a dict gives other ids.
        pids_limit: The most processes at one time, 512 by default.
    """

    drop_all_capabilities: bool
    no_new_privileges: bool
    read_only_root_filesystem: bool
    run_as_non_root: bool | User
    pids_limit: int


class SandboxSettings(TypedDict, total=False):
    """`Config(sandbox=...)`.

    Attributes:
        provider: An instance of a provider, such as `BubblewrapSandbox()`.
        network: Closed by default.
        env: Variables for commands. The server's own are not passed on.
        resources: Limits on memory, CPUs, disk and time.
        security: The user, the privileges and the number of processes.
        idle_timeout_seconds: From the end of the last call until the sandbox is released, 600 by default.
    """

    provider: Required["SandboxProvider"]
    network: Network
    env: Mapping[str, str]
    resources: Resources
    security: Security
    idle_timeout_seconds: float
