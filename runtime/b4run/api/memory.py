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
        kind: A new `semantic` (fact) or `procedural` record supersedes one of the same identity.
            `episodic` and `reflection` records add up.
        scope: The dimensions that keep one namespace from another.
        schema: The type of a record's `data`: a pydantic model, a dataclass or a TypedDict.
        identity: The fields that say what a record is about. The default is `subject` and `predicate`.
            With neither in the schema it is all the fields, so nothing is ever replaced.
    """

    kind: Literal["semantic", "episodic", "procedural", "reflection"]
    scope: Sequence[Literal["workspace", "route", "tenant", "user", "agent"]]
    schema: type
    identity: Sequence[str] | None = None


@dataclass(frozen=True, kw_only=True)
class ScopeContext:
    """What `resolve_scope` gets. A client chooses `thread_id` and `params`, so do not trust them."""

    route_id: str
    thread_id: str
    params: Mapping[str, Any]
    middleware: Mapping[str, Any]
    principal: Principal | None = None


class RecallWeights(TypedDict, total=False):
    """A record's score is the weighted sum of three signals, each from 0 to 1. Ties go to the newer
    record.

    Attributes:
        relevance: The share of the query's words that it has, each weighted by its IDF. 0.6 by default.
        recency: How lately it was updated. 0.3 by default.
        confidence: The record's own. 0.1 by default.
    """

    relevance: float
    recency: float
    confidence: float


class Recall(TypedDict, total=False):
    """How the built-in stores rank records by their words.

    Attributes:
        weights: What each signal counts for.
        recency_half_life_seconds: The age at which recency halves, 14 days by default.
        candidate_pool: How many of the newest records are ranked for each word, 256 by default. Common
            words are also looked up together, so an old exact match is still found.
    """

    weights: RecallWeights
    recency_half_life_seconds: float
    candidate_pool: int


class VectorWeights(TypedDict, total=False):
    """What the keyword ranking and the vector ranking count for. Each is 1 by default."""

    keyword: float
    vector: float


class Vector(TypedDict, total=False):
    """Hybrid recall, which fuses the keyword and vector rankings by reciprocal rank.

    Each ranking adds `weight / (rrf_k + rank)` to a record's score, and the sum is multiplied by `1 +
    recency_weight * recency + confidence_weight * confidence`.

    Attributes:
        embedder: Any LangChain `Embeddings`.
        model_id: Only vectors of one id are compared. By default it comes from the embedder's class and
            model.
        weights: What each ranking counts for.
        rrf_k: 60 by default.
        vector_k: How many of the nearest records are ranked, 64 by default.
        recency_weight: 0.3 by default.
        confidence_weight: 0.1 by default.
    """

    embedder: Required["Embeddings"]
    model_id: str
    weights: VectorWeights
    rrf_k: float
    vector_k: int
    recency_weight: float
    confidence_weight: float


class Episodes(TypedDict, total=False):
    """Records each run, with `input`, `outcome`, `toolsUsed`, `durationMs`, `threadId` and `runId` as
    data.

    A subagent's work is part of its parent's episode. A failure to record is logged, and does not fail the
    run.

    Attributes:
        enabled: False by default. `"writes": "off"` also turns episodes off.
        ttl_seconds: From the run's start, 30 days by default.
        cap: The most episodes in a namespace, 500 by default. The oldest go first. Summaries, and episodes
            from `remember`, count too.
        include_failed_runs: True by default.
        embed: Whether the embedder is called for each episode. False by default.
    """

    enabled: bool
    ttl_seconds: float
    cap: int
    include_failed_runs: bool
    embed: bool


class Consolidate(TypedDict, total=False):
    """How `b4c memory consolidate` sums up the episodes of one namespace and ISO week (UTC).

    Attributes:
        older_than_seconds: Newer episodes are left alone. 7 days by default.
        min_batch_size: A week with fewer episodes is left alone. 5 by default.
        max_batch_size: A week with more is split. 50 by default.
        source_ttl_seconds: The longest that superseded episodes stay, 7 days by default.
        ttl_seconds: When summaries expire. By default they never do.
    """

    older_than_seconds: float
    min_batch_size: int
    max_batch_size: int
    source_ttl_seconds: float
    ttl_seconds: float


class Reflect(TypedDict, total=False):
    """How `b4c memory reflect` draws insights. A pass does one batch for each namespace.

    Attributes:
        min_new_records: A namespace with fewer unread records is left alone. 10 by default.
        max_records: The most records in a batch, oldest first. 100 by default.
        writes: `candidate` by default. `auto` makes insights active without review.
    """

    min_new_records: int
    max_records: int
    writes: Literal["candidate", "auto"]


class Distill(TypedDict, total=False):
    """The passes that have a model condense memories.

    Attributes:
        model: As for an agent. The default is `gpt-5-mini`, which needs `langchain-openai`.
        provider: The model's provider, if its id does not tell.
        max_batches: The most batches in a pass, oldest first. 5 by default.
        consolidate: How episodes are summed up.
        reflect: How insights are drawn.
    """

    model: "str | BaseChatModel"
    provider: str
    max_batches: int
    consolidate: Consolidate
    reflect: Reflect


class MemorySettings(TypedDict, total=False):
    """`Config(memory=...)`, which applies to every route that has a `memory.py`.

    Attributes:
        enabled: False takes the tools, the index and episodes from every route.
        store: A store of your own, or a function, sync or async, that returns one.
        writes: What `remember` does. `candidate`, the default, stores a record for review. `auto` makes it
            active, `ask` does so but asks before it replaces one, and `off` takes the tool away.
        index_max_entries: How many of the latest active records the model is shown. 20 by default, 0 for
            none.
        resolve_scope: Returns values for the scope's dimensions, each a string, an integer or a UUID. It
            is called for each model call and each use of the tools, so keep it cheap.
        recall: How records are ranked by their words.
        vector: Adds search by meaning.
        episodes: Records each run.
        distill: The settings of `b4c memory consolidate` and `reflect`.
    """

    enabled: bool
    store: "MemoryStore | Callable[[], MemoryStore | Awaitable[MemoryStore]]"
    writes: Literal["off", "candidate", "auto", "ask"]
    index_max_entries: int
    resolve_scope: Callable[[ScopeContext], Mapping[str, Any] | Awaitable[Mapping[str, Any]]]
    recall: Recall
    vector: Vector
    episodes: Episodes
    distill: Distill
