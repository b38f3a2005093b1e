"""Stores a thread's values by content, so that a growing value is stored once, not once per checkpoint.

A list is a chain of items, each named by a digest of itself and of all the items before it. Lists that
start alike share those rows, whichever reducer built them. The digests are of the stored bytes, so an
item that was changed in place is noticed.

A large value, or a large item of a list, is split: its bytes are cut into chunks, under a tree of
digests. Two versions of it share all but the chunks that differ, whatever its shape.
"""

import hashlib
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from langchain_core.messages import BaseMessage
from langgraph.checkpoint.serde.base import SerializerProtocol

from ..contract.codes import Code
from ..errors import StoreError
from .serializer import is_stored_as, load_valid_message

Reference = Sequence[Any]  # ("list", digest), ("item", digest), or a small value's own (type, data)

_INLINE_BYTES = 96
_WHOLE_BYTES = 2048
_DIGEST_BYTES = 16
_SPLIT = "split:"  # before the type of an item whose data is the digests of its parts
_CHUNK = "chunk"
_SMALLEST, _LARGEST = 256, 4096
_WIDEST = 64
_MULTIPLIER = int.from_bytes(hashlib.sha256(b"chunks").digest(), "little") | 1
_CUT = re.compile(rb"\x00[\x00-\x7f]")  # one place in 512


def chunks(data: bytes) -> Iterator[bytes]:
    """Content-defined chunking: a cut depends on the bytes near it, so a change moves only nearby cuts."""
    # Each byte of this product depends on the 32 before it. That is a rolling hash, at the speed of C.
    hashes = (int.from_bytes(data, "little") * _MULTIPLIER).to_bytes(len(data) + 32, "little")
    start = 0
    while start < len(data):
        cut = _CUT.search(hashes, start + _SMALLEST, start + _LARGEST)
        end = cut.end() if cut else start + _LARGEST
        yield data[start:end]
        start = end


def _groups(digests: Sequence[bytes]) -> Iterator[bytes]:
    """Joins digests in runs of about ten. Each run but the last has at least two."""
    run: list[bytes] = []
    for digest in digests:
        run.append(digest)
        if len(run) == _WIDEST or (len(run) > 1 and digest[0] < 32):
            yield b"".join(run)
            run = []
    if run:
        yield b"".join(run)


class Item(NamedTuple):
    digest: bytes
    previous: bytes | None
    type: str
    data: bytes
    is_valid: bool = False  # not stored: it has loaded as a message, which its validators left unchanged

    def parts(self) -> list[bytes]:
        joined = self.data if self.type.startswith(_SPLIT) else b""
        return [joined[at : at + _DIGEST_BYTES] for at in range(0, len(joined), _DIGEST_BYTES)]


Lists = Mapping[str, Sequence[Item]]  # by channel. No item is split.


class Chains(Protocol):
    """Where one thread's items are. A chain is given first item first."""

    def has(self, digest: bytes) -> bool:
        """If so, its parts and all the items before it are there too. When in doubt, false."""

    def add(self, item: Item) -> None: ...

    def ending_at(self, digest: bytes) -> Sequence[Item]: ...


def chain_end(reference: Reference) -> bytes | None:
    return reference[1] if reference[0] in ("list", "item") else None


class Values:
    """`cached` has the lists that a thread's channels held lately, and `seen` gets those met here."""

    def __init__(self, chains: Chains, serde: SerializerProtocol, cached: Lists | None = None) -> None:
        self._chains = chains
        self._cached = cached or {}
        self.serde = serde
        self.seen: dict[str, Sequence[Item]] = {}

    def put(self, value: Any, channel: str | None = None) -> Reference:
        if type(value) is list and value:
            chain = self._packed(value, self._cached.get(channel or "", ()))
            if channel:
                self.seen[channel] = chain
            self._store(chain, value)
            return "list", chain[-1].digest
        kind, data = self.serde.dumps_typed(value)
        if len(data) <= _INLINE_BYTES:
            return kind, bytes(data)
        item = _item(None, kind, bytes(data))
        self._store([item], [None])  # a lone message may be split too
        return "item", item.digest

    def get(self, reference: Reference, channel: str | None = None) -> Any:
        kind, data = reference
        if chain_end(reference) is None:
            return self.serde.loads_typed((kind, data))
        chain = self._read(data, self._cached.get(channel or "", ()))
        if kind == "item":
            return self.serde.loads_typed((chain[-1].type, chain[-1].data))
        values = []
        for at, item in enumerate(chain):
            if item.is_valid:
                values.append(load_valid_message(item.data))
                continue
            values.append(self.serde.loads_typed((item.type, item.data)))
            if is_stored_as(values[-1], item.type, item.data):
                chain[at] = item._replace(is_valid=True)
        if channel:
            self.seen[channel] = chain
        return values

    def _packed(self, values: Sequence[Any], cached: Sequence[Item]) -> list[Item]:
        """Every value is compared with the cached one, since the app may have edited it in place."""
        chain = []
        end = None
        for value, old in zip(values, itertools.chain(cached, itertools.repeat(None)), strict=False):
            if old and old.previous == end and is_stored_as(value, old.type, old.data):
                item = old
            else:
                kind, data = self.serde.dumps_typed(value)
                item = _item(end, kind, bytes(data))
            chain.append(item)
            end = item.digest
        return chain

    def _store(self, chain: Sequence[Item], values: Sequence[Any]) -> None:
        for item, value in zip(reversed(chain), reversed(values), strict=True):
            if self._chains.has(item.digest):
                break
            # A message does not grow, and every turn reads it, which is quickest from one row.
            splits = len(item.data) > _WHOLE_BYTES and not isinstance(value, BaseMessage)
            self._chains.add(self._split(item) if splits else item)

    def _read(self, end: bytes, cached: Sequence[Item]) -> list[Item]:
        for at in reversed(range(len(cached))):
            if cached[at].digest == end:
                return [*cached[: at + 1]]
        known = {item.digest: item for item in cached}
        return [known.get(item.digest) or self._joined(item) for item in self._chain(end)]

    def _joined(self, item: Item) -> Item:
        if not item.type.startswith(_SPLIT):
            return item
        return item._replace(type=item.type.removeprefix(_SPLIT), data=b"".join(self._contents(item)))

    def _chain(self, end: bytes) -> Sequence[Item]:
        chain = self._chains.ending_at(end)
        if not chain or chain[0].previous is not None:
            raise StoreError("the database is damaged: a part of this thread is missing.", Code.DATA_FORMAT)
        return chain

    def _contents(self, item: Item) -> Iterator[bytes]:
        if not item.type.startswith(_SPLIT):
            yield item.data
        for digest in item.parts():
            yield from self._contents(self._chain(digest)[0])

    def _split(self, whole: Item) -> Item:
        """Stores the parts. The digest stays that of the whole, so a stored item need not be cut again."""
        level = [_item(None, _CHUNK, chunk) for chunk in chunks(whole.data)]
        parts: dict[bytes, Item] = {}
        while True:
            parts.update((part.digest, part) for part in level)
            level = [_item(None, _SPLIT + _CHUNK, run) for run in _groups([part.digest for part in level])]
            if len(level) == 1:
                break
        root = whole._replace(type=_SPLIT + whole.type, data=level[0].data)
        waiting = root.parts()
        while waiting:
            if (part := parts.pop(waiting.pop(), None)) and not self._chains.has(part.digest):
                self._chains.add(part)
                waiting += part.parts()
        return root


def _item(previous: bytes | None, kind: str, data: bytes) -> Item:
    digest = hashlib.sha256(b"%b%b\0%b" % (previous or b"", kind.encode(), data)).digest()
    return Item(digest[:_DIGEST_BYTES], previous, kind, data)
