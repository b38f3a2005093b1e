"""The newest records that have given terms.

The planner cannot tell a rare term from a common one, and a wrong guess reads a whole namespace. So each
statement here leaves it no choice (`OFFSET 0` and `LIMIT` fence a subquery), and the cheapest is tried first.
"""

from collections.abc import Sequence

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
    indexed = f"(SELECT {_FILTERED} FROM {table} WHERE terms @@ probe OFFSET 0) AS hits WHERE {where.text}"
    recent = (
        f"(SELECT {_FILTERED} FROM {table} WHERE {where.text} {_NEWEST} LIMIT {_WINDOW * pool}) AS recent"
    )

    async def ask(which: Sequence[Probe], source: str) -> dict[Probe, list[Candidate]]:
        found: dict[Probe, list[Candidate]] = {probe: [] for probe in which}
        statement = (
            f"SELECT place, {CANDIDATE} FROM unnest(?::tsquery[]) WITH ORDINALITY AS probes (probe, place), "
            f"LATERAL (SELECT * FROM {source} LIMIT {pool}) AS found"
        )
        queries = [" & ".join(probe) for probe in which]
        for place, *candidate in await fetch(db, statement, queries, *where.values) if which else ():
            found[which[place - 1]].append(Candidate(*candidate))
        return found

    found = await ask(probes, indexed)  # all there is of a rare term
    common = [probe for probe in probes if len(found[probe]) == pool]
    found |= await ask(common, f"{recent} WHERE terms @@ probe {_NEWEST}")
    return found | await ask([probe for probe in common if len(found[probe]) < pool], f"{indexed} {_NEWEST}")
