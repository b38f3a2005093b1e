"""A model's own methods, watched: for live and record modes."""

import inspect
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, closing, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from langchain_core.messages import BaseMessage
from langchain_core.outputs.chat_generation import merge_chat_generation_chunks

from .keys import check_real_keys
from .request import ModelRequest

if TYPE_CHECKING:
    from .session import Models

# One of a model's methods may call another, or another model. That is still one request.
inside: ContextVar[bool] = ContextVar("b4c_inside_model", default=False)


@contextmanager
def _inside() -> Iterator[None]:
    token = inside.set(True)
    try:
        yield
    finally:
        inside.reset(token)


class Watched:
    """The methods have LangChain's names."""

    def __init__(self, model: object, method: Any, models: "Models") -> None:
        self._model, self._method, self._models = model, method, models

    def _generate(self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any) -> Any:
        with _inside():
            request, result = self._start(messages, stop, run_manager, options)
        self._models.keep(request, result.generations[0].message)
        return result

    async def _agenerate(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Any:
        with _inside():
            request, pending = self._start(messages, stop, run_manager, options)
            result = await pending
        self._models.keep(request, result.generations[0].message)
        return result

    def _stream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> Iterator[Any]:
        request, stream = self._start(messages, stop, run_manager, options)
        chunks = []
        with closing(each for each in stream) as source:
            while True:
                with _inside():
                    chunk = next(source, None)
                if chunk is None:
                    break
                chunks.append(chunk)
                try:
                    yield chunk
                except GeneratorExit:  # the caller has read enough, and will again in replay
                    break
        self._finish(request, chunks)

    async def _astream(
        self, messages: Any, stop: Any = None, run_manager: Any = None, **options: Any
    ) -> AsyncIterator[Any]:
        request, stream = self._start(messages, stop, run_manager, options)
        chunks = []
        async with aclosing(each async for each in stream) as source:
            while True:
                with _inside():
                    chunk = await anext(source, None)
                if chunk is None:
                    break
                chunks.append(chunk)
                try:
                    yield chunk
                except GeneratorExit:
                    break
        self._finish(request, chunks)

    def _start(
        self, messages: Sequence[BaseMessage], stop: Any, run_manager: Any, options: dict[str, Any]
    ) -> tuple[ModelRequest, Any]:
        check_real_keys(self._model)
        request = ModelRequest.of(self._model, messages, options)
        self._models.requests.append(request)
        if run_manager and "run_manager" in inspect.signature(self._method).parameters:
            options["run_manager"] = run_manager
        return request, self._method(messages, stop=stop, **options)

    def _finish(self, request: ModelRequest, chunks: list[Any]) -> None:
        if whole := merge_chat_generation_chunks(chunks):
            self._models.keep(request, whole.message)
