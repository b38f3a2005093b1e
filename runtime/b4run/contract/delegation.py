"""The rules over subagents: the `subagents` and `delegation` options, and the names that a parent uses."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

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

MAX_DEPTH = 3  # of subagents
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


class NamingFault(NamedTuple):
    key: str | None  # in `subagents=`; None if the fault is in the folder of `child`
    message: str
    hint: str
    child: str = ""


def registration_fault(key: str, exporters: Sequence[str]) -> NamingFault:
    """For a registered `Agent` that is not exactly one route's. `exporters` are the ids of its routes."""
    if exporters:
        message = f"{key!r} could mean `{exporters[0]}` or `{exporters[1]}`, which export the same `Agent`"
        return NamingFault(key, message, "Give each route an `Agent(...)` of its own.")
    hint = "Export it as `agent` from a route's `index.py`, and import it from there."
    return NamingFault(key, f"the subagent {key!r} is no route's agent", hint)


def name_subagents(
    registered: Sequence[tuple[str, str]], folders: Mapping[str, str]
) -> tuple[dict[str, str], list[NamingFault]]:
    """The name that the parent's model knows each child by, by the child's route id, and any faults.

    `registered` pairs each key of `subagents=` with a route id. `folders` has the ids by folder name.
    A key replaces the folder's name, so that no way to the child bypasses the key's delegation rule.
    """
    keys: dict[str, str] = {}
    faults = []
    for key, child in registered:
        if (first := keys.setdefault(child, key)) != key:
            message = f"`{child}` is registered twice, as {first!r} and as {key!r}"
            faults.append(NamingFault(key, message, "Keep one key, so that one rule governs it."))
    unregistered = {child: name for name, child in folders.items() if child not in keys}
    for child, name in unregistered.items():
        if not NAME.fullmatch(name):
            message = f"a subagent cannot be named {name!r}, as its folder is"
            faults.append(NamingFault(None, message, NAME_HINT, child))
        elif name in keys.values():
            message = f"the key {name!r} is also the folder name of another subagent, `{child}`"
            faults.append(NamingFault(name, message, "Choose another key, or register that one too."))
    return keys | unregistered, faults
