"""The part of a pydantic config that bears on a schema."""

import re
from collections.abc import Callable
from typing import NamedTuple

from b4c.analysis.values import Called, Value, callee_name, external_name, why_unknown

from .shape import EMPTY, Deferred, Json

_NO_EFFECT = frozenset(
    {"allow_inf_nan", "cache_strings", "coerce_numbers_to_str", "defer_build", "from_attributes", "frozen"}
    | {
        "hide_input_in_errors",
        "json_schema_serialization_defaults_required",
        "loc_by_alias",
        "populate_by_name",
    }
    | {
        "protected_namespaces",
        "regex_engine",
        "revalidate_instances",
        "serialize_by_alias",
        "strict",
        "title",
    }
    | {"str_strip_whitespace", "str_to_lower", "str_to_upper", "use_enum_values", "validate_assignment"}
    | {"validate_by_name", "validate_default", "validate_return", "validation_error_cause", "val_json_bytes"}
)


def _to_pascal(name: str) -> str:
    return re.sub(r"(?<=[0-9A-Za-z])_(?=[0-9A-Z])", "", name.title())


def _to_camel(name: str) -> str:
    if re.fullmatch(r"[a-z][A-Za-z0-9]*", name) and not re.search(r"\d[a-z]", name):
        return name
    return re.sub(r"^_*[A-Z]", lambda start: start[0].lower(), _to_pascal(name))


def _to_snake(name: str) -> str:
    boundary = r"(?<=[A-Z])(?=[A-Z][a-z])|(?<=[a-z0-9])(?=[A-Z])|(?<=[a-z])(?=[0-9])"
    return re.sub(boundary, "_", name).replace("-", "_").lower()


_GENERATORS: dict[str, Callable[[str], str]] = {
    "pydantic.alias_generators.to_camel": _to_camel,
    "pydantic.alias_generators.to_pascal": _to_pascal,
    "pydantic.alias_generators.to_snake": _to_snake,
    "builtins.str.lower": str.lower,
    "builtins.str.upper": str.upper,
}


class SchemaConfig(NamedTuple):
    extra: Value = None
    alias_generator: Callable[[str], str] | None = None
    string_limits: Json = EMPTY
    attribute_docstrings: bool = False
    arbitrary_types: bool = False
    schema_extra: Value = None

    @property
    def inherited(self) -> tuple[object, ...]:
        """What a dataclass or TypedDict with no config of its own takes from the model that holds it."""
        return (
            self.extra in ("allow", "forbid") and self.extra,
            self.alias_generator,
            self.attribute_docstrings,
        )


def options_of(value: Value) -> dict[str, Value]:
    if not isinstance(value, dict):
        raise Deferred(f"a model's config is not a constant: {why_unknown(value)}")
    return value


def read_config(options: dict[str, Value]) -> SchemaConfig:
    config = SchemaConfig()
    for key, value in options.items():
        if key == "extra" and value in (None, "allow", "forbid", "ignore"):
            config = config._replace(extra=value)
        elif key == "alias_generator":
            config = config._replace(alias_generator=_generator(value))
        elif key in ("str_min_length", "str_max_length") and (value is None or type(value) is int):
            if value or (value == 0 and key == "str_max_length"):
                keyword = "minLength" if key == "str_min_length" else "maxLength"
                config = config._replace(string_limits={**config.string_limits, keyword: value})
        elif key == "use_attribute_docstrings" and isinstance(value, bool):
            config = config._replace(attribute_docstrings=value)
        elif key == "arbitrary_types_allowed":
            config = config._replace(arbitrary_types=value is not False)
        elif key == "json_schema_extra":
            config = config._replace(schema_extra=value)
        elif key not in _NO_EFFECT and not (key == "validate_by_alias" and value is True):
            raise Deferred(f"a model's config sets `{key}`")
    return config


def _generator(value: Value) -> Callable[[str], str] | None:
    if isinstance(value, Called) and callee_name(value) == "pydantic.AliasGenerator" and not value.open:
        given = dict(zip(("alias", "validation_alias"), value.arguments, strict=False)) | value.keywords
        value = given.get("validation_alias") or given.get("alias")
    if value is not None and external_name(value) not in _GENERATORS:
        raise Deferred("a model has an alias generator of its own")
    return _GENERATORS.get(external_name(value))
