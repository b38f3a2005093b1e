"""How an item of a LangGraph store becomes a row, and what an operation must have.

A namespace is its labels as bytes, each ended by NUL, which no label can hold. So a prefix is a range of
the index, and no character in a label has any meaning.
"""

import hashlib
import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from langgraph.store.base import GetOp, InvalidNamespaceError, ListNamespacesOp, Op, PutOp, SearchOp

Namespace = tuple[str, ...]

_LONGEST_TTL = 200_000_000  # minutes, some 380 years
PAST = b"\xff"  # sorts after any UTF-8


class ItemRow(NamedTuple):
    digest: bytes  # of the namespace and the key, which may be too long for an index
    namespace: bytes
    key: bytes
    created: int  # nanoseconds
    updated: int
    type: str
    data: bytes
    ttl: int | None  # milliseconds
    expires: int | None
    paths: str  # the `index` of its `put`, as JSON
    embedder: str = ""  # the id of the index that has embedded this version of it


def ttl_of(op: PutOp) -> int | None:
    """In milliseconds."""
    if op.ttl is None:
        return None
    if isinstance(op.ttl, bool) or not isinstance(op.ttl, int | float) or not 0 <= op.ttl <= _LONGEST_TTL:
        raise ValueError(f"`ttl` must be a number of minutes from 0 to {_LONGEST_TTL:,}.")
    return round(op.ttl * 60_000)


def paths_of(op: PutOp) -> str:
    paths: Any = None if op.index is True else op.index  # type: ignore[comparison-overlap]
    is_list = isinstance(paths, list | tuple) and all(isinstance(each, str) for each in paths)
    if not (is_list or paths is None or paths is False):
        raise ValueError("`index` must be false, or a list of the paths of the fields to embed.")
    return json.dumps(paths)


def bounds(op: SearchOp) -> tuple[bytes, bytes]:
    """The range of the namespaces that it searches."""
    prefix = packed(op.namespace_prefix)
    return prefix, prefix + PAST


def check_page(op: SearchOp | ListNamespacesOp) -> None:
    if op.limit < 0 or op.offset < 0:
        raise ValueError("`limit` and `offset` must be 0 or more.")


def check_labels(op: Op) -> None:
    """`BaseStore` checks only the namespace of a `put`, and nothing that is given straight to `batch`."""
    if isinstance(op, ListNamespacesOp):
        labels = [label for each in op.match_conditions or () for label in each.path]
    else:
        labels = [*(op.namespace_prefix if isinstance(op, SearchOp) else op.namespace)]
    for label in labels:
        if not (isinstance(label, str) and label) or "." in label or "\0" in label:
            raise InvalidNamespaceError(
                f"Invalid namespace label {label!r}. Labels must be strings that are not empty, "
                "and cannot contain periods ('.') or NUL bytes."
            )


def digest_of(op: GetOp | PutOp) -> bytes:
    return hashlib.sha256(packed(op.namespace) + PAST + encoded(op.key)).digest()


def packed(labels: Iterable[str]) -> bytes:
    return encoded("".join(f"{label}\0" for label in labels))


def unpacked(namespace: bytes) -> Namespace:
    return tuple(decoded(namespace).split("\0")[:-1])


def encoded(text: str) -> bytes:
    return str(text).encode(errors="surrogatepass")


def decoded(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
