"""`Memory`, which a route exports, and `Config(memory=...)`."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Required, TypedDict

from .auth import Principal

if TYPE_CHECKING:
    from langchain_core.embeddings import Embeddings
    from langchain_core.language_models import BaseChatModel

    from .memory_store import MemoryStore


@dataclass(frozen=True)
class Memory:
    """Export one as `memory` from a route's `memory.py`, to give its agent `remember` and `recall`.

    Attributes:
        kind: A new `semantic` or `procedural` record replaces one of the same identity. The others add up.
        scope: The dimensions that keep one namespace from another.
        schema: The type of a record's `data`: a pydantic model, a dataclass or a TypedDict.
        identity: The fields that say what a fact is about. The default is `subject` and `predicate`.
    """

    kind: Literal["semantic", "episodic", "procedural", "reflection"]
    scope: Sequence[Literal["workspace", "route", "tenant", "user", "agent"]]
    schema: type
    identity: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class ScopeContext:
    """What `resolve_scope` gets. A client chooses `params`, so they do not say who is calling."""

    route_id: str
    thread_id: str
    params: Mapping[str, Any]
    middleware: Mapping[str, Any]
    principal: Principal | None = None


class RecallWeights(TypedDict, total=False):
    relevance: float
    recency: float
    confidence: float


class Recall(TypedDict, total=False):
    weights: RecallWeights
    recency_half_life_seconds: float
    candidate_pool: int


class VectorWeights(TypedDict, total=False):
    keyword: float
    vector: float


class Vector(TypedDict, total=False):
    embedder: Required["Embeddings"]
    model_id: str  # tells its vectors from another embedder's; by default, from its class and model
    weights: VectorWeights
    rrf_k: float
    vector_k: int
    recency_weight: float
    confidence_weight: float


class Episodes(TypedDict, total=False):
    enabled: bool
    ttl_seconds: float
    cap: int
    include_failed_runs: bool
    embed: bool


class Consolidate(TypedDict, total=False):
    older_than_seconds: float
    min_batch_size: int
    max_batch_size: int
    source_ttl_seconds: float
    ttl_seconds: float


class Reflect(TypedDict, total=False):
    min_new_records: int
    max_records: int
    writes: Literal["candidate", "auto"]


class Distill(TypedDict, total=False):
    model: "str | BaseChatModel"
    provider: str
    max_batches: int
    consolidate: Consolidate
    reflect: Reflect


class MemorySettings(TypedDict, total=False):
    enabled: bool
    store: "MemoryStore | Callable[[], MemoryStore | Awaitable[MemoryStore]]"
    writes: Literal["off", "candidate", "auto", "ask"]
    index_max_entries: int
    resolve_scope: Callable[[ScopeContext], Mapping[str, Any] | Awaitable[Mapping[str, Any]]]
    recall: Recall
    vector: Vector
    episodes: Episodes
    distill: Distill
