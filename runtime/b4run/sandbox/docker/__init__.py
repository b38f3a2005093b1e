"""`DockerSandbox`: a container and a named volume for each thread."""

import asyncio
import secrets
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, TypeVar

from ...api.sandbox_provider import Execution, Preflight, SandboxHandle, SandboxPolicy
from ...contract.hints import install_command
from ..policy import unenforced_list
from ..shell import TIMED_OUT, handle_for
from . import stream

if TYPE_CHECKING:
    from .engine import Engine

T = TypeVar("T")

# Slow pulls must not fill the event loop's own pool, which tools share.
_THREADS = ThreadPoolExecutor(32, thread_name_prefix="b4-docker")


class DockerSandbox:
    """Gives each thread a container, and a named volume at `/workspace`.

    A short-lived container first gives the volume to the sandbox's user. It runs `chown` as root, with two
    capabilities and no network.

    Args:
        image: It needs `sh`, `setsid` and GNU coreutils. It is pulled if the engine lacks it, with the
            logins in your Docker config. Its entry point and health check are not used.
        host: A `unix://` or `tcp://` address, by default `DOCKER_HOST` or else the local socket.
            `DOCKER_TLS_VERIFY` and `DOCKER_CERT_PATH` apply. `ssh://` and Docker contexts are not
            supported.
        network: The Docker network to join when the policy allows one. `host` and `container:...` are
            refused.
        runtime: An OCI runtime that the engine has, such as gVisor's `runsc`.
    """

    def __init__(
        self, image: str, *, host: str | None = None, network: str = "bridge", runtime: str | None = None
    ) -> None:
        if not isinstance(image, str) or not image.strip():
            raise ValueError(f"DockerSandbox needs the name of an image, not {image!r}")
        if host is not None and not host.strip():
            raise ValueError("DockerSandbox's host is empty: give an address, or None for the default")
        if network == "host" or network.startswith("container:"):
            raise ValueError(f"DockerSandbox's network cannot be {network!r}: a sandbox has its own")
        self._settings = (host, image, network, runtime)
        self._connected: Engine | None = None
        self._connecting = threading.Lock()

    async def acquire(self, name: str, policy: SandboxPolicy) -> SandboxHandle:
        return handle_for(await self._start(name, policy), policy)

    async def release(self, name: str) -> None:
        await _call(lambda: self._engine().release(name))

    async def destroy(self, name: str) -> None:
        await _call(lambda: self._engine().destroy(name))

    async def preflight(self, policy: SandboxPolicy) -> Preflight:
        if why := unenforced_list(self, policy):
            return Preflight(False, why)
        """Starts a sandbox, because only that shows whether the image and the limits work together."""
        warnings: list[str] = []
        try:
            info = await _call(lambda: self._engine().api.info())
            if info["OSType"] != "linux":
                return Preflight(False, f"the Docker engine runs {info['OSType']} containers, not Linux ones")
            warnings = _unenforced(policy, info)
            name = f"b4-{secrets.token_hex(20)}"
            try:
                execute = await self._start(name, policy)
                trial = ["/bin/sh", "-c", "cat >trial && realpath -m trial"]
                done = await execute(trial, stdin=b"trial", timeout_seconds=30, max_bytes=2000)
            finally:
                await self.destroy(name)
        except Exception as error:
            return Preflight(False, f"Docker cannot start a sandbox: {error}", warnings)
        if done.exit_code:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()
            detail = f"a trial command exited with {done.exit_code}; the image needs sh, setsid and coreutils"
            return Preflight(False, f"{detail}: {said}", warnings)
        return Preflight(True, f"Docker {info['ServerVersion']}", warnings)

    async def _start(self, name: str, policy: SandboxPolicy) -> "_Container":
        # A pull can be abandoned, as it leaves nothing that belongs to this sandbox.
        image_id = await asyncio.wrap_future(_THREADS.submit(lambda: self._engine().image_id()))
        container = _Container(self._engine(), name, image_id, policy)
        await _call(container.start)
        return container

    def _engine(self) -> "Engine":
        with self._connecting:
            if self._connected is None:
                found = find_spec("docker")
                if found is None or found.origin is None:  # the latter is a folder named docker
                    raise RuntimeError(
                        f"DockerSandbox needs the `docker` package: {install_command('docker')}"
                    )
                from .engine import Engine

                self._connected = Engine(*self._settings)
            return self._connected


class _Container:
    def __init__(self, engine: "Engine", name: str, image_id: str, policy: SandboxPolicy) -> None:
        self._engine, self._name, self._image_id, self._policy = engine, name, image_id, policy
        self._id = ""

    def start(self) -> None:
        self._id = self._engine.start(self._name, self._image_id, self._policy)

    async def __call__(
        self, argv: Sequence[str], *, stdin: bytes, timeout_seconds: float, max_bytes: int
    ) -> Execution:
        command = stream.command(argv, stdin, timeout_seconds)
        exec_id, connection = await _call(lambda: self._open(command), lambda late: stream.close(late[1]))
        running = stream.Stream(connection, stdin, max_bytes)
        ended = await running.finish(timeout_seconds)
        code = await _call(lambda: self._engine.exit_code(exec_id)) if ended else TIMED_OUT
        return running.output.execution(code)

    def _open(self, command: list[str]) -> tuple[str, Any]:
        if opened := self._engine.open_exec(self._id, command):
            return opened
        # A command ended the container, the engine restarted, or another process released it.
        if not self._engine.has_volume(self._name):
            raise RuntimeError(f"the sandbox {self._name} was destroyed")
        self.start()
        if opened := self._engine.open_exec(self._id, command):
            return opened
        raise RuntimeError(f"the container {self._name} stops as soon as it starts; see `docker logs`")


async def _call(work: Callable[[], T], discard: Callable[[T], object] = lambda _: None) -> T:
    """A cancelled call still waits for its thread, which could otherwise undo the next `destroy`."""
    running = asyncio.wrap_future(_THREADS.submit(work))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        with suppress(Exception):
            discard(await running)
        raise


def _unenforced(policy: SandboxPolicy, info: dict[str, Any]) -> list[str]:
    warnings = []
    if policy.disk_gb:
        warnings.append("Docker does not enforce disk_gb: a named volume has no quota")
    for option, asked, feature in [
        ("memory_mb", policy.memory_mb, "MemoryLimit"),
        ("memory_mb for swap", policy.memory_mb, "SwapLimit"),
        ("cpus", policy.cpus, "CpuCfsQuota"),
        ("pids_limit", policy.pids_limit, "PidsLimit"),
    ]:
        if asked and not info.get(feature):
            warnings.append(f"this Docker engine cannot enforce {option}: it reports no {feature}")
    return warnings
