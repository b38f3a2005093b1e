"""Keeps a request within what its model can read."""

import re
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from langchain_core import exceptions
from langchain_core.messages import BaseMessage
from langchain_core.runnables.config import var_child_runnable_config

from ..errors import RunError, describe
from ..langgraph_internals import parent_namespace
from ..support.logs import log
from .retry import causes, error_status
from .sizes import BYTES_PER_TOKEN, media_sizes, size_of, text_size, without_media
from .trimming import latest_request, trim

if TYPE_CHECKING:
    from .model import Model

_MARGIN = 0.9  # sizes are estimates
_OLLAMA_MARGIN = 0.7  # an older server truncates in silence, so no refusal would correct a low estimate
_USUAL_OUTPUT = 4096  # tokens
_SHARES = (1 / 2, 1 / 2, 1 / 4, 1 / 8, 1 / 16)  # what each refusal in a row leaves of all that can go
_LESSON_SECONDS = 3600
_MAX_LESSONS = 10_000
# LangChain has a class for it, but only some integrations raise it, and only for some wordings.
_TOO_LARGE = re.compile(
    r"context[ _]length[ _]exceeded|maximum context length"  # OpenAI, Azure, Mistral, OpenRouter, vLLM
    r"|exceed\w*[ _](the |this )?(model.{1,2}s |available )?context|context ?window ?exceeded"
    r"|input tokens exceed|string_above_max_length"  # OpenAI
    r"|(prompt|input)( is)? too long|request_too_large|too many total text bytes"  # Anthropic, Bedrock
    r"|too many input tokens"  # Bedrock
    r"|input token count.{0,40}exceeds|payload size exceeds"  # Gemini
    r"|reduce the length of the"  # Groq
    r"|maximum prompt length"  # xAI
    r"|maximum model length|(than|model.{1,2}s) context length",  # vLLM
    re.IGNORECASE,
)
_RATE_LIMIT = re.compile(r"rate.?limit|throttl|per (min|day)|quota|resource.exhausted", re.IGNORECASE)
_LIMIT = re.compile(
    r"(?:(?:context|prompt|model) (?:length|size) (?:is |of )?(?:only )?|configured limit of "
    r"|tokens allowed |n_ctx\W+|\d(?: tokens)? > |model with |\(TPM\): Limit )\(?(\d{3,9})\b",
    re.IGNORECASE,
)
_READ = 2000  # characters of an error, which may go on to quote the request


class _Overflow(NamedTuple):
    """In the provider's tokens, where it gives them."""

    limit: int | None
    used: int | None


class RequestTooLarge(RunError):
    """Even the least that is worth sending does not fit."""


class _Lesson(NamedTuple):
    """What a refusal showed about one thread."""

    budget: int | None
    expires: float
    request: str | None  # the newest message's id, which tells the tries at one answer from the next answer's
    refusals: int
    largest_media: int | None = None  # the encoded bytes of an attachment that may still be sent


class Window:
    def __init__(self, model: "Model") -> None:
        self._model = model
        # By thread, since what made one too large, such as dense text or images, says little about others.
        self._lessons: dict[object, _Lesson] = {}
        self._tools_size = 0

    def reserve(self, tools: Sequence[object]) -> None:
        """Sets room aside for the tools that each request offers."""
        self._tools_size = text_size(str(tools))

    def request_size(self, sent: Sequence[BaseMessage]) -> int:
        return _total(sent) + self._tools_size

    def room(self) -> int | None:
        """The bytes of messages that the model is known to take."""
        return self._budget(limit) if (limit := self._limit()) else None

    def fit(self, messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
        """What to send of the messages, which stay as they are."""
        budget, limit = self.room(), self._limit()
        if lesson := self._lesson(messages):
            budget = min((each for each in (budget, lesson.budget) if each is not None), default=None)
            if (largest := lesson.largest_media) is not None:
                asked = latest_request(messages)
                messages = [each if each is asked else without_media(each, largest) for each in messages]
        if budget is None or not messages:
            return messages
        sent = trim(messages, budget)
        # Other providers get the last word, since they count exactly.
        if limit and self._is_ollama and self.request_size(sent) > limit * BYTES_PER_TOKEN:
            raise self._too_large(sent)
        return sent

    def shrink(self, error: BaseException, sent: Sequence[BaseMessage]) -> bool:
        """Whether the provider refused `sent` for its size, and `fit` now gives less.

        Raises `RequestTooLarge`.
        """
        if not sent or (overflow := overflow_in(error)) is None:
            return False
        size, least = _total(sent), _total(trim(sent, 0))
        request, last = next((each.id for each in reversed(sent) if each.id), None), self._lesson(sent)
        refusals = last.refusals if last and last.request == request else 0
        self._lessons.pop(key := _thread_key(sent), None)
        budget, largest_media = (last.budget, last.largest_media) if last else (None, None)
        asked = latest_request(sent)
        media = [length for each in sent if each is not asked for length in media_sizes(each)]
        if not overflow.limit and sum(media) > size:  # attachments are most of the request, so they go first
            largest_media = max(media) // 2
        elif size <= least or refusals > len(_SHARES):
            raise self._too_large(sent) from error
        else:
            budget = least + int((size - least) * _SHARES[refusals]) if refusals < len(_SHARES) else 0
            if not refusals and (stated := self._stated_budget(overflow, size)) is not None:
                budget = stated
            refusals += 1
        if len(self._lessons) >= _MAX_LESSONS:
            del self._lessons[next(iter(self._lessons))]
        self._lessons[key] = _Lesson(
            budget, time.monotonic() + _LESSON_SECONDS, request, refusals, largest_media
        )
        log.info("%s refused a request for its size, and is sent less: %s", self._model.id, describe(error))
        return True

    @property
    def _is_ollama(self) -> bool:
        return self._model.provider_id == "ollama"

    def _limit(self) -> int | None:
        own = getattr(self._model.chat, "num_ctx", None) if self._is_ollama else None
        return own or self._model.profile.get("max_input_tokens")

    def _budget(self, limit: int) -> int:
        """The bytes of messages that a window of `limit` tokens has room for."""
        # Integrations ask for the longest answer that a model can give, which may be its whole window.
        output = min(self._model.max_output_tokens or _USUAL_OUTPUT, limit // 4)
        margin = _OLLAMA_MARGIN if self._is_ollama else _MARGIN
        return int((limit - output) * BYTES_PER_TOKEN * margin) - self._tools_size

    def _stated_budget(self, overflow: _Overflow, size: int) -> int | None:
        """None unless the refusal's figures explain it."""
        if not overflow.limit:
            return None
        budget = self._budget(overflow.limit)
        if overflow.used:
            tools = self._tools_size
            density = overflow.used * BYTES_PER_TOKEN / (size + tools)
            budget = int((budget + tools) / max(density, 1)) - tools
        return budget if 0 < budget < size else None

    def _lesson(self, messages: Sequence[BaseMessage]) -> _Lesson | None:
        lesson = self._lessons.get(_thread_key(messages)) if self._lessons else None
        return lesson if lesson and lesson.expires > time.monotonic() else None

    def _too_large(self, sent: Sequence[BaseMessage]) -> RequestTooLarge:
        tokens = self.request_size(sent) // BYTES_PER_TOKEN
        larger = " `num_ctx` in `model_options` sets the size of Ollama's window." if self._is_ollama else ""
        return RequestTooLarge(
            f"The message does not fit the context window of {self._model.id}, even without the earlier "
            f"conversation. With the agent's instructions and tools, its text is about {tokens:,} tokens. "
            f"Send less text, or smaller attachments.{larger}"
        )


def _total(messages: Sequence[BaseMessage]) -> int:
    return sum(map(size_of, messages))


def _thread_key(messages: Sequence[BaseMessage]) -> object:
    config = (var_child_runnable_config.get() or {}).get("configurable", {})
    if not config.get("thread_id"):  # as in distillation, where each request stands alone
        return hash(messages[-1].text[:100] if messages else "")
    # Each call of a subagent is a conversation of its own.
    return str(config["thread_id"]), parent_namespace(config.get("checkpoint_ns", ""))


def overflow_in(error: BaseException) -> _Overflow | None:
    """None unless the error is a provider's refusal of a request for its size."""
    chain = [*causes(error)]
    statuses = {error_status(each) for each in chain}
    text = " ".join(str(each)[:_READ] for each in chain)
    # Groq calls its 413 a rate limit, but no wait lets that request through, and a smaller one does pass.
    if 413 not in statuses:
        if 429 in statuses or _RATE_LIMIT.search(text):
            return None
        overflow = getattr(exceptions, "ContextOverflowError", ())  # langchain-core 1.0 lacks it
        if not (_TOO_LARGE.search(text) or any(isinstance(each, overflow) for each in chain)):
            return None
    if not (stated := _LIMIT.search(text)):
        return _Overflow(None, None)
    limit, numbers = int(stated[1]), map(int, re.findall(r"\b\d{3,9}\b", text))
    return _Overflow(limit, min((each for each in numbers if each > limit), default=None))
