"""The rules over an agent's `subagents` and `delegation` options."""

from collections.abc import Iterator, Mapping

from .capabilities import NAME, NAME_HINT
from .hints import suggest
from .shapes import (
    FUNCTION,
    TEXT,
    UNKNOWN,
    Fault,
    Path,
    label,
    mapping_of,
    one_of,
    optional,
    record,
    satisfying,
)

_ACTIONS = ("allow", "deny", "approve", "constrain")
_RULE = record(action=one_of(*_ACTIONS), reason=optional(TEXT), predicate=FUNCTION)
_SUBAGENTS = optional(
    mapping_of(
        satisfying(
            lambda value: hasattr(value, "delegation") and not isinstance(value, type),
            "the `agent` of another route, imported from its `index.py`",
        )
    )
)


def _rule(rule: object, path: Path) -> Iterator[Fault]:
    faults = list(_RULE(rule, path))
    yield from faults
    if faults or not isinstance(rule, Mapping):
        return
    action = rule.get("action")
    if action is None:
        yield path, f"{label(path)} has no `action`", f"Add one of: {', '.join(_ACTIONS)}."
    elif action == "constrain" and "predicate" not in rule:
        yield path, f"{label(path)} has no `predicate`", "Add the function that decides each dispatch."
    elif action not in ("constrain", UNKNOWN) and "predicate" in rule:
        hint = 'Remove it, or make the action "constrain".'
        yield (*path, "predicate"), f"a rule whose action is {action!r} never calls its `predicate`", hint


_DELEGATION = optional(record(default=one_of("allow", "deny", "approve"), rules=mapping_of(_rule)))


def delegation_faults(subagents: object, delegation: object) -> Iterator[Fault]:
    yield from _SUBAGENTS(subagents, ("subagents",))
    yield from _DELEGATION(delegation, ("delegation",))
    if not isinstance(subagents, Mapping | None):
        return
    names = [name for name in subagents or () if isinstance(name, str)]
    for name in names:
        if not NAME.fullmatch(name):
            yield ("subagents", name), f"a subagent cannot be named {name!r}", NAME_HINT
    rules = delegation.get("rules") if isinstance(delegation, Mapping) else None
    for name in rules if isinstance(rules, Mapping) else ():
        if isinstance(name, str) and name not in names:
            hint = suggest(name, names, "Import the child's `agent`, and give it this key in `subagents=`.")
            yield ("delegation", "rules", name), f"no subagent is registered as {name!r}", hint
