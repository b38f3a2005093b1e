"""A memory, and its form as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from ..support.times import instant

Kind = Literal["semantic", "episodic", "procedural", "reflection"]
Status = Literal["candidate", "active", "superseded"]
SourceType = Literal["run", "user", "tool", "eval", "human"]


def now() -> datetime:
    return datetime.now(UTC)


class Source(NamedTuple):
    """What wrote a record, and its id."""

    type: SourceType
    id: str


class Embedding(NamedTuple):
    """A text's vector. It is compared only with vectors of the same model and length."""

    model: str  # only vectors of one model are compared
    vector: Sequence[float]


@dataclass(frozen=True, kw_only=True)
class MemoryRecord:
    """One memory.

    A store keeps times to the millisecond, takes a time with no zone as UTC, and replaces a lone surrogate
    with U+FFFD. It raises `ValueError` if `data` is not JSON, `confidence` is outside 0 to 1, or the id or
    the namespace is too long.

    Attributes:
        content: The text that the model is shown.
        data: The fields of the route's schema.
        status: Only an `active` record is recalled.
        supersedes: The ids of the records that it replaced.
        identity: The fields of `data` that say what a fact is about.
        effective_at: When the event happened, if not at `created_at`.
    """

    id: str
    namespace: str
    content: str
    kind: Kind = "semantic"
    data: Mapping[str, Any] = field(default_factory=dict)
    source: Source = Source("human", "")  # noqa: RUF009
    confidence: float = 1.0
    tags: Sequence[str] = ()
    status: Status = "active"
    supersedes: Sequence[str] = ()
    # The fields of `data` that say what a fact is about. Kept here, so that approval needs no route.
    identity: Sequence[str] = ()
    created_at: datetime = field(default_factory=now)
    updated_at: datetime = field(default_factory=now)
    effective_at: datetime | None = None
    expires_at: datetime | None = None

    @property
    def event_time(self) -> datetime:
        return self.effective_at or self.created_at

    def to_json(self) -> dict[str, Any]:
        """As it crosses a wire."""
        optional = {
            "supersedes": list(self.supersedes),
            "effectiveAt": self.effective_at and instant(self.effective_at),
            "expiresAt": self.expires_at and instant(self.expires_at),
        }
        return {
            "id": self.id,
            "kind": self.kind,
            "namespace": self.namespace,
            "content": self.content,
            "data": dict(self.data),
            "source": self.source._asdict(),
            "confidence": self.confidence,
            "tags": list(self.tags),
            "status": self.status,
            "createdAt": instant(self.created_at),
            "updatedAt": instant(self.updated_at),
            **{name: value for name, value in optional.items() if value},
        }
