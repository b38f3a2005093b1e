"""The rules over `Config(sandbox=...)`."""

import math
from collections.abc import Iterator, Mapping

from .codes import Code
from .shapes import (
    FLAG,
    NAMES,
    UNKNOWN,
    Fault,
    Path,
    Problem,
    label,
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


def _variable(value: object, path: Path) -> Iterator[Fault]:
    """The value is never shown: it may be a secret."""
    if not path[-1] or {"=", "\0"} & set(path[-1]):
        yield path, f"{path[-1]!r} cannot name a variable", "A name is not empty, and has no `=` or NUL."
    if value is not UNKNOWN and (not isinstance(value, str) or "\0" in value):
        yield path, f"{label(path)} cannot be a variable's value", "It must be a string without NUL."


_SANDBOX = record(
    provider=_PROVIDER,
    network=record(mode=one_of("allow", "deny"), denylist=NAMES),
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
        run_as_non_root=FLAG,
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
