"""The filter that a handler returns: conditions on a resource's metadata, all of which must hold."""

import json
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from ..allowed import Allowed


class Filter(Allowed):
    is_handled = True

    def __init__(self, conditions: Mapping[str, Any]) -> None:
        """Raises `ValueError` for a condition that it does not know, which must not be skipped."""
        self.is_empty = not conditions
        self.equal: dict[str, Any] = {}  # the part that a store's index can serve
        self._contained: dict[str, list[Any]] = {}
        for name, condition in plain(conditions).items():
            operators = condition if isinstance(condition, dict) else {"$eq": condition}
            if name.startswith("$") or not operators or operators.keys() - {"$eq", "$contains"}:
                raise ValueError(f"the condition on `{name}` is not a value, `$eq` or `$contains`")
            if "$eq" in operators:
                self.equal[name] = operators["$eq"]
            if "$contains" in operators:
                wanted = operators["$contains"]
                self._contained[name] = wanted if isinstance(wanted, list) else [wanted]

    def matches(self, metadata: Mapping[str, Any]) -> bool:
        return all(
            name in metadata and same(metadata[name], each) for name, each in self.equal.items()
        ) and all(
            isinstance(held := metadata.get(name), list)
            and all(any(same(one, each) for one in held) for each in wanted)
            for name, wanted in self._contained.items()
        )

    def json_fragment(self) -> str:
        texts = (json.dumps({name: each}) for name, each in self.equal.items() if isinstance(each, str))
        return next(texts, "")[1:-1]


def same(one: Any, other: Any) -> bool:
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)  # in JSON, `true` is not 1


def plain(value: Any) -> Any:
    """What a handler wrote, as it will be stored. Raises `ValueError` if that is not JSON."""
    if isinstance(value, Mapping) and all(isinstance(name, str) for name in value):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, UUID):
        return str(value)
    raise ValueError(f"a {type(value).__name__} cannot be stored as JSON")
