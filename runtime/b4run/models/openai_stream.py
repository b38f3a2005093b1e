"""Streams a chat completion through the OpenAI SDK's untyped `post`.

Its `create` checks the whole history against its types, and makes each token an object that LangChain
turns back into a dict. That is an eighth of a short turn's CPU, and a quarter of a long thread's.
"""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from types import FunctionType, MethodType
from typing import Any

from openai import AsyncOpenAI, AsyncStream, Omit
from openai.types.chat import ChatCompletionChunk

# `create` puts these in the body as they are.
_PLAIN_OPTIONS = frozenset(
    {"model", "messages", "stream", "stream_options", "tools", "tool_choice", "parallel_tool_calls"}
    | {"temperature", "top_p", "seed", "stop", "max_completion_tokens", "reasoning_effort", "verbosity"}
)


class Completions:
    """Takes the place of `ChatOpenAI.async_client`. Whatever is unusual goes to the SDK's own."""

    def __init__(self, client: AsyncOpenAI) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._client.chat.completions, name)

    async def create(self, **body: Any) -> Any:
        usual = self._client.chat.completions.create
        is_plain = body.keys() <= _PLAIN_OPTIONS and not any(isinstance(each, Omit) for each in body.values())
        if not (body.get("stream") and is_plain) or _is_instrumented(usual):
            return await usual(**body)
        stream = await self._client.post(
            "/chat/completions",
            body=body,
            options={"security": {"bearer_auth": True}},  # as `create` does: never the admin key
            cast_to=object,
            stream=True,
            stream_cls=AsyncStream[object],
        )
        return _opened(stream)


def _is_instrumented(method: Any) -> bool:
    """OpenTelemetry, Sentry and their like wrap `create`, and must see every call."""
    function = method.__func__ if type(method) is MethodType else None
    return type(function) is not FunctionType or not function.__globals__["__name__"].startswith("openai.")


@asynccontextmanager
async def _opened(stream: AsyncStream[object]) -> AsyncIterator[AsyncIterator[object]]:
    async with stream:
        yield (_completed(chunk) async for chunk in stream)


def _completed(chunk: object) -> object:
    """LangChain expects a few fields that some gateways leave out, and that the SDK fills in."""
    match chunk:
        case {"choices": []}:
            return chunk
        case {"choices": [{"delta": dict(delta)}]} if all(map(_is_whole, delta.get("tool_calls") or ())):
            return chunk
    return ChatCompletionChunk.construct(**chunk) if isinstance(chunk, dict) else chunk


def _is_whole(call: object) -> bool:
    return isinstance(call, dict) and "index" in call and "function" in call
