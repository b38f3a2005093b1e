"""What an answer of `always` leaves behind, and whom it holds for.

A store knows only keys and patterns, so the owner is part of the key: `user:ann|bash`. A key with no owner
holds for the whole app.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from .subjects import Subject

if TYPE_CHECKING:
    from ..stores import Grants

EXACT = "-exact"  # ends the key of patterns that allow only their own text, and are no prefixes
_KEYS = ("bash", f"bash{EXACT}", "readFile", "writeFile", "listDir", "tool", "subagent", "memory")


class OwnerGrants:
    """`owner` is None in an app that has one owner."""

    def __init__(self, stored: "Grants", owner: str | None) -> None:
        self._stored, self._owner = stored, owner

    async def allow(self, key: str, subject: Subject, rules: Sequence[str]) -> bool:
        """Whether the grants allow the subject, together with the configured `rules`."""
        if subject.is_exact and subject.pattern in await self._patterns(key + EXACT):
            return True
        granted = await self._patterns(key)
        return bool(granted) and subject.is_allowed([*rules, *granted])

    async def add(self, key: str, subject: Subject) -> None:
        if subject.pattern and _is_text(subject.pattern):
            key = key + EXACT if subject.is_exact else key
            await self._stored.add(_stored_key(self._owner, key), subject.pattern)

    async def _patterns(self, key: str) -> list[str]:
        keys = dict.fromkeys((key, _stored_key(self._owner, key)))
        return [pattern for each in keys for pattern in await self._stored.patterns(each)]


async def forget_owner(stored: "Grants", owner: str) -> None:
    """Removes the owner's grants, if the store can."""
    if revoke := getattr(stored, "revoke_grants", None):
        await revoke([_stored_key(owner, key) for key in _KEYS], None)


def split_key(stored_key: str) -> tuple[str | None, str]:
    """The owner and the permission key."""
    owner, separator, key = stored_key.rpartition("|")
    return unquote(owner, errors="surrogatepass") if separator else None, key


def _stored_key(owner: str | None, key: str) -> str:
    if owner is None:
        return key
    # An owner is any text. Plain ASCII suits every store, and LangGraph's namespaces cannot hold a dot.
    return quote(owner, safe=":@", errors="surrogatepass").replace(".", "%2E") + f"|{key}"


def _is_text(pattern: str) -> bool:
    """A file name that is not UTF-8 has lone surrogates, which can be neither shown nor stored."""
    return not any("\ud800" <= character <= "\udfff" for character in pattern)
