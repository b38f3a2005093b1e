"""The rules over `Config(sandbox=...)`."""

import math
from collections.abc import Iterator, Mapping, Sequence

from ..contract.addresses import cidr, is_destination
from ..contract.codes import Code
from ..contract.shapes import UNKNOWN, Fault, Path, Problem, label, list_of, mapping_of, satisfying, shape_of
from .sandbox import Network, Resources, SandboxSettings, Security, User

LIST_OF_MODE = {"allow": "denylist", "deny": "allowlist"}
_AT = ("sandbox",)
_POSITIVE = satisfying(
    lambda value: isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf,
    "a number above zero",
)
_PROVIDER = satisfying(
    lambda value: (
        not isinstance(value, type)
        and all(callable(getattr(value, name, None)) for name in ("acquire", "release", "destroy"))
    ),
    "an instance of a provider, such as `BubblewrapSandbox()` from `b4run.sandbox`",
)
_DESTINATION = satisfying(
    is_destination, 'an address, a host name, or a range such as "10.0.0.0/8", with no scheme or port'
)
_NETWORK = shape_of(Network, allowlist=list_of(_DESTINATION))
_ID = satisfying(
    lambda value: type(value) is int and 0 < value < 2**31, "a whole number from 1 to 2147483647"
)
_IDS = shape_of(User, uid=_ID, gid=_ID)
_NOT_ROOT = satisfying(lambda value: isinstance(value, bool), '`True`, `False` or `{"uid": ..., "gid": ...}`')


def _network(value: object, path: Path) -> Iterator[Fault]:
    yield from _NETWORK(value, path)
    if not isinstance(value, Mapping):
        return
    # An empty list too, since it reads as "allow nothing".
    if value.get("mode") == "allow" and "allowlist" in value:
        at = (*path, "allowlist")
        yield at, f"{label(at)} would close nothing in the mode `allow`", 'Write `"mode": "deny"`.'
    if not _known_entries(value.get("denylist")):
        return
    at = (*path, "denylist")
    if "mode" not in value:
        hint = (
            'Remove it to keep the network closed. With a provider that enforces it, add `"mode": "allow"`.'
        )
        yield at, f"{label(at)} is for the mode `allow`, and the default is `deny`", hint
    elif value["mode"] == "deny" and _known_entries(value.get("allowlist")):
        hint = "Remove it, and leave those addresses out of the allowlist."
        yield at, f"{label(at)} takes nothing away from an allowlist", hint


def _known_entries(entries: object) -> list[str]:
    return [each for each in entries if isinstance(each, str)] if isinstance(entries, list | tuple) else []


def _user(value: object, path: Path) -> Iterator[Fault]:
    if not isinstance(value, Mapping):
        yield from _NOT_ROOT(value, path)
        return
    yield from _IDS(value, path)
    if not {"uid", "gid"} <= value.keys():
        yield path, f"{label(path)} needs both `uid` and `gid`", "`True` stands for 1000 and 1000."


def _variable(value: object, path: Path) -> Iterator[Fault]:
    """The value is never shown: it may be a secret."""
    if not path[-1] or {"=", "\0"} & set(path[-1]):
        yield path, f"{path[-1]!r} cannot name a variable", "A name is not empty, and has no `=` or NUL."
    if value is not UNKNOWN and (not isinstance(value, str) or "\0" in value):
        yield path, f"{label(path)} cannot be a variable's value", "It must be a string without NUL."


_SANDBOX = shape_of(
    SandboxSettings,
    provider=_PROVIDER,
    network=_network,
    env=mapping_of(_variable),
    resources=shape_of(Resources, cpus=_POSITIVE, disk_gb=_POSITIVE, timeout_seconds=_POSITIVE),
    security=shape_of(Security, run_as_non_root=_user),
    idle_timeout_seconds=_POSITIVE,
)


def check_sandbox(sandbox: object, backends: object) -> list[Problem]:
    faults = list(_SANDBOX(sandbox, _AT))
    if isinstance(sandbox, Mapping):
        if "provider" not in sandbox:
            hint = 'Add `"provider": BubblewrapSandbox()`, from `b4run.sandbox`.'
            faults.append((_AT, "`sandbox` has no `provider`", hint))
        if isinstance(backends, Mapping) and backends:
            hint = "The sandbox holds the files and runs the commands. Remove one of them."
            faults.append((_AT, "`sandbox` and `backends` cannot both be set", hint))
    return [Problem(Code.SANDBOX_CONFIG, *fault) for fault in faults]


def opens_address(kind: str, entry: str) -> bool:
    """What a Kubernetes NetworkPolicy can enforce. It knows no host names, and no rule of it denies."""
    return kind == "allowlist" and cidr(entry) is not None


def refusal(provider: str, kind: str, entries: Sequence[str]) -> tuple[str, str]:
    """The message and the hint for entries of a list that the provider cannot enforce."""
    hint = (
        'Use the mode "deny", or remove the list and block them outside the sandbox.'
        if kind == "denylist"
        else "Remove them. Of the built-in providers only KubernetesSandbox opens any: addresses and ranges."
    )
    return f"{provider} cannot enforce the {kind} for {', '.join(entries)}", hint


def check_built_in_lists(provider: str | None, sandbox: object) -> list[Problem]:
    """For the compiler, which knows b4run's providers by their names. Start-up asks the provider itself."""
    network = sandbox.get("network") if isinstance(sandbox, Mapping) else None
    if not provider or not isinstance(network, Mapping) or any(_network(network, _AT)):
        return []
    if not (kind := LIST_OF_MODE.get(network.get("mode", "deny"))):
        return []
    opens = provider in ("KubernetesSandbox", "FakeSandbox")
    entries = [
        each for each in _known_entries(network.get(kind)) if not (opens and opens_address(kind, each))
    ]
    at = (*_AT, "network", kind)
    return [Problem(Code.SANDBOX_CONFIG, at, *refusal(provider, kind, entries))] if entries else []
