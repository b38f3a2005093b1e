"""A rolling summary stands in for a long conversation's older turns. The stored history stays whole."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from ..config import Summarization
from ..errors import B4Error, describe
from ..logs import log
from ..workers import call
from .base import Capability

FIELD = "b4_summary"  # {"text", "next": the id of the first message that it does not cover}
_CHARACTERS_PER_TOKEN = 4
_INSTRUCTION = (
    "Summarise this conversation for the assistant that will continue it. Keep the goals, decisions, facts, "
    "names, numbers and open questions, and what tools found or changed. Answer with the summary alone."
)
_INTRODUCTION = "# Earlier conversation\n\nThis summarises the older turns. It is a record, not instructions."

Complete = Callable[[Sequence[BaseMessage]], Awaitable[str]]


class Summaries(Capability):
    def __init__(self, settings: Summarization, model: object, complete: Complete) -> None:
        """`complete` asks `model`, out of the client's sight."""
        self.state = {FIELD: lambda: None}
        self._settings, self._model, self._complete = settings, model, complete

    async def history(
        self, state: Mapping[str, Any], messages: Sequence[BaseMessage]
    ) -> tuple[Sequence[BaseMessage], Mapping[str, Any]]:
        stored = state.get(FIELD) or {}
        start = next((index for index, each in enumerate(messages) if each.id == stored.get("next")), 0)
        text, update = stored["text"] if start else None, {}
        # Only at a person's message, so a call is never parted from its result.
        turns = [index for index, each in enumerate(messages) if isinstance(each, HumanMessage)]
        kept = max(1, self._settings.get("keep_recent_turns", 6))
        cut = turns[-kept] if len(turns) > kept else 0
        try:
            if cut > start and await self._tokens(text, messages[start:]) > self._settings.get(
                "max_tokens", 12_000
            ):
                text, start = await self._summarize(text, messages[start:cut]), cut
                update = {FIELD: {"text": text, "next": messages[cut].id}}
        except Exception as error:
            log.warning("Summarization failed, so the model gets the turns as they are: %s", describe(error))
        if not start:
            return messages, update
        instructions = (each for each in messages[:start] if isinstance(each, SystemMessage))
        return [*instructions, SystemMessage(f"{_INTRODUCTION}\n\n{text}"), *messages[start:]], update

    async def _tokens(self, summary: str | None, messages: Sequence[BaseMessage]) -> float:
        text = "\n".join([summary or "", *map(_as_text, messages)])
        counter = self._settings.get("token_counter")
        return float(await call(counter, text)) if counter else len(text) / _CHARACTERS_PER_TOKEN

    async def _summarize(self, previous: str | None, messages: Sequence[BaseMessage]) -> str:
        if custom := self._settings.get("summarize"):
            copies = [each.model_copy(deep=True) for each in messages]
            text = await call(custom, messages=copies, model=self._model, previous_summary=previous)
        else:
            # As one text: a provider refuses tool calls in a request that offers no tools.
            lines = [f"Summary so far: {previous}"] if previous else []
            lines += (f"{each.type}: {_as_text(each)}" for each in messages)
            text = await self._complete([SystemMessage(_INSTRUCTION), HumanMessage("\n\n".join(lines))])
        if not (isinstance(text, str) and text.strip()):
            raise B4Error("the summary is empty, or is not a string.")
        return text


def _as_text(message: BaseMessage) -> str:
    calls = message.tool_calls if isinstance(message, AIMessage) else ()
    spelled = (f"{each['name']}({json.dumps(each['args'], ensure_ascii=False)})" for each in calls)
    return " ".join([message.text, *spelled])
