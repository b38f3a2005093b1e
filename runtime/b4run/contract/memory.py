"""The rules over a route's `Memory`."""

from collections.abc import Collection, Iterator, Mapping

from .codes import Code
from .hints import suggest
from .shapes import (
    NAMES,
    UNKNOWN,
    Fault,
    Problem,
    list_of,
    one_of,
    optional,
    record,
    satisfying,
)

DIMENSIONS = ("workspace", "route", "tenant", "user", "agent")  # in a namespace's order
OWN_DIMENSIONS = ("workspace", "route")  # `resolve_scope` gives the others
KINDS = ("semantic", "episodic", "procedural", "reflection")
RECONCILED_KINDS = ("semantic", "procedural")
DEFAULT_IDENTITY = ("subject", "predicate")
ASGI_KEY = "b4.memories"  # in the scope that `src/api.py` gets: the function that opens the store
DEFAULT_EPISODE_CAP = 500  # in a namespace

_MEMORY = record(
    kind=one_of(*KINDS),
    scope=list_of(one_of(*DIMENSIONS)),
    schema=satisfying(lambda value: isinstance(value, type), "a pydantic model, a dataclass or a TypedDict"),
    identity=optional(NAMES),
)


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
