"""The blocking calls to a Docker engine, and the bodies that turn a policy into a container.

The engine's unique names are the only lock between processes.
"""

import hashlib
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from docker import APIClient
from docker.errors import APIError, NotFound
from docker.utils import kwargs_from_env

from ...api.sandbox_provider import WORKSPACE, SandboxPolicy

_CONFLICT, _MISSING = 409, 404
_RACE_SECONDS = 30
_NAME_LABEL = "b4.sandbox"
_SETTINGS_LABEL = "b4.settings"

# chown changes a folder after its contents, so one that was interrupted is done again.
_TAKE_OVER = '[ "$(stat -c %u:%g "$2")" = "$1" ] || chown -hR "$1" "$2"'


def _sandbox_body(
    name: str, image_id: str, policy: SandboxPolicy, *, network: str, runtime: str | None
) -> dict[str, Any]:
    body = _common(name, image_id, runtime)
    body |= {
        "Entrypoint": ["/bin/sleep"],
        "Cmd": ["infinity"],
        "User": _user(policy),
        "WorkingDir": WORKSPACE,
        "Env": [f"{key}={value}" for key, value in sorted({"HOME": WORKSPACE, **policy.env}.items())],
    }
    memory = (policy.memory_mb or 0) * 2**20
    body["HostConfig"] |= {
        "Init": True,  # or orphans would use up the limit on processes
        "NetworkMode": network if policy.network == "allow" else "none",
        "CapDrop": ["ALL"] if policy.drop_all_capabilities else [],
        "SecurityOpt": ["no-new-privileges"] if policy.no_new_privileges else [],
        "ReadonlyRootfs": policy.read_only_root_filesystem,
        "Tmpfs": {"/tmp": "exec,mode=1777", "/run": "mode=1777"},
        "PidsLimit": policy.pids_limit,
        "Memory": memory,
        "MemorySwap": memory,  # memory and swap together, so no swap
        "NanoCpus": round((policy.cpus or 0) * 1e9),
    }
    body["Labels"][_SETTINGS_LABEL] = hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
    return body


def _volume_owner_body(
    name: str, image_id: str, policy: SandboxPolicy, *, runtime: str | None
) -> dict[str, Any]:
    """Gives the volume, which starts as root's, to the sandbox's user. It has none of the policy's `env`."""
    body = _common(name, image_id, runtime)
    body |= {
        "Entrypoint": ["/bin/sh"],
        "Cmd": ["-c", _TAKE_OVER, "b4", _user(policy), WORKSPACE],
        "User": "0:0",
        "WorkingDir": "/",
        "Env": ["PATH=/usr/bin:/bin"],  # an image's own may name a folder of the workspace
    }
    body["HostConfig"] |= {
        "NetworkMode": "none",
        "CapDrop": ["ALL"],
        "CapAdd": ["CHOWN", "DAC_OVERRIDE"],
        "SecurityOpt": ["no-new-privileges"],
        "ReadonlyRootfs": True,
    }
    return body


def _user(policy: SandboxPolicy) -> str:
    return ":".join(map(str, policy.user))


def _common(name: str, image_id: str, runtime: str | None) -> dict[str, Any]:
    # Without NoCopy, the engine gives an empty volume back to the owner of the image's folder.
    volume = {"Type": "volume", "Source": name, "Target": WORKSPACE, "VolumeOptions": {"NoCopy": True}}
    return {
        "Image": image_id,
        "Labels": {_NAME_LABEL: name},
        "Healthcheck": {"Test": ["NONE"]},
        "HostConfig": {"Mounts": [volume], "Runtime": runtime or ""},
    }


@contextmanager
def _ignoring(*statuses: int) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        if error.status_code not in statuses:
            raise


def _attempts(what: str) -> Iterator[None]:
    deadline = time.monotonic() + _RACE_SECONDS
    while time.monotonic() < deadline:
        yield
        time.sleep(0.1)
    raise RuntimeError(f"Docker could not {what} in {_RACE_SECONDS} s: something else is using it")


class Engine:
    def __init__(self, host: str | None, image: str, network: str, runtime: str | None) -> None:
        options: dict[str, Any] = {**kwargs_from_env(), **({"base_url": host} if host else {})}
        address = options.get("base_url", "")
        if address.startswith("ssh:"):
            raise ValueError(f"DockerSandbox needs a unix:// or tcp:// address, not {address}")
        if address.startswith("unix:"):
            options.pop("tls", None)
        self.api: Any = APIClient(**options)
        self._image, self._network, self._runtime = image, network, runtime

    def image_id(self) -> str:
        with _ignoring(_MISSING):
            return str(self.api.inspect_image(self._image)["Id"])
        # A pull that fails midway has status 200.
        for event in self.api.pull(self._image, stream=True, decode=True):
            if failure := event.get("errorDetail", {}).get("message") or event.get("error"):
                raise RuntimeError(f"Docker could not pull {self._image}: {failure}")
        return str(self.api.inspect_image(self._image)["Id"])

    def start(self, name: str, image_id: str, policy: SandboxPolicy) -> str:
        """The id of a running container with exactly these settings."""
        body = _sandbox_body(name, image_id, policy, network=self._network, runtime=self._runtime)
        attempts = _attempts(f"start {name}")
        while True:
            next(attempts)
            found = self._find(name)
            if found and not _matches(found, body):
                self._remove(found["Id"])
                continue
            if found and found["State"]["Running"]:
                return str(found["Id"])
            try:
                if not found:
                    self._prepare_volume(name, image_id, policy)
                    found = self.api.create_container_from_config(body, name)
                self.api.start(found["Id"])
                return str(found["Id"])
            except APIError as error:
                if not _lost_a_race(error):
                    raise

    def open_exec(self, container: str, argv: list[str]) -> tuple[str, Any] | None:
        """Its id and its connection, or None if the container has stopped or gone."""
        with _ignoring(_MISSING, _CONFLICT):
            exec_id = self.api.exec_create(container, argv, stdin=True)["Id"]
            return exec_id, self.api.exec_start(exec_id, socket=True)
        return None

    def exit_code(self, exec_id: str) -> int:
        for _ in range(50):  # the stream can end just before the engine records the exit
            try:
                state = self.api.exec_inspect(exec_id)
            except NotFound:
                raise RuntimeError("the sandbox was stopped while the command ran") from None
            if not state["Running"] and state["ExitCode"] is not None:
                return int(state["ExitCode"])
            time.sleep(0.05)
        raise RuntimeError("the connection to Docker was lost while the command ran")

    def has_volume(self, name: str) -> bool:
        with _ignoring(_MISSING):
            return bool(self.api.inspect_volume(name))
        return False

    def release(self, name: str) -> None:
        """By label, to include a container that a crash left while it prepared the volume."""
        for found in self.api.containers(all=True, filters={"label": f"{_NAME_LABEL}={name}"}):
            self._remove(found["Id"])

    def destroy(self, name: str) -> None:
        for _ in _attempts(f"remove the volume {name}"):
            self.release(name)
            with _ignoring(_CONFLICT):
                with _ignoring(_MISSING):
                    self.api.remove_volume(name)
                return

    def _find(self, name: str) -> Any:
        with _ignoring(_MISSING):
            found = self.api.inspect_container(name)
            if (found["Config"]["Labels"] or {}).get(_NAME_LABEL) != name:
                raise RuntimeError(f"the container {name} exists and is not a sandbox")
            return found
        return None

    def _remove(self, container: str) -> None:
        for _ in _attempts(f"remove the container {container}"):
            with _ignoring(_CONFLICT):  # another process is removing it
                with _ignoring(_MISSING):
                    self.api.remove_container(container, force=True, v=True)  # `v` spares named volumes
                return

    def _prepare_volume(self, name: str, image_id: str, policy: SandboxPolicy) -> None:
        self.api.create_volume(name, labels={_NAME_LABEL: name})
        body = _volume_owner_body(name, image_id, policy, runtime=self._runtime)
        container = self.api.create_container_from_config(body)["Id"]
        try:
            self.api.start(container)
            if status := self.api.wait(container, timeout=300)["StatusCode"]:
                raise RuntimeError(
                    f"the workspace's owner could not be set (exit {status}): "
                    f"{self._image} needs sh and coreutils"
                )
        finally:
            self._remove(container)


def _matches(found: Any, body: dict[str, Any]) -> bool:
    label = _SETTINGS_LABEL
    usable = found["State"]["Status"] in ("created", "running", "exited")
    return bool(usable and found["Config"]["Labels"].get(label) == body["Labels"][label])


def _lost_a_race(error: APIError) -> bool:
    # A network or an image that does not exist is a 404 too.
    gone = error.status_code == _MISSING and "no such container" in str(error.explanation).lower()
    return gone or error.status_code == _CONFLICT
