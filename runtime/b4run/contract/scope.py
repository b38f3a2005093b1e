"""The rules over an agent's `tools` option."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from .capabilities import BUILT_IN_TOOLS, TASK, built_in_tools
from .codes import Code
from .hints import suggest
from .shapes import (
    FLAG,
    FUNCTION,
    NAMES,
    TEXT,
    UNKNOWN,
    Fault,
    Path,
    Problem,
    Shape,
    label,
    list_of,
    mapping_of,
    optional,
    record,
)

KEYS = ("allow", "deny", "approve", "constrain")
_WITH_TERMS = (
    "terms"  # where the compiler, which keeps only names, lists the entries of `approve` that are dicts
)
_SOURCES = {
    "workspace": "a `workspace` folder in the app's root",
    "planning": "a `plan.md` beside the route's `index.py`",
    "skills": "a `skills/<name>/SKILL.md` beside the route's `index.py`",
    "memory": "a `memory.py` beside the route's `index.py`",
}


def terms_faults(terms: Mapping[object, object], path: Path, **others: Shape) -> Iterator[Fault]:
    """Of an entry of `approve`, or of a predicate's request to ask. `others` are their other keys."""
    yield from record(by=NAMES, always=FLAG, **others)(terms, path)
    if terms.get("by") in ([], ()):
        yield (*path, "by"), f"{label((*path, 'by'))} names no role", "Name one, or leave `by` out."
    elif "by" in terms and terms.get("always") is True:
        hint = "An approver answers each call. Remove `always`."
        yield (*path, "always"), f"{label((*path, 'always'))} cannot be on together with `by`", hint


def _approval_faults(entry: object, path: Path) -> Iterator[Fault]:
    if not isinstance(entry, Mapping):
        yield from NAMES([entry], path)
        return
    yield from terms_faults(entry, path, tool=TEXT)
    if "tool" not in entry:
        yield (
            path,
            f"an entry of {label(path)} has no `tool`",
            'Write `{"tool": "refund", "by": ["manager"]}`.',
        )


def _approve_faults(entries: object, path: Path) -> Iterator[Fault]:
    yield from list_of(_approval_faults)(entries, path)
    names = [_name_of(each) for each in entries] if isinstance(entries, list | tuple) else []
    for name in _with_terms({"approve": entries}):
        if names.count(name) > 1:
            yield (*path, name), f"`{name}` is in {label(path)} twice", "Keep one entry."


_SHAPE = optional(record(allow=NAMES, deny=NAMES, approve=_approve_faults, constrain=mapping_of(FUNCTION)))


def check_scope_shape(scope: object) -> Iterator[Problem]:
    """What can be told from the option alone."""
    yield from (Problem(Code.TOOL_SCOPE, *fault) for fault in _SHAPE(scope, ("tools",)))
    for key in KEYS:
        if TASK in names_under(scope, key):
            message = f"`{TASK}` cannot be in `tools.{key}`"
            hint = "Only `delegation` decides which subagents an agent may start. Put the rule there."
            yield Problem(Code.SUBAGENTS, ("tools", key, TASK), message, hint)


def names_under(scope: object, key: str) -> list[str | None]:
    """The names under one key. None stands for any that are unknown or malformed."""
    names = scope.get(key, ()) if isinstance(scope, Mapping) else UNKNOWN if scope is UNKNOWN else ()
    if not isinstance(names, list | tuple | Mapping):
        return [None]
    return list(dict.fromkeys(map(_name_of, names)))


def names_by_key(scope: object) -> dict[str, Sequence[str | None]]:
    """All that `check_tool_scope` needs of the option, as plain names."""
    return {**{key: names_under(scope, key) for key in KEYS}, _WITH_TERMS: _with_terms(scope)}


def _with_terms(scope: object) -> list[str]:
    """The tools whose entry in `approve` is a dict. A predicate that allows a call does not waive those."""
    entries = scope.get("approve") if isinstance(scope, Mapping) else None
    dicts = (
        [each for each in entries if isinstance(each, Mapping)] if isinstance(entries, list | tuple) else []
    )
    return [name for name in (*map(_name_of, dicts), *names_under(scope, _WITH_TERMS)) if name]


def _name_of(entry: object) -> str | None:
    name = entry.get("tool") if isinstance(entry, Mapping) else entry
    return name if isinstance(name, str) else None


def check_tool_scope(
    scope: object, authored: Collection[str], built_in: Collection[str], is_subagent: bool
) -> list[Problem]:
    """The names in `scope`, against the tools that the route has. Some of the problems are warnings."""
    known = {*authored, *(name for name in built_in if name != TASK)}
    problems = [
        Problem(Code.TOOL_SCOPE, ("tools", key, name), f"the route has no tool {name!r}", _hint(name, known))
        for key in KEYS
        for name in names_under(scope, key)
        if name is not None and name != TASK and name not in known
    ]
    for name in names_under(scope, "approve"):
        if name in known and (why := _why_needless(name, scope, name not in authored, is_subagent)):
            problems.append(Problem(Code.NEEDLESS_APPROVAL, ("tools", "approve", name), *why))
    return problems


def _hint(name: str, known: Collection[str]) -> str:
    if tool := BUILT_IN_TOOLS.get(name):
        return f"That built-in tool comes with {_SOURCES[tool.feature]}. Add one, or remove the name."
    return suggest(name, known, None if known else "Remove the name, or add the tool's file to `tools/`.")


def _why_needless(name: str, scope: object, is_built_in: bool, is_subagent: bool) -> tuple[str, str] | None:
    if name in names_under(scope, "deny"):
        return f"`{name}` is denied, so nobody is ever asked to approve it", "Remove it from one of the two."
    if name in names_under(scope, "constrain") and name not in _with_terms(scope):
        hint = 'Remove it from `approve`. The predicate asks a person by returning `{"approve": True}`.'
        return f"`{name}` is also in `constrain`, which wins over `approve`", hint
    if is_built_in and is_subagent and {name, None}.isdisjoint(names_under(scope, "allow")):
        message = f"a subagent is not offered `{name}`, so nobody is ever asked to approve it"
        return message, "Add it to `allow` too, or remove it."
    if is_built_in and name in built_in_tools(["workspace"]) and name not in _with_terms(scope):
        message = f"`{name}` has permission rules of its own, so a person may be asked twice"
        return message, "Remove it from `approve`, and use `permissions` in `b4_config.py`."
    return None
