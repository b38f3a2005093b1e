"""What stands in for a model's own methods in replay."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from . import current
from .answers import chunks_of, estimate_tokens
from .fixture import ModelMiss
from .request import ModelRequest

Messages = Sequence[BaseMessage]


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
        yield from chunks_of(self._models.answer(request), request, options)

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
        return estimate_tokens(text)

    def get_num_tokens_from_messages(self, messages: Messages, *_: Any, **__: Any) -> int:
        return sum(estimate_tokens(each.text) for each in messages)
