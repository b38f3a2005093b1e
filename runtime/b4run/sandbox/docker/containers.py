"""A policy as the bodies of the Engine API's `POST /containers/create`."""

import hashlib
import json
from typing import Any

from ..provider import WORKSPACE, SandboxPolicy

NAME_LABEL = "b4.sandbox"
SETTINGS_LABEL = "b4.settings"

# chown changes a folder after its contents, so one that was interrupted is done again.
_TAKE_OVER = '[ "$(stat -c %u:%g "$2")" = "$1" ] || chown -hR "$1" "$2"'


def sandbox(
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
    body["Labels"][SETTINGS_LABEL] = hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
    return body


def volume_owner(name: str, image_id: str, policy: SandboxPolicy, *, runtime: str | None) -> dict[str, Any]:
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
        "Labels": {NAME_LABEL: name},
        "Healthcheck": {"Test": ["NONE"]},
        "HostConfig": {"Mounts": [volume], "Runtime": runtime or ""},
    }
