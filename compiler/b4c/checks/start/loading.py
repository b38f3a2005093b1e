"""Which of the app's modules a bundle loads, and when."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from b4c import ir
from b4c.analysis.report import Alters, Import, NeededImport
from b4c.checks.imports import ImportGraph
from b4c.names import folders_above

_Fact = TypeVar("_Fact")


class Loading:
    """The sets of files are worked out only for an app with a suspect."""

    def __init__(self, app: ir.App, imports: ImportGraph, parts: Iterable[str]) -> None:
        self.app, self.imports = app, imports
        self._parts = parts
        self._facts: dict[type, list[Any]] = defaultdict(list)
        self._needed_lines: set[tuple[str, int]] = set()
        for file, report in imports.by_file.items():
            for fact in report.facts:
                self._facts[type(fact)].append(fact)
                if isinstance(fact, NeededImport):
                    self._needed_lines.add((file, fact.line))
        self.altered = {each.what for each in self.facts(Alters)}

    def facts(self, kind: type[_Fact]) -> list[_Fact]:
        return self._facts[kind]

    def is_needed(self, file: str, each: Import) -> bool:
        return each.column == 1 or (file, each.line) in self._needed_lines

    @cached_property
    def at_start(self) -> set[str]:
        """Those that start-up certainly imports."""
        return self._reach(self._in_manifest(), lambda _, each: each.column == 1)

    @cached_property
    def needed(self) -> set[str]:
        """Those that are imported sooner or later, with no guard."""
        return self._reach(self._roots, self.is_needed)

    @cached_property
    def used(self) -> set[str]:
        """Those that may be imported. Any other is a script, or dead code."""
        found = self._reach(self._roots, lambda _, each: True)
        is_open = any(self.imports.by_file[file].imports_dynamically for file in found)
        return set(self.imports.by_file) if is_open else found

    @cached_property
    def _roots(self) -> list[str]:
        return list(self._parts)

    def _in_manifest(self) -> Iterator[str]:
        config = self.app.config
        is_served = "server" in ((config and config.targets) or ["server"])
        yield from [config.file] if config else ()
        yield from (each.file for each in self.app.features if is_served)
        for route in self.app.routes:
            yield route.file
            for parts in (route.tools, route.toolsets, route.reducers):
                yield from (each.file for each in parts)
            yield from (each.file for each in (route.state, route.memory) if each)
            yield from [route.schedule.file] if route.schedule and is_served else ()

    def _reach(self, roots: Iterable[str], follows: Callable[[str, Import], bool]) -> set[str]:
        found: set[str] = set()
        pending = list(roots)
        while pending:
            file = pending.pop()
            if file not in found and (report := self.imports.by_file.get(file)):
                found.add(file)
                pending += (f"{folder}/__init__.py" for folder in folders_above([file]) if folder != "src")
                for each in report.imports:
                    if follows(file, each):
                        pending += self.imports.files_of(file, each)
        return found
