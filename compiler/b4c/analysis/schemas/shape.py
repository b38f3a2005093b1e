"""A type's schema while it is being built, and the two ways in which building can stop."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from b4c.analysis.values import Missing, Value, why_unknown
from b4run.contract.hints import suggest

Json = dict[str, Any]
EMPTY: Json = {}  # shared, so never changed in place


class Deferred(Exception):
    """Only running the app can tell. The argument completes "... because"."""


class NoSchema(Exception):
    """Pydantic would certainly fail."""

    def __init__(self, reason: str, hint: str) -> None:
        super().__init__(reason)
        self.hint = hint


def not_known(value: Value) -> Deferred | NoSchema:
    if isinstance(value, Missing):
        otherwise = "Define it or import it. Under `TYPE_CHECKING`, only imports are followed."
        choices = [choice for choice in value.choices if choice != value.name]
        return NoSchema(value.reason, suggest(value.name, choices, otherwise))
    return Deferred(why_unknown(value))


class Shape(NamedTuple):
    """Where a constraint lands in the JSON depends on pydantic's core schema, so this keeps its outline."""

    kind: str  # pydantic's name for the core schema's type; `function` for any validator, `ref` for any name
    json: Json = EMPTY
    inner: "Shape | None" = None  # of `nullable` and `function`
    choices: "tuple[Shape, ...]" = ()  # of `union` and `tagged-union`
    updates: Json = EMPTY  # `description` and the like, laid over the rest
    extra: Json = EMPTY  # `json_schema_extra`, laid over those

    def render(self) -> Json:
        base = self.json
        if self.inner is not None:
            base = self.inner.render()
            if self.kind == "nullable":
                base = any_of([base, {"type": "null"}])
        return {**base, **self.updates, **self.extra}


def distinct(schemas: Iterable[Json]) -> list[Json]:
    return list({json.dumps(schema, sort_keys=True): schema for schema in schemas}.values())


def any_of(schemas: Iterable[Json]) -> Json:
    flat = [
        one for schema in schemas for one in (schema["anyOf"] if schema.keys() == {"anyOf"} else [schema])
    ]
    # Most unions are short, and comparing is much faster than serialising.
    members = (
        distinct(flat) if len(flat) > 8 else [one for at, one in enumerate(flat) if one not in flat[:at]]
    )
    return members[0] if len(members) == 1 else {"anyOf": members}
