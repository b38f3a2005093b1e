"""Makes the terms of a full-text index from a text's words.

This is done here and not by a database, so that every store finds the same records. A term is a digest of a
namespace and a word, or a field's value. So a lookup reads one namespace's entries, no input is search
syntax, and the index holds no text.
"""

import json
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from ..api.memory_records import MemoryRecord
from ..contract.memory import RECONCILED_KINDS
from ..support.words import words
from .checking import as_stored


def term(namespace: str, sort: str, text: str) -> str:
    """A letter and 16 hex digits, which any tokeniser leaves whole."""
    named = f"{len(namespace)}:{namespace}{sort}:{text}".encode(errors="surrogatepass")
    return "t" + blake2b(named, digest_size=8).hexdigest()


def whole_term(namespace: str, text: str) -> str:
    """The same for two texts that have the same words in the same order."""
    return term(namespace, "whole", " ".join(words(text)))


def value_terms(namespace: str, values: Mapping[str, Any]) -> list[str]:
    """None has no term, because a missing field counts as None."""
    pairs = ([name, value] for name, value in values.items() if value is not None)
    return [term(namespace, "value", _canonical(pair)) for pair in pairs]


def record_terms(record: MemoryRecord) -> list[str]:
    text = " ".join([record.content, *record.tags, *_texts(record.data)])
    found = [term(record.namespace, "word", word) for word in dict.fromkeys(words(text, indexing=True))]
    found.append(whole_term(record.namespace, record.content))
    if record.status == "active" and record.kind in RECONCILED_KINDS:
        found += value_terms(record.namespace, record.data)
    return found


def has_values(record: MemoryRecord, values: Mapping[str, Any]) -> bool:
    """The test behind `MemoryStore.matching`, for the records that `value_terms` finds."""
    return all(_canonical(record.data.get(name)) == _canonical(value) for name, value in values.items())


def same_data(one: MemoryRecord, other: MemoryRecord) -> bool:
    return _canonical(dict(one.data)) == _canonical(dict(other.data))


def _texts(data: Mapping[str, Any]) -> list[str]:
    return [value for value in data.values() if isinstance(value, str)]


def _canonical(value: Any) -> str:
    """1 equals 1.0, but not True."""
    return json.dumps(json.loads(as_stored(value), parse_float=_number), sort_keys=True)


def _number(text: str) -> float:
    number = float(text)
    return int(number) if number.is_integer() else number
