"""`response_format`: the answer as a pydantic model.

OpenAI takes the schema with the request. Any other model gets it as one more tool, which needs only
tool calling. Either way, the answer is validated here.
"""

import json
import re
from collections.abc import Collection, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from ...contract.schemas import normalize
from ...errors import InvalidValues
from ...support.jsonable import jsonable
from ...tools.annotations import adapter_for

CHANNEL = "structured_response"

_FENCE = re.compile(r"\s*```(?:json)?\s*(.*?)\s*```\s*", re.DOTALL)


class Structured:
    def __init__(self, model: type[BaseModel], taken_names: Collection[str], *, native: bool) -> None:
        self._adapter = adapter_for(model)
        self._schema = normalize(self._adapter.json_schema())
        self.native = native
        self.name = re.sub(r"[^A-Za-z0-9_-]", "_", model.__name__)[:56]
        while self.name in taken_names:
            self.name += "_"
        # A tool's arguments, and OpenAI's formats, must be an object. A RootModel may be anything.
        self._wrapped = self._schema.get("type") != "object" and not self._schema.get("$ref")
        if self._wrapped:
            shared = {"$defs": self._schema.pop("$defs")} if "$defs" in self._schema else {}
            self._schema = {
                "type": "object",
                "properties": {"value": self._schema},
                "required": ["value"],
                **shared,
            }

    @property
    def instruction(self) -> str:
        if self.native:
            return "Give your final answer as JSON in the requested format, and nothing else."
        return f"Give your final answer by calling the `{self.name}` tool, not as text."

    def offers(self) -> list[dict[str, Any]]:
        function = {"name": self.name, "description": "Give the final answer.", "parameters": self._schema}
        return [] if self.native else [{"type": "function", "function": function}]

    def options(self) -> dict[str, Any]:
        # Not strict: that mode refuses defaults, open dicts and much else that pydantic models have.
        format = {"name": self.name, "schema": self._schema, "strict": False}
        return {"response_format": {"type": "json_schema", "json_schema": format}} if self.native else {}

    def from_arguments(self, arguments: Mapping[str, Any]) -> Any:
        """As plain JSON data. Raises `InvalidValues`."""
        try:
            value = arguments.get("value") if self._wrapped else arguments
            return jsonable(self._adapter.validate_json(json.dumps(value)))
        except ValidationError as error:
            raise InvalidValues.of(error.errors()) from None

    def from_text(self, text: str) -> Any:
        fenced = _FENCE.fullmatch(text)
        try:
            value = json.loads(fenced[1] if fenced else text)
        except (ValueError, RecursionError):
            raise InvalidValues([("", "the answer is not JSON")]) from None
        bare = self._wrapped and not (isinstance(value, dict) and "value" in value)
        return self.from_arguments({"value": value} if bare else value)
