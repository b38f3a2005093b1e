"""The one form of a JSON schema, whether the compiler derived it or pydantic did at start-up."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

Json = dict[str, Any]

MAX_INLINED = 5_000
"""If inlining would give more subschemas than this, definitions used more than once stay references."""

_PREFIX = "#/$defs/"
# Only these keywords hold schemas. Under any other, such as `default`, a `title` or `$ref` is data.
_NAMED = frozenset({"properties", "patternProperties", "dependentSchemas"})
_NESTED = frozenset(
    {"additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "contentSchema", "else", "if"}
    | {"items", "not", "oneOf", "prefixItems", "propertyNames", "then"}
    | {"unevaluatedItems", "unevaluatedProperties"}
)


def normalize(schema: Json) -> Json:
    """A copy with references inlined unless they are recursive, no titles and no discriminator mappings.

    Keywords are sorted and properties keep their order. The top level is never a reference.
    """
    definitions: dict[str, Json] = schema.get("$defs", {})
    kept = _kept_definitions(schema, definitions) if definitions else set()
    needed: list[str] = []

    def rewrite(node: Any, top: bool = False) -> Any:
        if isinstance(node, list):
            return [rewrite(item) for item in node]
        if not isinstance(node, dict):
            return node
        opened = set()
        while (name := _target(node)) in definitions and name not in opened and (top or name not in kept):
            opened.add(name)
            node = definitions[name] | {key: value for key, value in node.items() if key != "$ref"}
        if name in definitions and name not in needed:
            needed.append(name)
        return _rewrite_keywords(node, rewrite)

    result: Json = rewrite(schema, top=True)
    rewritten = {name: rewrite(definitions[name]) for name in needed}  # `needed` grows on the way
    return {"$defs": dict(sorted(rewritten.items())), **result} if rewritten else result


def _rewrite_keywords(node: Json, rewrite: Callable[[Any], Any]) -> Json:
    result = {}
    for key in sorted(node):
        value = node[key]
        if key in _NESTED:
            result[key] = rewrite(value)
        elif key in _NAMED and isinstance(value, dict):
            result[key] = {name: rewrite(member) for name, member in value.items()}
        elif key == "discriminator" and isinstance(value, dict):
            result[key] = {name: member for name, member in value.items() if name != "mapping"}
        elif key not in ("title", "$defs"):
            result[key] = value
    return result


def _target(node: Json) -> str:
    reference = node.get("$ref")
    return reference.removeprefix(_PREFIX) if isinstance(reference, str) else ""


def _subschemas(schema: Json) -> Iterator[Json]:
    pending: list[Any] = [schema]
    while pending:
        node = pending.pop()
        if isinstance(node, list):
            pending += node
        elif isinstance(node, dict):
            yield node
            for key, value in node.items():
                if key in _NESTED:
                    pending.append(value)
                elif key in _NAMED and isinstance(value, dict):
                    pending += value.values()


def _kept_definitions(schema: Json, definitions: dict[str, Json]) -> set[str]:
    """The definitions that stay references: recursive ones, and in a huge schema the shared ones."""
    uses: dict[str | None, list[str]] = {}  # None is the top level
    own_size: dict[str | None, int] = {}
    pending: list[str | None] = [None]
    while pending:
        if (name := pending.pop()) not in uses:
            targets = [_target(node) for node in _subschemas(schema if name is None else definitions[name])]
            uses[name] = [target for target in targets if target in definitions]
            own_size[name] = len(targets)
            pending += uses[name]

    recursive = {name for name in uses if name is not None and _reaches_itself(name, uses)}
    sizes: dict[str | None, int] = {}

    def inlined_size(name: str | None) -> int:
        if name not in sizes:
            sizes[name] = own_size[name] + sum(
                inlined_size(use) for use in uses[name] if use not in recursive
            )
        return sizes[name]

    if sum(map(inlined_size, [None, *recursive])) <= MAX_INLINED:
        return recursive
    counts = Counter(use for used in uses.values() for use in used)
    return recursive | {name for name, count in counts.items() if count > 1}


def _reaches_itself(name: str, uses: dict[str | None, list[str]]) -> bool:
    seen: set[str] = set()
    pending = list(uses[name])
    while pending and name not in seen:
        if (use := pending.pop()) not in seen:
            seen.add(use)
            pending += uses[use]
    return name in seen
