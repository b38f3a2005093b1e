"""The three objects of a sandbox."""

import hashlib
import json
import math

from ..provider import SandboxPolicy
from .api import Object

CONTAINER = "sandbox"
FINGERPRINT = "b4.run/spec"
REAPER_MARK = "b4.run/unreferenced-since"

# As process 1, a waiting shell reaps orphans and obeys SIGTERM. A bare `sleep` does neither.
_KEEPER = ["/bin/sh", "-c", "trap exit TERM; while :; do sleep 3600 & wait; done"]


def _metadata(name: str) -> Object:
    return {"name": name, "labels": {"app.kubernetes.io/managed-by": "b4", "b4.run/sandbox": name}}


def claim(name: str, policy: SandboxPolicy, storage_class: str | None) -> Object:
    size = f"{math.ceil((policy.disk_gb or 1) * 1024)}Mi"
    spec: Object = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}}
    if storage_class is not None:
        spec["storageClassName"] = storage_class
    return {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": _metadata(name), "spec": spec}


def network_policy(name: str, policy: SandboxPolicy, claim_uid: str) -> Object:
    spec: Object = {"podSelector": {"matchLabels": {"b4.run/sandbox": name}}, "policyTypes": ["Ingress"]}
    # Policies add up, so an egress rule for "allow" would undo the namespace's default of deny.
    if policy.network != "allow":
        spec["policyTypes"].append("Egress")
    # With this owner, the cluster removes the policy when the reaper removes the volume.
    owner = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "name": name, "uid": claim_uid}
    metadata = _metadata(name) | {"ownerReferences": [owner]}
    return {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec}


def pod(name: str, policy: SandboxPolicy, image: str, user: tuple[int, int]) -> Object:
    identity: Object = {"seccompProfile": {"type": "RuntimeDefault"}}
    if policy.run_as_non_root:
        uid, gid = user
        identity |= {"runAsNonRoot": True, "runAsUser": uid, "runAsGroup": gid}
        identity |= {"fsGroup": gid, "fsGroupChangePolicy": "OnRootMismatch"}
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
    asked = json.dumps([spec, policy.network], sort_keys=True)
    metadata = _metadata(name) | {"annotations": {FINGERPRINT: hashlib.sha256(asked.encode()).hexdigest()}}
    metadata["labels"]["b4.run/network"] = policy.network
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _container(policy: SandboxPolicy, image: str) -> Object:
    limits = {}
    if policy.memory_mb is not None:
        limits["memory"] = f"{policy.memory_mb}Mi"
    if policy.cpus is not None:
        limits["cpu"] = f"{max(1, round(policy.cpus * 1000))}m"
    env = {"HOME": "/tmp", **policy.env}
    return {
        "name": CONTAINER,
        "image": image,
        "command": _KEEPER,
        "workingDir": "/workspace",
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
