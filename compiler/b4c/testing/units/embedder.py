"""Embeddings with no model."""

import hashlib
import math

from langchain_core.embeddings import Embeddings

from b4run.support.words import words


class FakeEmbedder(Embeddings):
    """Counts words into buckets, so texts that share words are close. It knows nothing of meaning."""

    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        vector = [0.0] * self.dimensions
        for word in words(text) if vector else ():
            vector[int.from_bytes(hashlib.sha256(word.encode()).digest()[:8]) % len(vector)] += 1
        length = math.hypot(*vector) or 1.0
        return [each / length for each in vector]


def fake_embedder(dims: int = 64) -> FakeEmbedder:
    """A LangChain embedder that hashes words: texts that share words are close, whatever they mean.

    Its vectors have length 1, or are zero for a text with no words, and are the same in every process.
    """
    if dims < 0:
        raise ValueError(f"dims cannot be negative: {dims}")
    return FakeEmbedder(dims)
