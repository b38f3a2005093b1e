"""The provider."""

import os
import re
from collections.abc import Sequence

from ...contract.sandbox import opens_address
from ..policy import unenforced_list
from ..provider import Execution, Preflight, SandboxHandle, SandboxPolicy
from ..shell import handle_for
from . import access, lifecycle, manifests, stream
from .api import Api, Object

_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


class KubernetesSandbox:
    """With no `kubeconfig` or `context`, it uses its Pod's ServiceAccount, or the default kubeconfig."""

    def __init__(
        self,
        *,
        image: str,
        namespace: str = "b4-sandboxes",
        storage_class: str | None = None,
        startup_timeout_seconds: float = 120,
        kubeconfig: str | os.PathLike[str] | None = None,
        context: str | None = None,
    ) -> None:
        if not isinstance(image, str) or image.split() != [image]:
            raise ValueError(f"KubernetesSandbox: image must name a container image, not {image!r}.")
        if not isinstance(startup_timeout_seconds, int | float) or not startup_timeout_seconds > 0:
            raise ValueError("KubernetesSandbox: startup_timeout_seconds must be a number above 0.")
        if kubeconfig == "" or context == "":  # an unset variable must not select some other cluster
            raise ValueError("KubernetesSandbox: kubeconfig and context must not be empty.")
        path = None if kubeconfig is None else os.fspath(kubeconfig)
        self._api = Api(_label("namespace", namespace), path, context)
        self._image = image
        self._storage_class = storage_class
        self._seconds = startup_timeout_seconds
        self._held: set[str] = set()

    async def acquire(self, name: str, policy: SandboxPolicy) -> SandboxHandle:
        async def start() -> None:
            await lifecycle.Startup(self._api, policy, *self._objects(name, policy)).run(self._seconds)

        async def execute(
            argv: Sequence[str], *, stdin: bytes, timeout_seconds: float, max_bytes: int
        ) -> Execution:
            try:
                return await stream.run(self._api, name, argv, stdin, timeout_seconds, max_bytes)
            except stream.NotStarted:
                if name not in self._held:
                    raise
            # The Pod was evicted, or another replica released it. The files are still on the volume.
            await start()
            return await stream.run(self._api, name, argv, stdin, timeout_seconds, max_bytes)

        await start()
        self._held.add(name)
        return handle_for(execute, policy)

    async def release(self, name: str) -> None:
        self._held.discard(name)
        await lifecycle.stop(self._api, _label("name", name), self._seconds)

    async def destroy(self, name: str) -> None:
        self._held.discard(name)
        await lifecycle.remove(self._api, _label("name", name), self._seconds)

    def enforces(self, kind: str, entry: str) -> bool:
        return opens_address(kind, entry)

    async def preflight(self, policy: SandboxPolicy) -> Preflight:
        if why := unenforced_list(self, policy):
            return Preflight(False, why)
        return await access.preflight(self._api, policy, *self._objects("b4-preflight", policy))

    def _objects(self, name: str, policy: SandboxPolicy) -> tuple[Object, Object]:
        claim = manifests.claim(_label("name", name), policy, self._storage_class)
        return claim, manifests.pod(name, policy, self._image)


def _label(what: str, value: str) -> str:
    if not isinstance(value, str) or not _LABEL.fullmatch(value):
        raise ValueError(
            f"KubernetesSandbox: {what} must be up to 63 lower-case letters, digits and inner dashes, "
            f"not {value!r}."
        )
    return value
