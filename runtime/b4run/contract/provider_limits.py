"""What providers refuse in a request, and fitting cannot mend."""

import re
from collections.abc import Mapping

from .providers import is_openai_model

MOST_TOOLS = {"openai": 128, "azure_openai": 128, "groq": 128}
"""OpenAI's Responses API has no such limit."""

ARGUMENT_NAMES = {"anthropic": re.compile(r"[a-zA-Z0-9_.-]{1,64}")}
"""For the properties at the top of a tool's schema."""

RESPONSES_ONLY = re.compile(r"^(o\d|gpt-[\d.]+)(-mini)?-(pro|deep-research)")
_VERSION = re.compile(r"(?:^|[:/])gpt-(\d)(?:\.(\d+))?(?!\d)")
# With one of these, LangChain may choose Responses by itself.
_MAY_CHOOSE_RESPONSES = frozenset(
    {"context_management", "include", "model_kwargs", "output_version", "previous_response_id", "profile"}
    | {"reasoning", "text", "tools", "truncation", "use_previous_response_id", "use_responses_api"}
)


def tools_need_responses(model_id: str, effort: object) -> bool | None:
    """Whether chat completions refuse tools for this model of OpenAI's. None if its id does not say."""
    if "-chat" in model_id:
        return False
    if found := _VERSION.search(model_id):
        version = int(found[1]), int(found[2] or 0)
        return version >= (5, 4) and effort != "none" if effort else version >= (5, 6)
    return None


def certain_tool_limit(
    provider: str, model_id: str, options: Mapping[str, object], reasons: bool
) -> int | None:
    """None if there is none, or if the request may go to an API that has none."""
    if provider not in ("openai", "azure_openai"):
        return MOST_TOOLS.get(provider)
    if provider == "openai" and not is_openai_model(model_id):  # the environment may name another server
        return None
    may_use_responses = options.get("use_responses_api") is not False and (
        not _MAY_CHOOSE_RESPONSES.isdisjoint(options)
        or RESPONSES_ONLY.match(model_id)
        or "codex" in model_id
        or tools_need_responses(model_id, reasons or "reasoning_effort" in options or "extra_body" in options)
    )
    return None if may_use_responses else MOST_TOOLS[provider]
