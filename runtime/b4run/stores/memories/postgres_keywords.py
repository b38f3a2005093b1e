"""The newest records that have given terms.

The planner cannot tell a rare term from a common one, and a wrong guess reads a whole namespace. So it gets
no choice: a common term is found among the newest records, and any other through the index, which `OFFSET 0`
fences.
"""

from collections.abc import Sequence
from typing import Any

from ...memory.ranking import Candidate
from ...memory.searching import Probe
from ...memory.sql import Where
from ..postgres.pool import Connection
from .postgres_tables import fetch

CANDIDATE = "id, updated_at, confidence, terms::text"

_FILTERED = "id, updated_at, confidence, terms, namespace, status, kind, tags, event_at, expires_at"
_NEWEST = "ORDER BY updated_at DESC, id"
_WINDOW = 8  # pools


async def look_up(
    db: Connection, table: str, probes: Sequence[Probe], where: Where, pool: int
) -> dict[Probe, list[Candidate]]:
    recent = (
        f"WITH recent AS MATERIALIZED (SELECT id, updated_at, confidence, terms FROM {table} "
        f"WHERE {where.text} {_NEWEST} LIMIT {_WINDOW * pool}) "
        + _for_each("recent WHERE terms @@ probe", pool)
    )
    async with db.transaction():
        await db.execute("SET LOCAL enable_sort = off")  # even before the table has statistics
        found = _sorted_out(probes, await fetch(db, recent, *where.values, _queries(probes)))
    if rarer := [probe for probe in probes if len(found[probe]) < pool]:
        hits = f"(SELECT {_FILTERED} FROM {table} WHERE terms @@ probe OFFSET 0) AS hits"
        indexed = _for_each(f"{hits} WHERE {where.text} {_NEWEST}", pool)
        found |= _sorted_out(rarer, await fetch(db, indexed, _queries(rarer), *where.values))
    return found


def _for_each(source: str, pool: int) -> str:
    return (
        f"SELECT place, {CANDIDATE} FROM unnest(?::tsquery[]) WITH ORDINALITY AS probes (probe, place), "
        f"LATERAL (SELECT * FROM {source} LIMIT {pool}) AS found"
    )


def _queries(probes: Sequence[Probe]) -> list[str]:
    return [" & ".join(probe) for probe in probes]


def _sorted_out(probes: Sequence[Probe], rows: Sequence[Any]) -> dict[Probe, list[Candidate]]:
    found: dict[Probe, list[Candidate]] = {probe: [] for probe in probes}
    for place, *candidate in rows:
        found[probes[place - 1]].append(Candidate(*candidate))
    return found
