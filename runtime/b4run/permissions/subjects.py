"""The things that rules are matched against. Shell commands are in `commands`."""

import os
import sys
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Protocol


class Subject(Protocol):
    def denied_by(self) -> str | None:
        """The deny rule that matches."""

    def is_allowed(self, rules: Sequence[str]) -> bool: ...

    @property
    def pattern(self) -> str | None:
        """The rule to suggest. None if no rule could allow this."""

    @property
    def is_exact(self) -> bool:
        """Whether a grant of the pattern allows only that text, though as a rule it is a prefix."""


class Name:
    """A tool or a subagent, which only its exact name matches."""

    is_exact = False

    def __init__(self, name: str, deny: Sequence[str]) -> None:
        self.pattern = name
        self._deny = deny

    def denied_by(self) -> str | None:
        return self.pattern if self.pattern in self._deny else None

    def is_allowed(self, rules: Sequence[str]) -> bool:
        return self.pattern in rules


class Namespace:
    """Of memories. A rule is a prefix, and one that ends in `|` matches whole values."""

    is_exact = False

    def __init__(self, namespace: str, suggested: str, deny: Sequence[str]) -> None:
        self.pattern = f"{suggested}|"
        self._text, self._deny = f"{namespace}|", deny

    def denied_by(self) -> str | None:
        return next((rule for rule in self._deny if self._text.startswith(rule)), None)

    def is_allowed(self, rules: Sequence[str]) -> bool:
        return self._text.startswith(tuple(rules))


class ResolvedPath:
    """The constructor reads the disk, to follow the links in deny rules.

    Those in allow rules are not followed: replacing a folder with a link must not widen a rule.
    """

    is_exact = False

    def __init__(self, path: str, deny: Sequence[str]) -> None:
        self.pattern = os.path.join(os.path.dirname(path), "")
        self._path = path
        self._deny = [(rule, form) for rule in deny for form in (rule, os.path.realpath(rule))]

    def denied_by(self) -> str | None:
        path = _folded(self._path)
        return next((rule for rule, form in self._deny if is_within(path, _folded(form))), None)

    def is_allowed(self, rules: Sequence[str]) -> bool:
        return any(os.path.isabs(rule) and is_within(self._path, rule) for rule in rules)


def is_within(path: str, folder: str) -> bool:
    """By whole names, so `/data-2` is not within `/data`. A folder is within itself."""
    return PurePosixPath(os.path.normpath(path)).is_relative_to(os.path.normpath(folder))


def _folded(path: str) -> str:
    return path.casefold() if sys.platform == "darwin" else path  # its disks ignore case
