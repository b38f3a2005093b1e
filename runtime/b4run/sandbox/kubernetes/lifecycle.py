"""Brings a sandbox's objects to the wanted state. Other processes may be doing the same."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import suppress

from ...api.sandbox_provider import SandboxPolicy
from . import manifests
from .api import CLAIMS, PODS, POLICIES, Api, ClusterError, Object

_HOPELESS = {
    "CrashLoopBackOff",
    "CreateContainerConfigError",
    "CreateContainerError",
    "ErrImageNeverPull",
    "ImagePullBackOff",
    "InvalidImageName",
    "RunContainerError",
}


async def _rounds(seconds: float) -> AsyncIterator[None]:
    deadline, pause = time.monotonic() + seconds, 0.02
    yield
    while (left := deadline - time.monotonic()) > 0:
        await asyncio.sleep(min(pause, left))
        pause = min(pause * 1.5, 0.5)
        yield


class Startup:
    def __init__(self, api: Api, policy: SandboxPolicy, claim: Object, pod: Object) -> None:
        self._api, self._policy, self._claim, self._pod = api, policy, claim, pod
        self._name: str = pod["metadata"]["name"]
        self._created: Object | None = None

    async def run(self, seconds: float) -> None:
        try:
            async for _ in _rounds(seconds):
                if (obstacle := await self._step()) is None:
                    return
            raise ClusterError(f"Pod {self._name} was not running after {seconds:g} seconds: {obstacle}")
        except (ClusterError, asyncio.CancelledError):
            # Nobody releases a sandbox that never started, and its Pod would hold quota for ever.
            if self._created:
                with suppress(ClusterError):
                    await self._api.delete(PODS, self._created)
            raise

    async def _step(self) -> str | None:
        """What it is waiting for, or None when the Pod runs."""
        api = self._api
        claim = await api.get(CLAIMS, self._name) or await api.create(CLAIMS, self._claim)
        if claim is None:
            return "its volume claim is being created"
        pod = await api.get(PODS, self._name)
        if pod and _terminating(pod):
            return "the previous Pod is still terminating"
        if pod and (_terminating(claim) or self._unfit(pod)):
            await api.delete(PODS, pod)
            return "the previous Pod is being replaced"
        if _terminating(claim):
            return "the previous volume claim is still terminating"
        if manifests.REAPER_MARK in claim["metadata"].get("annotations", {}):
            unmark = {"metadata": {"annotations": {manifests.REAPER_MARK: None}}}
            await api.attempt("PATCH", f"{CLAIMS}/{self._name}", unmark)
            return "its volume claim is marked as unused"
        # After the old Pod is gone and before the new one exists: neither runs under the other's rules.
        if not await self._fence(claim):
            return "its NetworkPolicy keeps changing"
        if pod is None:
            self._created = await api.create(PODS, self._pod)
            return "it is Pending"
        return None if "running" in _state(pod) else _describe(pod)

    def _unfit(self, pod: Object) -> bool:
        phase = pod["status"].get("phase")
        if phase in ("Failed", "Succeeded") or _state(pod).get("waiting", {}).get("reason") in _HOPELESS:
            if self._created and self._created["metadata"]["uid"] == pod["metadata"]["uid"]:
                image = self._pod["spec"]["containers"][0]["image"]
                raise ClusterError(f"Pod {self._name} cannot start from image {image}: {_describe(pod)}")
            return True
        wanted: str = self._pod["metadata"]["annotations"][manifests.FINGERPRINT]
        return bool(pod["metadata"].get("annotations", {}).get(manifests.FINGERPRINT) != wanted)

    async def _fence(self, claim: Object) -> bool:
        wanted = manifests.network_policy(self._name, self._policy, claim["metadata"]["uid"])
        found = await self._api.get(POLICIES, self._name)
        if found is None:
            return await self._api.create(POLICIES, wanted) is not None
        if _terminating(found):
            return False
        owners = wanted["metadata"]["ownerReferences"]
        if found["spec"] == wanted["spec"] and found["metadata"].get("ownerReferences") == owners:
            return True
        wanted["metadata"] = found["metadata"] | {"ownerReferences": owners}
        return await self._api.attempt("PUT", f"{POLICIES}/{self._name}", wanted) is not None


async def stop(api: Api, name: str, seconds: float) -> None:
    if (pod := await api.get(PODS, name)) is None:
        return
    await api.delete(PODS, pod)
    async for _ in _rounds(seconds):
        now = await api.get(PODS, name)
        if now is None or now["metadata"]["uid"] != pod["metadata"]["uid"]:
            return
    raise ClusterError(f"Pod {name} was still terminating after {seconds:g} seconds")


async def remove(api: Api, name: str, seconds: float) -> None:
    # The claim first, so that the files go in the end even if the Pod is stuck.
    await api.attempt("DELETE", f"{CLAIMS}/{name}")
    await stop(api, name, seconds)
    # Last, because a Pod that outlived its policy would have an open network.
    if await api.get(PODS, name) is None:
        await api.attempt("DELETE", f"{POLICIES}/{name}")


def _terminating(found: Object) -> bool:
    return "deletionTimestamp" in found["metadata"]


def _state(pod: Object) -> Object:
    statuses = pod["status"].get("containerStatuses", [])
    return next((each.get("state", {}) for each in statuses if each["name"] == manifests.CONTAINER), {})


def _describe(pod: Object) -> str:
    status = pod["status"]
    earlier = [
        each.get("lastState", {}).get("terminated", {}) for each in status.get("containerStatuses", [])
    ]
    unmet = [each for each in status.get("conditions", []) if each["status"] == "False"]
    parts = [status, *_state(pod).values(), *earlier, *unmet]
    notes = [": ".join(filter(None, (part.get("reason"), part.get("message")))) for part in parts]
    return "; ".join(dict.fromkeys(filter(None, notes))) or f"it is {status.get('phase', 'Pending')}"
