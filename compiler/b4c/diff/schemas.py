"""Finds the ways in which a JSON Schema refuses values that an earlier one took."""

import json
from collections.abc import Iterator
from typing import Any

from b4c import ir

from .changes import listed

Json = dict[str, Any]
_PROSE = ("title", "description", "examples", "deprecated")
_UNORDERED = ("required", "enum", "anyOf", "oneOf", "type")
_LOWER = ("minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties")
_UPPER = ("maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties")
_EXACT = ("pattern", "format", "uniqueItems", "not", "allOf")
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}


class Document:
    def __init__(self, schema: ir.Schema | None) -> None:
        self.root: Json = json.loads(schema.json) if schema else {}
        self.fields: Json = self.resolve(self.root).get("properties", {})

    def resolve(self, node: Json) -> Json:
        if "$ref" not in node:
            return node
        target: Json = self.root.get("$defs", {}).get(node["$ref"].rpartition("/")[2], {})
        return target | {key: value for key, value in node.items() if key != "$ref"}

    def branches(self, node: Json, depth: int = 0) -> list[Json]:
        """The members of a union, each with the constraints that stand beside it."""
        node = self.resolve(node)
        members = node.get("anyOf") or node.get("oneOf")
        if isinstance(node.get("type"), list):
            members = [{"type": each} for each in node["type"]]
        if not members or depth > 20:
            return [node]
        shared = {key: value for key, value in node.items() if key not in ("anyOf", "oneOf", "type")}
        return [shared | each for member in members for each in self.branches(member, depth + 1)]

    def has_gap(self, node: Json) -> bool:
        """Whether some part takes any value, as a deferred part does."""
        pending, seen = [node], set()
        while pending:
            if (each := pending.pop()).get("$ref") in seen:
                continue
            seen.add(each.get("$ref", ""))
            for branch in self.branches(each):
                if not _kind(branch) or (_kind(branch) == "object" and "properties" not in branch):
                    return True
                inner: list[Any] = [branch.get("items"), *branch.get("prefixItems", ())]
                pending += (one for one in (*inner, *branch.get("properties", {}).values()) if _is_node(one))
        return False


def without_prose(node: Any, is_names: bool = False) -> Any:
    if isinstance(node, dict):
        kept = {key: value for key, value in node.items() if is_names or key not in _PROSE}
        for key in () if is_names else _UNORDERED:
            if isinstance(kept.get(key), list):
                kept[key] = sorted(without_prose(kept[key]), key=lambda v: json.dumps(v, sort_keys=True))
        return {k: without_prose(v, not is_names and k in ("properties", "$defs")) for k, v in kept.items()}
    return [*map(without_prose, node)] if isinstance(node, list) else node


def narrowings(
    old: Document, new: Document, supplied: tuple[str, ...] = (), is_stored: bool = False
) -> list[tuple[str, str]]:
    """Each is a field's path, and the rest of a sentence about it. No caller sends a `supplied` field.

    A value that `is_stored` is also read back, so it may lose no field.
    """
    found = _Comparison(old, new, is_stored).narrowings(old.root, new.root)
    return [
        (path.removeprefix("."), why)
        for path, why in found
        if not (path[1:] in supplied and "required" in why)
    ]


class _Comparison:
    def __init__(self, old: Document, new: Document, is_stored: bool) -> None:
        self._old, self._new, self._is_stored = old, new, is_stored
        self._done: dict[str, list[tuple[str, str]]] = {}

    def narrowings(self, old: Json, new: Json) -> list[tuple[str, str]]:
        if "$ref" not in old or "$ref" not in new:
            return list(self._unions(old, new))
        key = json.dumps([old, new])
        if key not in self._done:
            self._done[key] = []  # a recursive type fits unless some other part of it does not
            self._done[key] = list(self._unions(old, new))[:20]
        return self._done[key]

    def _unions(self, old: Json, new: Json) -> Iterator[tuple[str, str]]:
        targets = self._new.branches(new)
        for branch in self._old.branches(old):
            if (values := _values(branch)) is not None:
                if lost := [each for each in values if not self._takes(targets, each)]:
                    yield "", f"no longer takes {listed(json.dumps(v, ensure_ascii=False) for v in lost)}"
            elif tried := [list(self._branch(branch, each)) for each in targets if _may_fit(branch, each)]:
                yield from min(tried, key=len)
            else:
                kinds = " or ".join(dict.fromkeys(map(_kind, targets)))
                yield "", f"takes {kinds}, and no longer {_kind(branch) or 'any value'}"

    def _takes(self, targets: list[Json], value: Any) -> bool:
        exact: Json = {"type": _TYPES.get(type(value), "null")}
        if type(value) in (int, float):
            exact |= {"minimum": value, "maximum": value, "multipleOf": value}
        elif isinstance(value, str):
            exact |= {"minLength": len(value), "maxLength": len(value)}
        return any(
            (_may_fit(exact, each) and not any(self._branch(exact, each)))
            if (values := _values(each)) is None
            else value in values
            for each in targets
        )

    def _branch(self, old: Json, new: Json) -> Iterator[tuple[str, str]]:
        if (values := _values(new)) is not None and not (_kind(old) == "boolean" and len(values) == 2):
            yield "", f"takes only {listed(json.dumps(each, ensure_ascii=False) for each in values)}"
        for key in (*_LOWER, *_UPPER, *_EXACT, "multipleOf"):
            if key in new and not _implies(old, key, new[key]):
                yield "", f"now has the limit `{key}: {new[key]}`"
        if _kind(new) == "object":
            yield from self._object(old, new)
        elif _kind(new) == "array":
            before, after = old.get("prefixItems", []), new.get("prefixItems", [])
            for at in range(max(len(before), len(after))):
                pair = [(one.get("prefixItems", [])[at:] or [one.get("items", {})])[0] for one in (old, new)]
                yield from self._inside(f"[{at}]", *pair)
            if old.get("maxItems") != len(before):
                yield from self._inside("[]", old.get("items"), new.get("items"))

    def _object(self, old: Json, new: Json) -> Iterator[tuple[str, str]]:
        before, after = old.get("properties", {}), new.get("properties", {})
        others, now_others = old.get("additionalProperties"), new.get("additionalProperties")
        for name in new.get("required", ()):
            if name not in old.get("required", ()):
                yield f".{name}", "is now required" if name in before else "is new and required"
        for name, field in before.items():
            if name not in after and now_others is False:
                yield f".{name}", "is no longer accepted"
            elif name not in after and after and self._is_stored:
                yield f".{name}", "is gone"
            else:
                yield from self._inside(f".{name}", field, after.get(name, now_others))
        if others is not None and others is not False:  # a mapping, whose keys can be the new fields' names
            for name in [each for each in after if each not in before] if not before else ():
                yield from self._inside(f".{name}", others, after[name])
        if others is not False and now_others is False:
            yield "", "no longer takes other keys"
        elif others is not False:
            yield from self._inside("[*]", others, now_others)
        if "propertyNames" in new:
            names = [{"type": "string"} | each.get("propertyNames", {}) for each in (old, new)]
            yield from self._inside("[key]", *names)

    def _inside(self, step: str, old: Any, new: Any) -> Iterator[tuple[str, str]]:
        if _is_node(new):
            yield from (
                (step + path, why) for path, why in self.narrowings(old if _is_node(old) else {}, new)
            )


def _is_node(value: Any) -> bool:
    return isinstance(value, dict)


def _values(node: Json) -> list[Any] | None:
    return [node["const"]] if "const" in node else node.get("enum")


def _kind(node: Json) -> str:
    return str(node.get("type", "" if _values(node) is None else "a listed value"))


def _may_fit(old: Json, new: Json) -> bool:
    return "type" not in new or (_kind(old), _kind(new)) in ((_kind(new),) * 2, ("integer", "number"))


def _implies(old: Json, key: str, limit: Any) -> bool:
    """Whether every value of `old` keeps to the limit."""
    if key in _EXACT:
        return bool(old.get(key, False) == limit)
    if key == "multipleOf":
        return key in old and bool(limit) and old[key] % limit == 0
    sign = 1 if key in _LOWER else -1
    if not key.endswith("imum"):
        return bool(sign * old.get(key, 0 if sign > 0 else float("inf")) >= sign * limit)
    closed, strict = _LOWER[:2] if sign > 0 else _UPPER[:2]
    step = 1 if _kind(old) == "integer" else 0  # above 0 is the same as at least 1
    if strict in old and sign * old[strict] + (step if key == closed else 0) >= sign * limit:
        return True
    return closed in old and (sign * old[closed] > sign * limit or (key == closed and old[closed] == limit))
