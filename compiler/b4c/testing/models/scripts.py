"""`script()`: fixtures, written as the conversation goes."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from .fixture import Fixture, FixtureError, checked
from .request import SUMMARY_PROMPT


@dataclass(frozen=True)
class Script:
    """Each method gives a new script, so several tests can go on from one beginning."""

    _fixtures: tuple[Fixture, ...] = ()
    _turn: Mapping[str, Any] | None = None
    _step: int = 0
    _unanswered: bool = False

    def user(self, text: str, *, system: str | None = None, model: str | None = None) -> "Script":
        """Starts the turn whose latest user message contains `text`. An empty text matches any.

        `system` and `model` tell agents apart: the system prompt and the model's name must contain them.
        """
        self._check_answered()
        turn = {"userMessage": text, "systemMessage": system, "model": model}
        return Script(self._fixtures, turn, 0, True)

    def calls_tool(
        self, name: str, args: Mapping[str, Any] | str | None = None, *, id: str | None = None
    ) -> "Script":
        """The model calls one tool. `args` as a string is sent unchanged, so it can be broken JSON."""
        call = {"name": name, "arguments": {} if args is None else _data(args), "id": id}
        return self._then({"toolCalls": [call]})

    def calls_tools(self, *calls: tuple[str, Mapping[str, Any]], text: str | None = None) -> "Script":
        """Calls tools side by side, each given as `(name, args)`, after saying `text`."""
        if not (calls and all(isinstance(each, tuple | list) and len(each) == 2 for each in calls)):
            raise FixtureError("script(): calls_tools() takes one or more (name, args) pairs.")
        made = [{"name": name, "arguments": _data(args)} for name, args in calls]
        return self._then({"content": text, "toolCalls": made})

    def replies(self, text: object, *, reasoning: str | None = None) -> "Script":
        """The model answers, word by word. Anything but a string is sent as JSON, for structured output."""
        content = text if isinstance(text, str) else json.dumps(_data(text), ensure_ascii=False)
        return self._then({"content": content, "reasoning": reasoning})

    def fails(self, message: str = "The model failed.", *, status: int | None = None) -> "Script":
        """The call fails. An agent retries it as it would that HTTP `status`, and gets the next entry."""
        return replace(self._then({"error": {"message": message}, "status": status}), _step=self._step)

    def summarizes(self, text: str) -> "Script":
        """Answers the summarizer, whenever it runs."""
        entry = {"match": {"systemMessage": SUMMARY_PROMPT}, "response": {"content": text}}
        return replace(self, _fixtures=(*self._fixtures, checked(entry, "script()")))

    def build(self) -> list[Fixture]:
        """Returns the script's fixtures. Raises `FixtureError` if its last turn has no answer."""
        self._check_answered()
        return list(self._fixtures)

    def _then(self, response: dict[str, Any]) -> "Script":
        if self._turn is None:
            raise FixtureError('script(): start with .user(text). .user("") matches any message.')
        fixture = checked({"match": {**self._turn, "step": self._step}, "response": response}, "script()")
        return Script((*self._fixtures, fixture), self._turn, self._step + 1)

    def _check_answered(self) -> None:
        if self._turn and self._unanswered:
            raise FixtureError(f"script(): nothing answers .user({self._turn['userMessage']!r}).")


def script() -> Script:
    """Scripts the model: `script().user(text).calls_tool(name, args).replies(text)`."""
    return Script()


def _data(value: object) -> Any:
    try:
        return to_jsonable_python(dict(value) if isinstance(value, Mapping) else value)
    except PydanticSerializationError as error:
        raise FixtureError(f"script(): a model can send only JSON. {error}") from None
