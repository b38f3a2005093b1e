"""How a model's answer ended. Only an ending that is known to be normal lets its tool calls run."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from langchain_core.messages import AIMessage

from ..contract.codes import Code
from ..errors import RunError

Kind = Literal["normal", "paused", "refused", "cut_off", "filtered", "failed"]

REASON_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
# A reason that several chunks carry reads as "stopstop" once LangChain has added them up.
_NORMAL = re.compile(
    "(stop|stop_sequence|end_turn|end|eos|eos_token|completed?|tool_calls?|tool_use|function_call"
    "|finish_reason_unspecified)+"
)
_OTHERS: Mapping[Kind, re.Pattern[str]] = {
    "paused": re.compile("pause_turn"),
    "refused": re.compile("refusal|guardrail_intervened"),
    "cut_off": re.compile("length|max_(output_)?tokens|context_window|incomplete"),
    "filtered": re.compile("filter|safety|prohibited|blocklist|recitation|spii|language"),
}
_WORDING: Mapping[Kind, str] = {
    "paused": "was paused and never finished",
    "refused": "was a refusal",
    "cut_off": "was cut off at a limit of length",
    "filtered": "was stopped by the provider's filter",
    "failed": "ended abnormally",
}


class Ending(NamedTuple):
    kind: Kind
    reason: str = ""  # in the provider's word

    def __str__(self) -> str:
        return f"{_WORDING[self.kind]} (`{self.reason[:60]}`)"


class IncompleteAnswer(RunError):
    """Its message holds nothing of the conversation, so any caller may read it."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(f"{Code.INCOMPLETE_ANSWER}: The model's answer {ending}.")
        self.code, self.ending = Code.INCOMPLETE_ANSWER, ending


def ending_of(message: AIMessage) -> Ending:
    """A model that gives no reason, as one of the app's own need not, has ended normally."""
    metadata = message.response_metadata
    if blocked := _field(metadata.get("prompt_feedback"), "block_reason"):
        return Ending("filtered", f"prompt blocked: {getattr(blocked, 'name', blocked)}")
    reasons = (_field(metadata.get("incomplete_details"), "reason"), *map(metadata.get, REASON_KEYS))
    reason = next((each for each in reasons if each and isinstance(each, str)), "stop")
    if _NORMAL.fullmatch(reason.lower()):
        is_refusal = refusal_text(message) or "refusal" in metadata.get("normalized_finish_reason", "")
        return Ending("refused", "refusal") if is_refusal else Ending("normal", reason)
    return Ending(
        next((kind for kind, words in _OTHERS.items() if words.search(reason.lower())), "failed"), reason
    )


def has_ended(parts: Sequence[AIMessage]) -> bool:
    """Whether a stream reached its end, which a gateway can close in good order halfway.

    The provider must have said why it stopped, or have closed with what it used. A running total in each
    chunk is no such close.
    """
    if any(
        any(map(part.response_metadata.get, (*REASON_KEYS, "prompt_feedback"))) for part in reversed(parts)
    ):
        return True
    counted = [at for at, part in enumerate(parts) if part.usage_metadata]
    said = [at for at, part in enumerate(parts) if part.content or getattr(part, "tool_call_chunks", None)]
    return len(counted) == 1 and bool(said) and counted[0] > said[-1]


def refusal_text(message: AIMessage) -> str:
    """The words of a refusal that the provider sent apart from the answer's text."""
    blocks = message.content if isinstance(message.content, list) else ()
    texts = [_field(holder, "refusal") for holder in (message.additional_kwargs, *blocks)]
    return "".join(each for each in texts if isinstance(each, str))


def _field(holder: Any, name: str) -> Any:
    return holder.get(name) if isinstance(holder, Mapping) else None
