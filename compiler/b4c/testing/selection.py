"""Paths with `[name]` folders, which pytest refuses: it collects a folder above, and this narrows it."""

from collections.abc import Sequence
from pathlib import Path

from .roots import app_root


class Selection:
    def __init__(self, wanted: Sequence[tuple[Path, str]]) -> None:
        """Each path comes with what followed its `::`."""
        self._wanted = wanted
        plain = (next(each for each in (path, *path.parents) if "[" not in str(each)) for path, _ in wanted)
        self.arguments = list(dict.fromkeys(map(str, plain)))

    @classmethod
    def of(cls, arguments: Sequence[str], folder: Path) -> "Selection | None":
        """None if pytest can take the arguments as they are, or must refuse one as missing."""
        parts = [str(each).partition("::") for each in arguments]
        if not any("[" in str(folder / path) for path, _, _ in parts):
            return None
        wanted = [((folder / path).resolve(), test) for path, _, test in parts]
        if all(path.exists() for path, _ in wanted) and any(app_root(path) for path, _ in wanted):
            return cls(wanted)
        return None

    def reaches(self, path: Path) -> bool:
        return any(path.is_relative_to(each) or each.is_relative_to(path) for each, _ in self._wanted)

    def wants(self, path: Path, test: str) -> bool:
        return any(
            path.is_relative_to(each) and (name in ("", test) or test.startswith((f"{name}::", f"{name}[")))
            for each, name in self._wanted
        )
