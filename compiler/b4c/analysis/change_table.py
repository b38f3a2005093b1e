"""What the app's modules do to each other's names. Loading this module does not load libcst."""

from collections.abc import Iterable
from itertools import chain

from .report import Change, Report

ANY_FILE = "*"  # a module that is imported by a computed name


class ChangeTable:
    def __init__(self, changes: Iterable[Change] = ()) -> None:
        # One changer stands for all that do the same, so that one more does not outdate any report.
        distinct = {change[:-1]: change for change in sorted(changes, reverse=True)}
        self._by_file: dict[str, list[Change]] = {}
        self._by_name: dict[tuple[str, str], list[Change]] = {}
        for change in reversed(distinct.values()):
            self._by_file.setdefault(change.file, []).append(change)
            self._by_name.setdefault((change.file, change.name), []).append(change)

    @classmethod
    def of(cls, reports: Iterable[Report]) -> "ChangeTable":
        return cls(change for report in reports for change in report.changes)

    def __bool__(self) -> bool:
        return bool(self._by_file)

    def to_name(self, file: str, name: str) -> list[Change]:
        return self._by_name.get((file, name), []) + self._by_name.get((ANY_FILE, name), [])

    def to_files(self, files: Iterable[str]) -> tuple[Change, ...]:
        if not self:
            return ()
        return tuple(
            change
            for file in sorted(self._by_file.keys() & chain(files, [ANY_FILE]))
            for change in self._by_file[file]
        )
