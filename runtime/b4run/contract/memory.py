"""The rules over `Memory` and `Config(memory=...)`."""

import math
from collections.abc import Collection, Iterator, Mapping

from .codes import Code
from .hints import suggest
from .shapes import (
    FLAG,
    FUNCTION,
    MODEL,
    NAMES,
    SECONDS,
    TEXT,
    UNKNOWN,
    Fault,
    Problem,
    list_of,
    one_of,
    optional,
    record,
    satisfying,
    whole_number,
)

DIMENSIONS = ("workspace", "route", "tenant", "user", "agent")  # in a namespace's order
OWN_DIMENSIONS = ("workspace", "route")  # `resolve_scope` gives the others
KINDS = ("semantic", "episodic", "procedural", "reflection")
RECONCILED_KINDS = ("semantic", "procedural")
DEFAULT_IDENTITY = ("subject", "predicate")
ASGI_KEY = "b4.memories"  # in the scope that `src/api.py` gets: the function that opens the store
DEFAULT_EPISODE_CAP = 500  # in a namespace

_WEIGHT = satisfying(
    lambda value: type(value) in (int, float) and 0 <= value < math.inf,  # type: ignore[operator]
    "a number, zero or more",
)
_DURATION = satisfying(
    lambda value: type(value) in (int, float) and 0 < value <= 1e10,  # type: ignore[operator]
    "a number of seconds above zero, and under 300 years",
)
_COUNT = whole_number(1)
_MEMORY = record(
    kind=one_of(*KINDS),
    scope=list_of(one_of(*DIMENSIONS)),
    schema=satisfying(lambda value: isinstance(value, type), "a pydantic model, a dataclass or a TypedDict"),
    identity=optional(NAMES),
)
_SETTINGS = record(
    enabled=FLAG,
    store=satisfying(
        lambda value: callable(value) or hasattr(value, "commit"),
        "a MemoryStore, or a function that makes one",
    ),
    writes=one_of("off", "candidate", "auto", "ask"),
    index_max_entries=whole_number(0),
    resolve_scope=FUNCTION,
    recall=record(
        weights=record(relevance=_WEIGHT, recency=_WEIGHT, confidence=_WEIGHT),
        recency_half_life_seconds=_DURATION,
        candidate_pool=_COUNT,
    ),
    vector=record(
        embedder=satisfying(
            lambda value: hasattr(value, "aembed_query") and not isinstance(value, type),
            "an instance of a LangChain `Embeddings`",
        ),
        model_id=TEXT,
        weights=record(keyword=_WEIGHT, vector=_WEIGHT),
        rrf_k=_WEIGHT,
        vector_k=_COUNT,
        recency_weight=_WEIGHT,
        confidence_weight=_WEIGHT,
    ),
    episodes=record(enabled=FLAG, ttl_seconds=_DURATION, cap=_COUNT, include_failed_runs=FLAG, embed=FLAG),
    distill=record(
        model=MODEL,
        provider=TEXT,
        max_batches=_COUNT,
        consolidate=record(
            older_than_seconds=SECONDS,
            min_batch_size=_COUNT,
            max_batch_size=_COUNT,
            source_ttl_seconds=SECONDS,
            ttl_seconds=_DURATION,
        ),
        reflect=record(min_new_records=_COUNT, max_records=_COUNT, writes=one_of("candidate", "auto")),
    ),
)


def check_memory_settings(settings: object) -> list[Problem]:
    faults = list(optional(_SETTINGS)(settings, ("memory",)))
    vector = settings.get("vector") if isinstance(settings, Mapping) else None
    if isinstance(vector, Mapping) and "embedder" not in vector:
        hint = 'Add one, such as `"embedder": OpenAIEmbeddings()`.'
        faults.append((("memory", "vector"), "`memory.vector` has no `embedder`", hint))
    return [Problem(Code.MEMORY_CONFIG, *fault) for fault in faults]


def check_memory(options: Mapping[str, object], fields: Collection[str] | None) -> list[Problem]:
    """`fields` are the schema's, if they are known."""
    faults = list(_MEMORY(options, ()))
    faults += (
        ((), f"the memory has no `{name}`", 'Write `Memory(kind="semantic", scope=["route"], schema=Fact)`.')
        for name in ("kind", "scope", "schema")
        if name not in options
    )
    if options.get("scope") in ([], ()):
        faults.append((("scope",), "`scope` is empty", 'To share with every route, use `["workspace"]`.'))
    if fields is not None and options.get("kind") in RECONCILED_KINDS:
        faults += _identity_faults(options.get("identity"), fields)
    return [Problem(Code.MEMORY_CONFIG, *fault) for fault in faults]


def _identity_faults(identity: object, fields: Collection[str]) -> Iterator[Fault]:
    if identity in ([], ()):  # each new fact would replace all the others
        hint = f"Set `identity` to the fields that say what a fact is about, of: {', '.join(fields)}."
        yield ("identity",), "nothing tells one fact from another", hint
    elif isinstance(identity, list | tuple):
        for name in identity:
            if isinstance(name, str) and name not in fields:
                yield ("identity",), f"the schema has no field `{name}`", suggest(name, fields)


def identity_of(given: Collection[str] | None, fields: Collection[str]) -> tuple[str, ...]:
    """A schema without the usual fields is its own identity, so that no fact replaces an unrelated one."""
    if given:
        return tuple(given)
    return DEFAULT_IDENTITY if any(name in fields for name in DEFAULT_IDENTITY) else tuple(fields)


def unresolved(
    scope: Collection[object], has_resolver: object, has_principals: bool = False
) -> list[Problem]:
    """The dimensions that nothing could give a value. `user` is the principal's id by default."""
    given = (*OWN_DIMENSIONS, UNKNOWN, *(["user"] if has_principals else []))
    hint = 'Add `Config(memory={"resolve_scope": ...})`, a function that returns it.'
    hints = {"user": f"Sign callers in with `Config(auth=...)`. Or: {hint}"}
    return [
        Problem(
            Code.MEMORY_CONFIG,
            ("scope",),
            f"nothing gives a value to the dimension `{name}`",
            hints.get(str(name), hint),
        )
        for name in scope
        if not has_resolver and name not in given
    ]
