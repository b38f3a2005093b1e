"""The preflight: access reviews, then a dry run of the three objects."""

import asyncio
import uuid

from ..provider import Preflight, SandboxPolicy
from . import manifests
from .api import CLAIMS, PODS, POLICIES, Api, ClusterError, Object, over_quota

# Every request that the provider makes, as (group, resource, verb).
OPERATIONS = (
    *(("", "pods", verb) for verb in ("create", "get", "delete")),
    *(("", "pods/exec", verb) for verb in ("create", "get")),
    *(("", "persistentvolumeclaims", verb) for verb in ("create", "get", "patch", "delete")),
    *(("networking.k8s.io", "networkpolicies", verb) for verb in ("create", "get", "update", "delete")),
)


async def preflight(api: Api, policy: SandboxPolicy, claim: Object, pod: Object) -> Preflight:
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
