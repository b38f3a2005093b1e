"""Vectors for hybrid recall. Without one, a record is still stored and found by its words."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence

from ..api.memory import MemorySettings, Vector
from ..api.memory_records import Embedding
from ..errors import describe
from ..support.logs import log

TIMEOUT_SECONDS = 10.0


class Embedder:
    """Both methods give None if no embedder is set, or if it fails, which is logged."""

    def __init__(self, settings: MemorySettings | None, timeout_seconds: float = TIMEOUT_SECONDS) -> None:
        self._vector = (settings or {}).get("vector")
        self._timeout = timeout_seconds
        self.model_id = model_id(self._vector) if self._vector else ""

    async def document(self, text: str) -> Embedding | None:
        async def embed(vector: Vector) -> Sequence[float]:
            return (await vector["embedder"].aembed_documents([text]))[0]

        return await self._guarded(embed, "the memory is stored for keyword recall only")

    async def query(self, text: str) -> Embedding | None:
        return await self._guarded(
            lambda vector: vector["embedder"].aembed_query(text), "this recall uses keywords only"
        )

    async def _guarded(
        self, embed: Callable[[Vector], Awaitable[Sequence[float]]], consequence: str
    ) -> Embedding | None:
        if not self._vector:
            return None
        try:
            async with asyncio.timeout(self._timeout):
                numbers = [float(each) for each in await embed(self._vector)]
            if not (any(numbers) and all(map(math.isfinite, numbers))):
                raise ValueError("its vector is empty, zero or not finite")
        except Exception as error:
            log.warning("The embedder %s failed, so %s: %s", self.model_id, consequence, describe(error))
            return None
        return Embedding(self.model_id, numbers)


def model_id(vector: Vector) -> str:
    """LangChain has no one name for an embedder's model or its size."""
    embedder = vector["embedder"]
    found = (
        getattr(embedder, name, None) for name in ("model", "model_name", "model_id", "dimensions", "size")
    )
    parts = [type(embedder).__name__, *(str(each) for each in found if isinstance(each, str | int))]
    return vector.get("model_id") or ":".join(parts)
