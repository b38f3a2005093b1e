"""Calls the app's embedding model for callers on any thread."""

import asyncio
import hashlib
import inspect
import json
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

from ...api.config import StoreIndex
from ...contract.codes import Code
from ...errors import StoreError, describe
from ...memory import Embedding
from ...memory.checking import unit_vector
from ...memory.embedding import model_id
from ...support.logs import log
from ...support.workers import Workers
from .vectors import Vector

_workers = Workers()


class Embedder:
    """Sync methods run on worker threads, since a model's async client belongs to one event loop."""

    def __init__(self, settings: StoreIndex) -> None:
        self._model: Any = settings["embed"]
        self._loop = asyncio.get_running_loop()
        named = [_name(self._model), settings["dims"], list(settings.get("fields") or ())]
        self.id = hashlib.sha256(json.dumps(named).encode()).hexdigest()[:12]
        try:
            self._load()
        except ImportError as error:
            needs = "which needs `langchain` and the provider's package among the app's dependencies"
            message = f"`graph_store` cannot load {self._model!r}, {needs}: {describe(error)}"
            raise StoreError(message, Code.STORE_MISSING) from error
        except Exception as error:  # a missing key, for example, which only a search needs
            log.warning("`graph_store` cannot use %r yet: %s", self._model, describe(error))

    def submit(
        self, texts: list[str], *, is_query: bool = False, blocks_loop: bool
    ) -> Future[list[Vector | None]]:
        """One for each text, or None if its vector has no direction."""

        def work() -> list[Vector | None]:
            model = self._load()
            if not hasattr(model, "embed_documents"):
                found = model(texts)
            else:
                found = [model.embed_query(texts[0])] if is_query else model.embed_documents(texts)
            if inspect.iscoroutine(found):
                found = (
                    asyncio.run(found)
                    if blocks_loop
                    else asyncio.run_coroutine_threadsafe(found, self._loop).result()
                )
            if len(found) != len(texts):
                raise ValueError(f"it gave {len(found)} vectors for {len(texts)} texts")
            return [_unit(each) for each in found]

        return _workers.submit(work)

    def _load(self) -> Any:
        if isinstance(self._model, str):
            from langchain.embeddings import init_embeddings

            self._model = init_embeddings(self._model)
        return self._model


def _unit(numbers: Sequence[float]) -> Vector | None:
    return unit_vector(Embedding("", [float(each) for each in numbers]))


def _name(model: Any) -> str:
    if isinstance(model, str):
        return model
    return getattr(model, "__qualname__", None) or model_id({"embedder": model})
