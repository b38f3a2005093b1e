"""What an answer of `always` leaves behind, and whom it holds for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .subjects import Subject

if TYPE_CHECKING:
    from ..stores import Grants


class OwnerGrants:
    def __init__(self, stored: "Grants", owner: str | None) -> None:
        self._stored, self._owner = stored, owner

    async def allow(self, key: str, subject: Subject, rules: Sequence[str]) -> bool:
        """Whether the grants allow the subject, together with the configured `rules`."""
        granted = await self._stored.patterns(key)
        return bool(granted) and subject.is_allowed([*rules, *granted])

    async def add(self, key: str, subject: Subject) -> None:
        if subject.pattern and _is_text(subject.pattern):
            await self._stored.add(key, subject.pattern)


def _is_text(pattern: str) -> bool:
    """A file name that is not UTF-8 has lone surrogates, which can be neither shown nor stored."""
    return not any("\ud800" <= character <= "\udfff" for character in pattern)
