"""A fixture's response as the chunks that a provider would stream."""

import json
import re
import uuid
from collections.abc import Mapping
from typing import Any

from langchain_core.messages import AIMessageChunk
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk
from pydantic import BaseModel

from .fixture import Call, Response, ScriptedModelError
from .request import ModelRequest

_CHARACTERS_PER_TOKEN = 4
_WORD = re.compile(r"\s*\S+|\s+")


def chunks_of(
    response: Response, request: ModelRequest, options: Mapping[str, Any]
) -> list[ChatGenerationChunk]:
    if response.error:
        raise ScriptedModelError(response.error.message, response.status)
    text, calls = _in_the_form_asked(response, request, options)
    parts = []
    if response.reasoning:
        parts.append(AIMessageChunk(content="", additional_kwargs={"reasoning_content": response.reasoning}))
    parts += [AIMessageChunk(content=word) for word in _WORD.findall(text)]
    for index, call in enumerate(calls):
        id, half = call.id or f"call_{uuid.uuid4().hex[:24]}", len(call.text) // 2
        deltas = (
            tool_call_chunk(name=call.name, id=id, args=call.text[:half], index=index),
            tool_call_chunk(args=call.text[half:], index=index),
        )
        parts += [AIMessageChunk(content="", tool_call_chunks=[delta]) for delta in deltas]
    extras = {}
    format = options.get("response_format")
    if isinstance(format, type) and issubclass(format, BaseModel) and not calls:
        extras["parsed"] = format.model_validate_json(text)  # OpenAI's SDK does this, and its parser needs it
    reason = response.finish_reason or ("tool_calls" if calls else "stop")
    last = AIMessageChunk(
        content="",
        additional_kwargs=extras,
        response_metadata={"finish_reason": reason, "model_name": request.model},
        usage_metadata=_usage(response, request),
        chunk_position="last",
    )
    return [ChatGenerationChunk(message=part) for part in (*parts, last)]


def estimate_tokens(text: str) -> int:
    return -(-len(text) // _CHARACTERS_PER_TOKEN)


def _in_the_form_asked(
    response: Response, request: ModelRequest, options: Mapping[str, Any]
) -> tuple[str, list[Call]]:
    """Structured output is text for some providers and a forced call for others. One script fits both."""
    text, calls = response.content or "", response.tool_calls or []
    forced = options.get("tool_choice") not in (None, False, "auto", "none", {"type": "auto"})
    if forced and not calls and len(request.tools) == 1 and _is_object(text):
        return "", [Call(name=request.tools[0], arguments=text)]
    if len(calls) == 1 and calls[0].name not in request.tools and _is_format(calls[0].name, request, options):
        return calls[0].text, []
    return text, calls


def _is_format(name: str, request: ModelRequest, options: Mapping[str, Any]) -> bool:
    format = options.get("response_format")
    if not request.tools:
        others = ("format", "output_config", "output_format", "response_json_schema", "response_schema")
        return bool(format or any(map(options.get, others)))
    if isinstance(format, Mapping):
        return bool(format.get("json_schema", {}).get("name") == name)
    return getattr(format, "__name__", None) == name


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def _usage(response: Response, request: ModelRequest) -> UsageMetadata:
    if response.usage:
        read, written = response.usage.input_tokens, response.usage.output_tokens
    else:
        read = sum(estimate_tokens(each.text) for each in request.messages)
        texts = (response.content or "", *(call.text for call in response.tool_calls or ()))
        written = sum(map(estimate_tokens, texts))
    return UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
