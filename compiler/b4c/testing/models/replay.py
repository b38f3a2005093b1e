"""What stands in for a model's own methods in replay."""

import asyncio
import json
import re
import uuid
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.messages.ai import UsageMetadata
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from pydantic import BaseModel

from . import current
from .fixture import ModelMiss, Response, ScriptedCall, ScriptedModelError
from .request import ModelRequest

Messages = Sequence[BaseMessage]
_CHARACTERS_PER_TOKEN = 4
_WORD = re.compile(r"\s*\S+|\s+")


class Replay:
    """The methods have LangChain's names."""

    def __init__(self, model: object) -> None:
        self._model = model
        self._models = current.models()

    def _stream(
        self, messages: Messages, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Iterator[ChatGenerationChunk]:
        request = ModelRequest.of(self._model, messages, options)
        if self._models is None:
            raise ModelMiss(
                f"{request.model} was called outside a test's run, where no fixtures apply. Replay never "
                "calls a provider. If a thread made the call, start it with `asyncio.to_thread` or "
                "`contextvars.copy_context().run`."
            )
        yield from _chunks_of(self._models.answer(request), request, options)

    async def _astream(self, *args: Any, **options: Any) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in self._stream(*args, **options):
            await asyncio.sleep(0)  # as on a network, other tasks run and a cancel can arrive
            yield chunk

    def _generate(self, *args: Any, **options: Any) -> ChatResult:
        return generate_from_stream(self._stream(*args, **options))

    async def _agenerate(self, *args: Any, **options: Any) -> ChatResult:
        return self._generate(*args, **options)

    # Some providers count tokens on their servers, and others download a vocabulary.
    def get_num_tokens(self, text: str) -> int:
        return _estimate_tokens(text)

    def get_num_tokens_from_messages(self, messages: Messages, *_: Any, **__: Any) -> int:
        return sum(_estimate_tokens(each.text) for each in messages)


def _chunks_of(
    response: Response, request: ModelRequest, options: Mapping[str, Any]
) -> list[ChatGenerationChunk]:
    """A fixture's response as the chunks that a provider would stream."""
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


def _estimate_tokens(text: str) -> int:
    return -(-len(text) // _CHARACTERS_PER_TOKEN)


def _in_the_form_asked(
    response: Response, request: ModelRequest, options: Mapping[str, Any]
) -> tuple[str, list[ScriptedCall]]:
    """Structured output is text for some providers and a forced call for others. One script fits both."""
    text, calls = response.content or "", response.tool_calls or []
    forced = options.get("tool_choice") not in (None, False, "auto", "none", {"type": "auto"})
    if forced and not calls and len(request.tools) == 1 and _is_object(text):
        return "", [ScriptedCall(name=request.tools[0], arguments=text)]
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
        read = sum(_estimate_tokens(each.text) for each in request.messages)
        texts = (response.content or "", *(call.text for call in response.tool_calls or ()))
        written = sum(map(_estimate_tokens, texts))
    return UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
