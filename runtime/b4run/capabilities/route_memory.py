"""`memory.md`: facts that one route's model always has."""

from collections.abc import Collection, Mapping
from typing import Any

from .base import Capability


class RouteMemory(Capability):
    def __init__(self, text: str) -> None:
        self._section = f"# Route Memory\n\n{text.strip()}" if text.strip() else ""

    async def prompt(self, state: Mapping[str, Any], offered: Collection[str]) -> str:
        return self._section
