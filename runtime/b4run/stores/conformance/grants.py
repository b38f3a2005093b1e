"""Checks of `grants`."""

import asyncio
from typing import Any

from ...api.store import Store
from ...support.assertions import same
from .samples import ODD


async def check_grants_are_kept_once_by_their_exact_key(store: Store) -> None:
    for _ in range(2):
        await store.grants.add(ODD, ODD * 500)
    same(list(await store.grants.patterns(ODD)), [ODD * 500], "a grant that was added twice")
    for other in ("nul ", ODD.upper(), "%"):
        same(list(await store.grants.patterns(other)), [], f"the grants of the key {other!r}")


async def check_no_grant_is_lost_to_another(store: Store) -> None:
    patterns = ["LS", "git status", "ls", "ls -l"]
    await asyncio.gather(*(store.grants.add("bash", each) for each in patterns * 3))
    same(sorted(await store.grants.patterns("bash")), patterns, "grants that were added at once")


async def check_grants_are_listed_and_revoked_if_the_store_can(store: Store) -> None:
    grants: Any = store.grants
    if not (hasattr(grants, "list_grants") and hasattr(grants, "revoke_grants")):
        return
    for key in (ODD, "bash", "user:a|bash"):
        for pattern in (ODD, "ls"):
            await grants.add(key, pattern)
    await grants.revoke_grants(["user:a|bash", "%", "absent"], None)
    await grants.revoke_grants([ODD], "ls")
    await grants.revoke_grants(["bash"], ODD)
    left = sorted(map(tuple, await grants.list_grants()))
    same(left, sorted([(ODD, ODD), ("bash", "ls")]), "the grants that were not revoked")
