"""A ranked search, without the database: a store answers its probes.

Each word is looked up alone, so a rare word's records are all found, however common the others are. Only the
newest records of a common word are read, so those words are then looked up together. No step reads more rows
as a namespace grows.
"""

from collections.abc import Iterable, Sequence

from ..api.memory_store import MemoryQuery
from ..support.words import query_words
from .checking import milliseconds
from .ranking import Candidate, Ranking, idf, keeping
from .terms import term, whole_term

MAX_WORDS = 128
_MAX_PAIRED = 6

Probe = tuple[str, ...]


def is_ranked(query: MemoryQuery) -> bool:
    return bool(query.embedding or (query.query or "").strip())


class Search:
    def __init__(self, query: MemoryQuery, ranking: Ranking) -> None:
        self._query = query
        self._ranking = ranking
        distinct = query_words(query.query or "")[:MAX_WORDS]
        self._terms = [term(query.namespace, "word", word) for word in distinct]
        self._whole = whole_term(query.namespace, query.query or "")
        self._counts: dict[Probe, int] = {}
        self._found: dict[str, Candidate] = {}
        self.pool = max(ranking.candidate_pool, query.limit)

    def probes(self) -> list[Probe]:
        """What is still to look up. For each, `add` the newest `pool` records that have all of its terms."""
        wanted: list[Probe] = [(each,) for each in self._terms]
        common = [each for each in self._terms if self._counts.get((each,), 0) >= self.pool]
        if common:
            wanted += [(self._whole,), tuple(common)]
        if len(common) <= _MAX_PAIRED:
            wanted += [(one, other) for at, one in enumerate(common) for other in common[at + 1 :]]
        return [probe for probe in dict.fromkeys(wanted) if probe not in self._counts]

    def add(self, probe: Probe, found: Sequence[Candidate]) -> None:
        self._counts[probe] = len(found)
        self._found.update((candidate.id, candidate) for candidate in found)

    def best(self, nearest: Iterable[tuple[Candidate, float]] | None = None) -> list[str]:
        """The ids, best first. `nearest` has cosine similarities, and makes the search hybrid."""
        ranking, now = self._ranking, milliseconds(self._query.now)
        relevance = self._relevance()
        near = [(candidate, similarity) for candidate, similarity in nearest or () if similarity > 1e-6]
        similarity = {candidate.id: value for candidate, value in near}
        found = self._found | {candidate.id: candidate for candidate, _ in near}
        if near:
            fused = ranking.fused(relevance, similarity)
            scores = {id: ranking.hybrid_score(found[id], value, now) for id, value in fused.items()}
        else:
            scores = {id: ranking.keyword_score(found[id], value, now) for id, value in relevance.items()}
        ranked = sorted(scores, key=lambda id: (-scores[id], -found[id].updated_at, id))
        # Age may lower the closest match, but never hides it.
        kept = []
        if relevance and (ranking.keyword if near else ranking.relevance):
            kept.append(max(ranked, key=lambda id: (relevance.get(id, 0), self._whole in found[id].terms)))
        if near and ranking.vector:
            kept.append(max(ranked, key=lambda id: similarity.get(id, 0)))
        return keeping(kept, ranked, max(self._query.limit, 0))

    def _relevance(self) -> dict[str, float]:
        """Each candidate's share of the query's weight. A word that no record has weighs nothing."""
        having = {
            each: [id for id, candidate in self._found.items() if each in candidate.terms]
            for each in self._terms
        }
        weights = {each: idf(len(ids), len(self._found)) for each, ids in having.items() if ids}
        total = sum(weights.values())
        relevance = dict.fromkeys(self._found, 0.0)
        for each, weight in weights.items():
            for id in having[each]:
                relevance[id] += weight / total
        return relevance
