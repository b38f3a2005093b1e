"""The rules over `Config(sandbox=...)`."""

import math
from collections.abc import Iterator, Mapping

from .addresses import is_destination
from .codes import Code
from .shapes import (
    FLAG,
    NAMES,
    UNKNOWN,
    Fault,
    Path,
    Problem,
    label,
    list_of,
    mapping_of,
    one_of,
    optional,
    record,
    satisfying,
    whole_number,
)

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
_NETWORK = record(mode=one_of("allow", "deny"), denylist=NAMES, allowlist=list_of(_DESTINATION))
_ID = satisfying(
    lambda value: type(value) is int and 0 < value < 2**31, "a whole number from 1 to 2147483647"
)
_IDS = record(uid=_ID, gid=_ID)
_NOT_ROOT = satisfying(lambda value: isinstance(value, bool), '`True`, `False` or `{"uid": ..., "gid": ...}`')


def _network(value: object, path: Path) -> Iterator[Fault]:
    yield from _NETWORK(value, path)
    # An empty list too, since it reads as "allow nothing".
    if isinstance(value, Mapping) and value.get("mode", "allow") == "allow" and "allowlist" in value:
        at = (*path, "allowlist")
        yield at, f"{label(at)} would close nothing in the mode `allow`", 'Add `"mode": "deny"`.'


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


_SANDBOX = record(
    provider=_PROVIDER,
    network=_network,
    env=mapping_of(_variable),
    resources=record(
        memory_mb=optional(whole_number(1)),
        cpus=optional(_POSITIVE),
        disk_gb=optional(_POSITIVE),
        timeout_seconds=_POSITIVE,
    ),
    security=record(
        drop_all_capabilities=FLAG,
        no_new_privileges=FLAG,
        read_only_root_filesystem=FLAG,
        run_as_non_root=_user,
        pids_limit=whole_number(1),
    ),
    idle_timeout_seconds=_POSITIVE,
)


def check_sandbox(sandbox: object, backends: object) -> list[Problem]:
    if sandbox is None:
        return []
    faults = list(_SANDBOX(sandbox, _AT))
    if isinstance(sandbox, Mapping):
        if "provider" not in sandbox:
            hint = 'Add `"provider": BubblewrapSandbox()`, from `b4run.sandbox`.'
            faults.append((_AT, "`sandbox` has no `provider`", hint))
        if isinstance(backends, Mapping) and backends:
            hint = "The sandbox holds the files and runs the commands. Remove one of them."
            faults.append((_AT, "`sandbox` and `backends` cannot both be set", hint))
    return [Problem(Code.SANDBOX_CONFIG, *fault) for fault in faults]
