"""Draws insights from the records of a namespace that no pass has read yet."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from ...api.memory import Reflect
from ...support.times import instant
from .. import BrowseQuery, Change, MemoryRecord, MemoryStore, Source
from .batches import Ask, Batch, DistillPlan, Oldest, Version, derived_id, walk_by_namespace

_SOURCE = Source("tool", "reflect")
# A record can arrive after a newer one: its writer was slow, or has another clock.
_LATENESS = timedelta(minutes=1)


class _Watermark:
    """How far a namespace has been read.

    It is a record of its own, so that it outlives the insights, and a superseded one, so that nothing
    recalls it. It goes by `updated_at`, because an old candidate that is approved today is new.
    """

    def __init__(self, namespace: str, record: MemoryRecord | None = None) -> None:
        self.namespace = namespace
        self.id = derived_id("watermark", namespace)
        self.record = record
        self._time = datetime.min.replace(tzinfo=UTC) + _LATENESS
        self._latest: set[Version] = set()  # near that time, only these have been read
        if record:
            self._time = datetime.fromisoformat(record.data["coveredUntil"])
            self._latest = {Version(datetime.fromisoformat(at), id) for at, id in record.data["latest"]}

    @classmethod
    async def read(cls, store: MemoryStore, namespace: str) -> "_Watermark":
        return cls(namespace, await store.get(cls(namespace).id))

    def covers(self, version: Version) -> bool:
        return version.time < self._time - _LATENESS or version in self._latest

    def moved_past(self, read: Sequence[Version], now: datetime) -> MemoryRecord:
        time = max(self._time, read[-1].time)
        latest = sorted(each for each in {*self._latest, *read} if each.time >= time - _LATENESS)
        return MemoryRecord(
            id=self.id,
            namespace=self.namespace,
            kind="reflection",
            status="superseded",
            content="How far reflection has read this namespace.",
            data={"coveredUntil": time.isoformat(), "latest": [[at.isoformat(), id] for at, id in latest]},
            source=_SOURCE,
            created_at=self.record.created_at if self.record else now,
            updated_at=now,
        )


async def plan_reflection(
    store: MemoryStore, settings: Reflect, prefix: str, limit: int, now: datetime
) -> DistillPlan:
    plan = DistillPlan(limit)
    size = settings.get("max_records", 100)
    mark, unread = _Watermark(""), Oldest(size)

    def end_namespace() -> None:
        if unread.count >= settings.get("min_new_records", 10):
            kept = unread.kept()
            plan.waiting += unread.count - len(kept)
            label = f"until {instant(kept[-1].time)}"
            plan.add(
                _Window(namespace=mark.namespace, label=label, sources=kept, mark=mark, settings=settings)
            )

    query = BrowseQuery(namespace_prefix=prefix, kind=["semantic", "episodic"], status="active", now=now)
    async for record in walk_by_namespace(store, query):
        if record.namespace != mark.namespace:
            end_namespace()
            mark, unread = await _Watermark.read(store, record.namespace), Oldest(size)
        version = Version(record.updated_at, record.id)
        # Of the records written during this walk, it sees only some. The watermark must not pass the rest.
        if version.time <= now and not mark.covers(version):
            unread.add(version)
    end_namespace()
    return plan


@dataclass(frozen=True, kw_only=True)
class _Window(Batch):
    mark: _Watermark
    settings: Reflect

    async def is_due(self, store: MemoryStore) -> bool:
        return await store.get(self.mark.id) == self.mark.record

    async def derive(self, sources: Sequence[MemoryRecord], ask: Ask, now: datetime) -> Change:
        from .prompts import find_insights

        moved = self.mark.moved_past(self.sources, now)
        ids = [each.id for each in sources]
        found = {each.insight: each for each in await find_insights(sources, ask)}
        insights = [
            MemoryRecord(
                id=derived_id("insight", self.namespace, self.sources, text),
                namespace=self.namespace,
                kind="reflection",
                status="active" if self.settings.get("writes") == "auto" else "candidate",
                content=text,
                data={"insight": text, "coveredUntil": moved.data["coveredUntil"], "derivedFrom": ids},
                source=_SOURCE,
                confidence=each.confidence,
                tags=each.tags,
                created_at=now,
                updated_at=now,
            )
            for text, each in found.items()
        ]
        return Change(
            namespace=self.namespace,
            put=[*insights, moved],
            unchanged=[self.mark.record] if self.mark.record else [],
            absent=[] if self.mark.record else [self.mark.id],
        )
