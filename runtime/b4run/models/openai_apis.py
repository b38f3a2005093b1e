"""Chooses between OpenAI's two APIs, and fills in what LangChain leaves out of chat completions."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from ..contract.provider_limits import RESPONSES_ONLY, tools_need_responses
from ..contract.providers import is_openai_model
from .providers import effort_levels

_BEFORE_SCHEMAS = re.compile(r"gpt-(3|4(-|$))")
_CHAT_ONLY = ("seed", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "n", "stop")
_NEEDS_STORAGE = ("store", "previous_response_id", "conversation", "background")
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_FIELD = "b4_reasoning_field"  # in `additional_kwargs`: the one that the server sent, and so reads
_DEMANDS_REASONING = re.compile(r"deepseek|kimi", re.IGNORECASE)


def takes_json_schema(provider: str, model_id: str) -> bool:
    """An Azure deployment with a name of its own could be of any model."""
    return (provider == "openai" or is_openai_model(model_id)) and not _BEFORE_SCHEMAS.match(model_id)


def is_compatible_server(model_id: str, options: Mapping[str, Any]) -> bool:
    given = options.get("base_url") or options.get("openai_api_base")
    url = given or os.environ.get("OPENAI_API_BASE") or os.environ.get("OPENAI_BASE_URL")
    if not url or is_openai_model(model_id):
        return False
    return not f".{urlsplit(str(url)).hostname}".endswith(".openai.com")


def choose_api(chat: Any, model_id: str, settings: Mapping[str, Any]) -> Any:
    """A copy that uses Responses where chat completions would be refused, and stores nothing there."""
    asked = {**chat.model_kwargs, **(chat.extra_body or {}), **settings}
    is_needed = chat.use_responses_api is None and _needs_responses(chat, model_id, asked)
    if not (is_needed or uses_responses(chat, settings)):
        return chat
    update: dict[str, Any] = {"use_responses_api": True}
    if is_needed:  # the app did not choose this API, so its options must not fail the call
        update |= dict.fromkeys(name for name in _CHAT_ONLY if getattr(chat, name, None) is not None)
    if chat.store is None and not (chat.use_previous_response_id or any(map(asked.get, _NEEDS_STORAGE))):
        update["store"] = False
    profile = chat.profile or {}
    reasons = profile.get("reasoning_output") or effort_levels("openai", model_id, profile)
    if reasons and update.get("store", chat.store) is False:  # the thread then has to carry the reasoning
        update["include"] = [*dict.fromkeys([*(chat.include or ()), "reasoning.encrypted_content"])]
    return chat.model_copy(update=update)


def uses_responses(chat: Any, settings: Mapping[str, Any]) -> bool:
    return bool(chat._use_responses_api({**chat.model_kwargs, **settings}))


def _needs_responses(chat: Any, model_id: str, asked: Mapping[str, Any]) -> bool:
    if RESPONSES_ONLY.match(model_id):
        return True
    if not asked.get("tools"):
        return False
    effort = asked.get("reasoning_effort") or chat.reasoning_effort
    if (by_id := tools_need_responses(model_id, effort)) is not None:
        return by_id
    return "max" in (chat.profile or {}).get("reasoning_effort_levels", ()) and effort != "none"  # as 5.6 has


def with_extra_fields(chat: Any, model_id: str, *, compatible: bool) -> Any:
    """A copy that reads refusals, and that reads and returns a compatible server's reasoning.

    The two methods are those that LangChain's own subclasses override. They are replaced on the copy,
    because the class may be the app's own.
    """

    def convert(chunk: dict[str, Any], *others: Any) -> Any:
        generation = chat._convert_chunk_to_generation_chunk(chunk, *others)
        # With a response format, the SDK wraps each chunk, and gives the whole refusal at the end.
        choices = chunk.get("choices") or chunk.get("chunk", {}).get("choices")
        if generation is None or not choices:
            return generation
        delta, message = choices[0]["delta"], generation.message
        if (refusal := delta.get("refusal")) and not message.content:
            message.content = generation.text = refusal
            if "chunk" not in chunk:
                message.additional_kwargs["refusal"] = refusal
        for name in _REASONING_FIELDS if compatible else ():
            if (text := delta.get(name)) and isinstance(text, str):
                message.additional_kwargs.update({"reasoning_content": text, _FIELD: {name: True}})
                break
        return generation

    def payload(messages: Any, **options: Any) -> Any:
        body = chat._get_request_payload(messages, **options)
        for message, sent in zip(messages, body["messages"], strict=False):
            if not sent.get("tool_calls"):
                continue
            if text := message.additional_kwargs.get("reasoning_content"):
                sent.update(dict.fromkeys(message.additional_kwargs.get(_FIELD, _REASONING_FIELDS[:1]), text))
            elif _DEMANDS_REASONING.search(model_id):  # also with a call that another model made
                sent["reasoning_content"] = " "
        return body

    copy = chat.model_copy()
    vars(copy)["_convert_chunk_to_generation_chunk"] = convert
    if compatible:
        vars(copy)["_get_request_payload"] = payload
    return copy
