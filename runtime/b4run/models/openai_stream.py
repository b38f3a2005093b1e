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
from pydantic_core import to_json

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

    @property
    def is_instrumented(self) -> bool:
        """OpenTelemetry, Sentry and their like wrap `create`, and must see every call as it is sent."""
        method = self._client.chat.completions.create
        function = method.__func__ if type(method) is MethodType else None
        return type(function) is not FunctionType or not function.__globals__["__name__"].startswith(
            "openai."
        )

    async def create(self, **body: Any) -> Any:
        if [*(body.get("extra_body") or ())] == ["messages"]:  # from `write_history`
            body.update(body.pop("extra_body"))
        is_plain = body.keys() <= _PLAIN_OPTIONS and not any(isinstance(each, Omit) for each in body.values())
        if not (body.get("stream") and is_plain) or self.is_instrumented:
            return await self._client.chat.completions.create(**body)
        stream = await self._client.post(
            "/chat/completions",
            content=to_json(body),  # several times quicker than the SDK's encoder
            options={"security": {"bearer_auth": True}},  # as `create` does: never the admin key
            cast_to=object,
            stream=True,
            stream_cls=AsyncStream[object],
        )
        return _opened(stream)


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
