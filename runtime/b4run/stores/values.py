"""Stores a thread's values by content, so that a growing list is stored once, not once per checkpoint.

A list is a chain of items, each named by a digest of itself and of all the items before it. Lists that
start alike share those rows, whichever reducer built them. The digests are of the stored bytes, so an
item that was changed in place is noticed.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from langgraph.checkpoint.serde.base import SerializerProtocol

from ..contract.codes import Code
from ..errors import StoreError

Reference = Sequence[Any]  # ("list", digest), ("item", digest), or a small value's own (type, data)

_INLINE_BYTES = 96


class Item(NamedTuple):
    digest: bytes
    previous: bytes | None
    type: str
    data: bytes


class Chains(Protocol):
    """Where one thread's items are. A chain is given first item first."""

    def add(self, chain: Sequence[Item]) -> None: ...

    def ending_at(self, digest: bytes) -> Sequence[Item]: ...


def chain_end(reference: Reference) -> bytes | None:
    return reference[1] if reference[0] in ("list", "item") else None


class Values:
    def __init__(self, chains: Chains, serde: SerializerProtocol) -> None:
        self._chains = chains
        self.serde = serde

    def put(self, value: Any) -> Reference:
        if type(value) is list and value:
            return "list", self._put_chain(map(self.serde.dumps_typed, value))
        kind, data = self.serde.dumps_typed(value)
        return (
            (kind, bytes(data)) if len(data) <= _INLINE_BYTES else ("item", self._put_chain([(kind, data)]))
        )

    def get(self, reference: Reference) -> Any:
        kind, data = reference
        if chain_end(reference) is None:
            return self.serde.loads_typed((kind, data))
        chain = self._chains.ending_at(data)
        if not chain or chain[0].previous is not None:
            raise StoreError("the database is damaged: a part of this thread is missing.", Code.DATA_FORMAT)
        items = [self.serde.loads_typed((item.type, item.data)) for item in chain]
        return items if kind == "list" else items[0]

    def _put_chain(self, parts: Iterable[tuple[str, bytes]]) -> bytes:
        chain = []
        digest = b""
        for kind, data in parts:
            previous, digest = (
                digest,
                hashlib.sha256(b"%b%b\0%b" % (digest, kind.encode(), data)).digest()[:16],
            )
            chain.append(Item(digest, previous or None, kind, bytes(data)))
        self._chains.add(chain)
        return digest
