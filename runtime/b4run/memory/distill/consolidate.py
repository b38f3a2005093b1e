"""Replaces a week's old episodes with one summary."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta

from ...api.memory import Consolidate
from ...support.times import instant
from .. import BrowseQuery, Change, MemoryRecord, MemoryStore, Source
from .batches import Ask, Batch, DistillPlan, Oldest, Version, derived_id, walk_by_namespace

_WEEK = 7 * 24 * 60 * 60
_SOURCE = Source("tool", "consolidate")


async def plan_consolidation(
    store: MemoryStore, settings: Consolidate, prefix: str, limit: int, now: datetime
) -> DistillPlan:
    plan = DistillPlan(limit)
    size = settings.get("max_batch_size", 50)
    namespace = ""
    weeks: dict[str, Oldest] = defaultdict(lambda: Oldest(size * limit))

    def end_namespace() -> None:
        for week, group in weeks.items():
            if group.count >= settings.get("min_batch_size", 5):
                kept = group.kept()
                plan.waiting += group.count - len(kept)
                for start in range(0, len(kept), size):
                    sources = kept[start : start + size]
                    plan.add(_Week(namespace=namespace, label=week, sources=sources, settings=settings))
        weeks.clear()

    until = now - timedelta(seconds=settings.get("older_than_seconds", _WEEK))
    query = BrowseQuery(namespace_prefix=prefix, kind="episodic", status="active", until=until, now=now)
    async for record in walk_by_namespace(store, query):
        if record.namespace != namespace:
            end_namespace()
            namespace = record.namespace
        if record.source != _SOURCE:
            year, number, _ = record.event_time.astimezone(UTC).isocalendar()
            weeks[f"{year}-W{number:02}"].add(Version(record.event_time, record.id))
    end_namespace()
    return plan


@dataclass(frozen=True, kw_only=True)
class _Week(Batch):
    settings: Consolidate

    async def derive(self, sources: Sequence[MemoryRecord], ask: Ask, now: datetime) -> Change:
        from .prompts import summarize  # pydantic is slow to import, and most passes have nothing to do

        ids = [each.id for each in sources]
        # Just after its sources, so that the cap on episodes takes them first.
        end = sources[-1].event_time + timedelta(milliseconds=1)
        ttl = self.settings.get("ttl_seconds")
        summary = MemoryRecord(
            id=derived_id("summary", self.namespace, ids),
            namespace=self.namespace,
            kind="episodic",
            content=await summarize(sources, ask),
            data={
                "period": {"since": instant(sources[0].event_time), "until": instant(end)},
                "sourceCount": len(ids),
                "derivedFrom": ids,
            },
            source=_SOURCE,
            tags=["consolidated"],
            supersedes=ids,
            created_at=now,
            updated_at=now,
            effective_at=end,
            expires_at=now + timedelta(seconds=ttl) if ttl else None,
        )
        last = now + timedelta(seconds=self.settings.get("source_ttl_seconds", _WEEK))
        superseded = (
            replace(each, status="superseded", updated_at=now, expires_at=min(each.expires_at or last, last))
            for each in sources
        )
        return Change(namespace=self.namespace, put=[summary, *superseded])
