"""Splits text into words for a search, in any script."""

import re
import unicodedata
from functools import lru_cache

# Thai, Lao, Myanmar, Khmer, kana and Han put no space between words, and Korean none before a particle.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff"
    "\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
)
# These two are slow to compile, so that is left to their first use.
_RUNS = f"([{_UNSPACED}]+)|([^ {_UNSPACED}]+)"
_HAN = "\u3005\u3400-\u9fff\U00020000-\U000323af"
_LONE_HAN = f"(?<![{_HAN}])[{_HAN}](?![{_HAN}])"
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
    for run, word in re.findall(_RUNS, unicodedata.normalize("NFC", bare)):
        if word:
            found.append(word)
        found += (run[at : at + 2] for at in range(len(run) - 1))
        if indexing or len(run) == 1:
            found += run
    return found


def query_words(text: str) -> list[str]:
    """Each once. A kanji between kana is a word too: its pairs hold a particle or an ending, which varies."""
    return list(dict.fromkeys([*words(text), *re.findall(_LONE_HAN, folded(text))]))


@lru_cache(maxsize=8192)
def _spaced(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] in "LMN" or _OPTIONAL.match(character):
        return character
    return f" {character} " if category == "So" else " "  # an emoji is a word
