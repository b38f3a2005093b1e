"""Misspelt module names.

Only slips of the hand count. Real packages often differ by one other letter, as `ujson` and `json` do.
"""

from collections.abc import Iterator
from string import ascii_lowercase

_LENGTHS = range(4, 41)
_SHORTEST_WITH_GAP = 6


def corrections(word: str) -> Iterator[str]:
    """What it would be without two swapped letters, a doubled one, or one left out in the middle."""
    for at in range(1, len(word)) if len(word) in _LENGTHS else ():
        before, after = word[: at - 1], word[at + 1 :]
        one, other = word[at - 1], word[at]
        if at > 1:
            yield before + (one if one == other else other + one) + after
        if len(word) >= _SHORTEST_WITH_GAP:
            yield from (word[:at] + letter + word[at:] for letter in ascii_lowercase)
