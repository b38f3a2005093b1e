"""What each database does with the vectors of store items."""

import math
from collections.abc import AsyncIterable, Mapping, Sequence
from typing import Protocol

from ..item_rows import ItemRow

Vector = Sequence[float]  # of length 1


class ItemVectors(Protocol):
    async def save(self, embedder: str, vectors: Mapping[ItemRow, Sequence[Vector]]) -> None:
        """Replaces each item's vectors and notes its embedder, unless the item has changed meanwhile."""

    async def nearest(
        self, embedder: str, to: Vector, namespaces: tuple[bytes, bytes], count: int
    ) -> tuple[dict[bytes, float], bool]:
        """The similarity of the items of at least the `count` nearest vectors, and whether those are all."""


def space_of(embedder: str, vector: Vector) -> str:
    """Vectors are compared only within a space. It is safe to write into a statement."""
    return f"{embedder}_{len(vector)}"


def cosine(one: Vector, other: Vector) -> float:
    return 1 - math.dist(one, other) ** 2 / 2  # true of unit vectors, and `dist` runs in C


async def best_of_each(scored: AsyncIterable[tuple[bytes, float]]) -> dict[bytes, float]:
    """An item is as near as its nearest field."""
    best: dict[bytes, float] = {}
    async for digest, score in scored:
        best[digest] = max(score, best.get(digest, score))
    return best
