"""Which candidates a search returns, and in what order."""

import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self


class Candidate(NamedTuple):
    id: str
    updated_at: int
    confidence: float
    terms: Container[str]


@dataclass(frozen=True, kw_only=True)
class Ranking:
    relevance: float = 0.6
    recency: float = 0.3
    confidence: float = 0.1
    recency_half_life_seconds: float = 14 * 24 * 3600
    candidate_pool: int = 256
    keyword: float = 1
    vector: float = 1
    rrf_k: float = 60
    vector_k: int = 64
    recency_weight: float = 0.3
    confidence_weight: float = 0.1

    @classmethod
    def of(cls, settings: Mapping[str, Any] | None) -> Self:
        """From `Config.memory`."""
        given: dict[str, Any] = {}
        for name in ("recall", "vector"):
            section = (settings or {}).get(name) or {}
            given |= {**section, **section.get("weights", {})}
        return cls(**{name: value for name, value in given.items() if name in cls.__dataclass_fields__})

    def keyword_score(self, candidate: Candidate, relevance: float, now: int) -> float:
        return (
            self.relevance * relevance
            + self.recency * self._freshness(candidate, now)
            + self.confidence * candidate.confidence
        )

    def fused(self, relevance: Mapping[str, float], similarity: Mapping[str, float]) -> dict[str, float]:
        """Reciprocal rank fusion. Equal scores share a rank."""
        fused: dict[str, float] = {}
        for weight, scores in ((self.keyword, relevance), (self.vector, similarity)):
            ranks: dict[float, int] = {}
            for rank, id in enumerate(sorted(scores, key=lambda id: -scores[id]) if weight else (), 1):
                fused[id] = fused.get(id, 0) + weight / (self.rrf_k + ranks.setdefault(scores[id], rank))
        return fused

    def hybrid_score(self, candidate: Candidate, fused: float, now: int) -> float:
        recency = self.recency_weight * self._freshness(candidate, now)
        return fused * (1 + recency + self.confidence_weight * candidate.confidence)

    def _freshness(self, candidate: Candidate, now: int) -> float:
        return math.pow(0.5, max(0, now - candidate.updated_at) / 1000 / self.recency_half_life_seconds)


def idf(having: int, total: int) -> float:
    return math.log(1 + (total - having + 0.5) / (having + 0.5))


def keeping(kept: Sequence[str], ranked: Sequence[str], limit: int) -> list[str]:
    """The top of `ranked`, with room made at its end for `kept`. First place stays."""
    chosen = {*list(dict.fromkeys([*ranked[:1], *kept, *ranked[:limit]]))[:limit]}
    return [id for id in ranked if id in chosen]
