"""Recognises a provider's refusal of a request for its size."""

import re
from typing import NamedTuple

from langchain_core.exceptions import ContextOverflowError

from .retry import causes, error_status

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


class Overflow(NamedTuple):
    """In the provider's tokens, where it gives them."""

    limit: int | None
    used: int | None


def overflow_in(error: BaseException) -> Overflow | None:
    chain = [*causes(error)]
    statuses = {error_status(each) for each in chain}
    text = " ".join(str(each)[:_READ] for each in chain)
    # Groq calls its 413 a rate limit, but no wait lets that request through, and a smaller one does pass.
    if 413 not in statuses:
        if 429 in statuses or _RATE_LIMIT.search(text):
            return None
        if not (_TOO_LARGE.search(text) or any(isinstance(each, ContextOverflowError) for each in chain)):
            return None
    if not (stated := _LIMIT.search(text)):
        return Overflow(None, None)
    limit, numbers = int(stated[1]), map(int, re.findall(r"\b\d{3,9}\b", text))
    return Overflow(limit, min((each for each in numbers if each > limit), default=None))
