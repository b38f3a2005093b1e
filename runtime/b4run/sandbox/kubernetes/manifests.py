"""The three objects of a sandbox."""

import hashlib
import json
import math

from ...api.sandbox_provider import WORKSPACE, SandboxPolicy
from ...contract.addresses import cidr
from .api import Object

CONTAINER = "sandbox"
FINGERPRINT = "b4.run/spec"
REAPER_MARK = "b4.run/unreferenced-since"

# As process 1, a waiting shell reaps orphans and obeys SIGTERM. A bare `sleep` does neither.
_KEEPER = ["/bin/sh", "-c", "trap exit TERM; while :; do sleep 3600 & wait; done"]
_DNS = {
    "to": [{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "kube-system"}}}],
    "ports": [{"protocol": protocol, "port": 53} for protocol in ("UDP", "TCP")],
}


def _metadata(name: str) -> Object:
    return {"name": name, "labels": {"app.kubernetes.io/managed-by": "b4", "b4.run/sandbox": name}}


def claim(name: str, policy: SandboxPolicy, storage_class: str | None) -> Object:
    size = f"{math.ceil((policy.disk_gb or 1) * 1024)}Mi"
    spec: Object = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    if storage_class is not None:
        spec["storageClassName"] = storage_class
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": _metadata(name), "spec": spec}


def opened(policy: SandboxPolicy) -> dict[str, str]:
    """The range of each entry of the allowlist that has one. A NetworkPolicy knows no host names."""
    entries = policy.allowlist if policy.network == "deny" else ()
    return {entry: block for entry in entries if (block := cidr(entry))}


def network_policy(name: str, policy: SandboxPolicy, claim_uid: str) -> Object:
    spec: Object = {"podSelector": {"matchLabels": {"b4.run/sandbox": name}}, "policyTypes": ["Ingress"]}
    # Policies add up, so an egress rule for "allow" would undo the namespace's default of deny.
    if policy.network != "allow":
        spec["policyTypes"].append("Egress")
    if blocks := _blocks(policy):  # a rule with no destination would open them all
        spec["egress"] = [{"to": [{"ipBlock": {"cidr": block}} for block in blocks]}, _DNS]
    # With this owner, the cluster removes the policy when the reaper removes the volume.
    owner = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": name, "uid": claim_uid}
    metadata = _metadata(name) | {"ownerReferences": [owner]}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}


def pod(name: str, policy: SandboxPolicy, image: str) -> Object:
    uid, gid = policy.user
    identity = {
        "runAsNonRoot": uid != 0,
        "runAsUser": uid,
        "runAsGroup": gid,
        "fsGroup": gid,
        "fsGroupChangePolicy": "OnRootMismatch",
        "seccompProfile": {"type": "RuntimeDefault"},
    }
    spec = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "restartPolicy": "Always",  # running out of memory can end the whole container
        "terminationGracePeriodSeconds": 1,
        "securityContext": identity,
        "containers": [_container(policy, image)],
        "volumes": [
            {"name": "workspace", "persistentVolumeClaim": {"claimName": name}},
            {"name": "tmp", "emptyDir": {}},
            {"name": "run", "emptyDir": {}},
        ],
    }
    # Admission rewrites a spec, so a live Pod is compared by the hash of what was asked for.
    # The network is part of it, because a stricter NetworkPolicy need not end open connections.
    asked = json.dumps([spec, policy.network, _blocks(policy)], sort_keys=True)
    metadata = _metadata(name) | {"annotations": {FINGERPRINT: hashlib.sha256(asked.encode()).hexdigest()}}
    metadata["labels"]["b4.run/network"] = policy.network
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _blocks(policy: SandboxPolicy) -> list[str]:
    return sorted(set(opened(policy).values()))


def _container(policy: SandboxPolicy, image: str) -> Object:
    limits = {}
    if policy.memory_mb is not None:
        limits["memory"] = f"{policy.memory_mb}Mi"
    if policy.cpus is not None:
        limits["cpu"] = f"{max(1, round(policy.cpus * 1000))}m"
    env = {"HOME": WORKSPACE, **policy.env}
    return {
        "name": CONTAINER,
        "image": image,
        "command": _KEEPER,
        "workingDir": WORKSPACE,
        # The kubelet expands $(NAME) in a value, and reads $$ as one dollar sign.
        "env": [{"name": key, "value": env[key].replace("$", "$$")} for key in sorted(env)],
        "resources": {"limits": limits, "requests": limits},
        "securityContext": {
            "allowPrivilegeEscalation": not policy.no_new_privileges,
            "readOnlyRootFilesystem": policy.read_only_root_filesystem,
            "capabilities": {"drop": ["ALL"] if policy.drop_all_capabilities else []},
        },
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("workspace", "tmp", "run")],
    }
