"""`KubernetesSandbox`: a Pod, a volume claim and a NetworkPolicy for each thread."""

import asyncio
import os
import re
import uuid
from collections.abc import Sequence

from ...api.sandbox_provider import Execution, Preflight, SandboxHandle, SandboxPolicy
from ...api.sandbox_rules import opens_address
from ..policy import unenforced_list
from ..shell import handle_for
from . import lifecycle, manifests, stream
from .api import CLAIMS, PODS, POLICIES, Api, ClusterError, Object, over_quota

_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
# Every request that the provider makes, as (group, resource, verb).
OPERATIONS = (
    *(("", "pods", verb) for verb in ("create", "get", "delete")),
    *(("", "pods/exec", verb) for verb in ("create", "get")),
    *(("", "persistentvolumeclaims", verb) for verb in ("create", "get", "patch", "delete")),
    *(("networking.k8s.io", "networkpolicies", verb) for verb in ("create", "get", "update", "delete")),
)


async def _preflight(api: Api, policy: SandboxPolicy, claim: Object, pod: Object) -> Preflight:
    """The preflight: access reviews, then a dry run of the three objects."""
    if problems := await _review_all(api):
        return Preflight(False, " ".join(problems))
    warnings = _unenforced(policy)
    fence = manifests.network_policy(pod["metadata"]["name"], policy, str(uuid.uuid4()))
    for kind, body in ((CLAIMS, claim), (POLICIES, fence), (PODS, pod)):
        try:
            await api.request("POST", f"{kind}?dryRun=All", body)
        except ClusterError as error:
            if not over_quota(error):
                return Preflight(False, f"The cluster would not accept the {body['kind']}. {error}")
            # A busy namespace must not stop a replica that could serve the sandboxes already there.
            warnings.append(f"No new sandbox can start until the namespace has room. {error}")
    return Preflight(True, f"Kubernetes namespace {api.namespace}", warnings)


async def _review_all(api: Api) -> list[str]:
    answers = await asyncio.gather(*(_review(api, *operation) for operation in OPERATIONS))
    missing: list[str] = []
    failed: dict[str, list[str]] = {}
    problems: list[str] = []
    for (_, resource, verb), answer in zip(OPERATIONS, answers, strict=True):
        if isinstance(answer, ClusterError) and answer.status is None:
            problems = [str(answer)]
        elif isinstance(answer, ClusterError):
            failed.setdefault(str(answer), []).append(f"{verb} {resource}")
        elif not answer["allowed"]:
            reason = answer.get("evaluationError")
            (failed.setdefault(reason, []) if reason else missing).append(f"{verb} {resource}")
    if missing:
        problems.append(
            f"Missing permissions in namespace {api.namespace}: {', '.join(missing)}. "
            "Add the app's ServiceAccount to orchestrator.subjects of the b4-sandbox-infra chart."
        )
    return problems + [f"The access review failed for {', '.join(ops)}. {why}" for why, ops in failed.items()]


async def _review(api: Api, group: str, resource: str, verb: str) -> Object | ClusterError:
    resource, _, subresource = resource.partition("/")
    asked = {"group": group, "resource": resource, "subresource": subresource, "verb": verb}
    body = {"spec": {"resourceAttributes": {"namespace": api.namespace, **asked}}}
    try:
        review = await api.request("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", body)
    except ClusterError as error:
        return error
    status: Object = review["status"]
    return status


def _unenforced(policy: SandboxPolicy) -> list[str]:
    warnings = ["pids_limit is not enforced: set podPidsLimit on the kubelet of each node."]
    if policy.network == "deny":
        warnings.append(
            'network="deny" holds only if the network plugin enforces NetworkPolicy, which the API cannot '
            "confirm. Whatever the namespace's other policies allow stays open."
        )
    else:
        warnings.append(
            "network=\"allow\" leaves egress to the namespace's policies: the chart's allow only DNS."
        )
    if manifests.opened(policy):
        warnings.append("An allowlist with addresses also opens the cluster's DNS, which can carry data out.")
    if policy.disk_gb is not None:
        warnings.append("disk_gb is a storage request: it is a limit only if the StorageClass enforces it.")
    return warnings


class KubernetesSandbox:
    """Gives each thread a Pod, a volume at `/workspace` (1 GiB by default) and a NetworkPolicy.

    Args:
        image: It needs `/bin/sh`, `setsid` and the core utilities. Commands run in bash if it is there.
            The entry point is replaced.
        namespace: The `namespace.name` of the `b4-sandbox-infra` chart, whose Role has the verbs needed.
        storage_class: For new volumes. The default is the cluster's.
        startup_timeout_seconds: How long to wait for a Pod to start, or to stop.
        kubeconfig: With neither this nor `context`, an app in a Pod uses its ServiceAccount, and any other
            app the default kubeconfig.
        context: A context of the kubeconfig.
    """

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
        return await _preflight(self._api, policy, *self._objects("b4-preflight", policy))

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
