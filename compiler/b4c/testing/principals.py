"""The ways in which a test can name a principal."""

from collections.abc import Mapping
from typing import Any

from b4run.api.auth import Principal

Who = Principal | str | Mapping[str, Any] | None  # a string is an id, and a mapping has the fields


def as_principal(who: Who) -> Principal | None:
    if isinstance(who, Principal | None):
        return who
    if isinstance(who, str):
        return Principal(who)
    if isinstance(who, Mapping) and "id" in who and who.keys() <= {"id", "roles", "claims"}:
        return Principal(**who)
    raise ValueError("`principal` must be an id, a `Principal`, or a mapping of `id`, `roles` and `claims`")
