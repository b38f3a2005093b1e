"""Validates a tool's arguments, against its signature or against a schema that it declares."""

import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import AliasChoices, AliasPath, BaseModel, ValidationError, create_model

from ..errors import InvalidValues
from .annotations import adapter_for


class Parameters(ABC):
    """Both methods give the values by parameter name, as the annotated types, or raise `InvalidValues`."""

    def from_model(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """By JSON's rules, under which even a strict date is written as a string."""
        return self._checked(arguments, as_json=True)

    def from_python(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        return self._checked(arguments, as_json=False)

    @abstractmethod
    def json_schema(self) -> dict[str, Any]: ...

    @abstractmethod
    def _validate(self, arguments: Mapping[str, Any], as_json: bool) -> dict[str, Any]: ...

    def _checked(self, arguments: Mapping[str, Any], *, as_json: bool) -> dict[str, Any]:
        try:
            return self._validate(arguments, as_json)
        except ValidationError as error:
            raise InvalidValues.of(error.errors()) from None


class SignatureParameters(Parameters):
    def __init__(self, parameters: Sequence[inspect.Parameter]) -> None:
        """`parameters` have their annotations resolved."""

        def collect(**values: Any) -> dict[str, Any]:
            return values

        # A model names every argument, even one that the function takes by position.
        named = [
            each if each.kind is each.VAR_KEYWORD else each.replace(kind=each.KEYWORD_ONLY)
            for each in parameters
        ]
        vars(collect)["__signature__"] = inspect.Signature(named)
        collect.__annotations__ = {each.name: each.annotation for each in named}
        self._adapter = adapter_for(collect, *collect.__annotations__.values())

    def json_schema(self) -> dict[str, Any]:
        return self._adapter.json_schema()

    def _validate(self, arguments: Mapping[str, Any], as_json: bool) -> dict[str, Any]:
        if as_json:
            return dict(self._adapter.validate_json(json.dumps(arguments)))
        return dict(self._adapter.validate_python(dict(arguments), by_name=True))


class ModelParameters(Parameters):
    def __init__(self, model: type[BaseModel], hidden: Collection[str] = ()) -> None:
        """The `hidden` fields are filled by the runtime."""
        self._hidden = [name for name in hidden if name in model.model_fields]
        overrides: dict[str, Any] = dict.fromkeys(self._hidden, (Any, None))
        self._model = create_model(model.__name__, __base__=model, **overrides) if overrides else model
        self._adapter = adapter_for(self._model)

    def json_schema(self) -> dict[str, Any]:
        schema = self._adapter.json_schema()
        schema.pop("description", None)  # the tool has its own
        for name in self._hidden:
            schema.get("properties", {}).pop(name, None)
        return schema

    def _validate(self, arguments: Mapping[str, Any], as_json: bool) -> dict[str, Any]:
        if self._model.model_config.get("extra") != "allow":
            fields = self._model.model_fields.items()
            known = {key for name, each in fields for key in (name, *_aliases(each.validation_alias))}
            _refuse(arguments.keys() - known.difference(self._hidden), "Unexpected keyword argument")
        if as_json:
            value = self._adapter.validate_json(json.dumps(arguments), by_name=True)
        else:
            value = self._adapter.validate_python(arguments, by_name=True)
        return {name: each for name, each in value if name not in self._hidden}


class SchemaParameters(Parameters):
    """A plain JSON Schema, of which only the argument names are checked. `then` may check the rest."""

    def __init__(self, schema: Mapping[str, Any], then: Parameters | None = None) -> None:
        self._schema = schema
        self._then = then

    def json_schema(self) -> dict[str, Any]:
        return {"type": "object", "properties": {}, **self._schema}

    def _validate(self, arguments: Mapping[str, Any], as_json: bool) -> dict[str, Any]:
        _refuse(set(self._schema.get("required", ())) - arguments.keys(), "Missing required argument")
        if self._schema.get("additionalProperties") is False:
            _refuse(
                arguments.keys() - self._schema.get("properties", {}).keys(), "Unexpected keyword argument"
            )
        return self._then._validate(arguments, as_json) if self._then else dict(arguments)


def _refuse(names: Collection[str], why: str) -> None:
    if names:
        raise InvalidValues((name, why) for name in sorted(names))


def _aliases(alias: str | AliasPath | AliasChoices | None) -> list[str]:
    if isinstance(alias, AliasChoices):
        return [name for choice in alias.choices for name in _aliases(choice)]
    return [str(alias.path[0])] if isinstance(alias, AliasPath) else [alias] if alias else []
