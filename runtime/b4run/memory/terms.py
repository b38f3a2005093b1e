"""Splits text into words, and makes the terms of a full-text index from them.

This is done here and not by a database, so that every store finds the same records. A term is a digest of a
namespace and a word, or a field's value. So a lookup reads one namespace's entries, no input is search
syntax, and the index holds no text.
"""

import json
import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from ..api.memory_records import MemoryRecord
from ..contract.memory import RECONCILED_KINDS
from .checking import as_stored

# Thai, Lao, Myanmar, Khmer, kana and Han put no space between words, and Korean none before a particle.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
)
_RUNS = re.compile(f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)")
_HAN = "\u3005\u3400-\u9fff\U00020000-\U000323af"
_LONE_HAN = re.compile(f"(?<![{_HAN}])[{_HAN}](?![{_HAN}])")
# What a writer may leave out: accents, Hebrew and Arabic vowel points, joiners and variation selectors.
_OPTIONAL = re.compile(
    "[\u00ad\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\u0670\u200c\u200d\u2060\ufe00-\ufe0f]"
)


def folded(text: str) -> str:
    """Without letter case. Turkish's dotted and dotless i both become `i`."""
    lower = unicodedata.normalize("NFKC", text).casefold()
    return unicodedata.normalize("NFC", lower.replace("\u0131", "i").replace("i\u0307", "i"))


def words(text: str, *, indexing: bool = False) -> list[str]:
    """Unspaced text becomes overlapping pairs of characters. An index also gets each character alone."""
    spaced = "".join(map(_spaced, text))  # first, or a sign such as the trade mark's would join its word
    bare = _OPTIONAL.sub("", unicodedata.normalize("NFD", folded(spaced)))
    found: list[str] = []
    for run, word in _RUNS.findall(unicodedata.normalize("NFC", bare)):
        if word:
            found.append(word)
        found += (run[at : at + 2] for at in range(len(run) - 1))
        if indexing or len(run) == 1:
            found += run
    return found


def query_words(text: str) -> list[str]:
    """Each once. A kanji between kana is a word too: its pairs hold a particle or an ending, which varies."""
    return list(dict.fromkeys([*words(text), *_LONE_HAN.findall(folded(text))]))


@lru_cache(maxsize=8192)
def _spaced(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] in "LMN" or _OPTIONAL.match(character):
        return character
    return f" {character} " if category == "So" else " "  # an emoji is a word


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
