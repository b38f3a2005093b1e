"""One fixture: which request it answers, and with what."""

import json
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from b4run.errors import B4Error, InvalidValues

Count = Annotated[int, Field(ge=0, strict=True)]


class FixtureError(B4Error, ValueError):
    """A script or a fixture file is not well formed."""


class ModelMiss(B4Error):
    """Replay has no answer for a request. It has no status, so an agent does not try again."""


class ScriptedModelError(B4Error):
    """The failure that a fixture asks for. An agent retries it as it would that HTTP status."""

    def __init__(self, message: str, status_code: int | None) -> None:
        super().__init__(message)
        self.status_code = status_code


class _Part(BaseModel):
    # A misspelt condition would otherwise match every request.
    model_config = ConfigDict(
        frozen=True, extra="forbid", alias_generator=to_camel, populate_by_name=True, defer_build=True
    )


class Match(_Part):
    user_message: str | None = None
    system_message: str | None = None
    model: str | None = None
    tool_name: str | None = None
    has_tool_result: bool | None = None
    step: Count | None = None
    turn_index: Count | None = None


class ScriptedCall(_Part):
    name: str = Field(min_length=1)
    arguments: dict[str, JsonValue] | str = {}  # text is sent as it is, even if it is broken JSON
    id: str | None = None

    @property
    def text(self) -> str:
        given = self.arguments
        return given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)


class ScriptedUsage(_Part):
    input_tokens: Count
    output_tokens: Count


class Failure(_Part):
    message: str
    type: str | None = None


class Response(_Part):
    content: str | None = None
    tool_calls: list[ScriptedCall] | None = None
    reasoning: str | None = None
    usage: ScriptedUsage | None = None
    finish_reason: str | None = None
    error: Failure | None = None
    status: Annotated[int, Field(ge=400, le=599)] | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _data_as_json(cls, value: Any) -> Any:
        return json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else value

    @model_validator(mode="after")
    def _answers_or_fails(self) -> Self:
        if (self.content is not None or bool(self.tool_calls)) == (self.error is not None):
            raise ValueError("give `content` or `toolCalls`, or else `error`")
        if self.status and not self.error:
            raise ValueError("`status` goes with `error`")
        return self


class Fixture(_Part):
    """One entry of a fixture file: `match` selects requests, and `response` answers them."""

    match: Match
    response: Response

    def to_json(self) -> dict[str, Any]:
        """Returns the entry as a fixture file holds it."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


def checked(entry: Any, where: str) -> Fixture:
    try:
        return Fixture.model_validate(entry)
    except ValidationError as error:
        raise FixtureError(f"{where}: {InvalidValues.of(error.errors())}") from None
