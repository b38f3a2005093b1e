"""Which packages a bundle installs, at any depth, and which modules they provide.

The answer comes from the lock and from two tables, never from what is installed here.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from typing import NamedTuple

from b4c import ir
from b4run.contract.package_names import normalised

from .stdlib import is_standard
from .typos import corrections

TABLES = ("tested_packages.txt", "other_packages.txt")
_REQUIREMENT = re.compile(r"([\w.-]+)\s*(?:\[([^\]]*)\])?")
_FILLERS = frozenset(
    {"py", "python", "python3", "sdk", "client", "api", "lib", "core", "langchain", "langgraph"}
)


class Package(NamedTuple):
    modules: list[str]
    needs: dict[str, list[str]]  # by extra, with "" for what it always needs. A missing one is unknown.


@cache
def known_packages() -> dict[str, Package]:
    """A line is `name modules... | :needs... | extra:needs...`."""
    found = {}
    for table in TABLES:
        with open(f"{os.path.dirname(__file__)}/{table}", encoding="utf-8") as file:
            for head, *groups in (line.split("|") for line in file if not line.startswith("#")):
                name, *modules = head.split()
                needs = {extra.strip(): rest.split() for extra, rest in (each.split(":") for each in groups)}
                found[name] = Package(modules or [name.replace("-", "_")], needs)
    return found


@cache
def _owners() -> dict[str, list[str]]:
    found = defaultdict(list)
    for name, package in known_packages().items():
        for module in package.modules:
            found[module].append(name)
    return dict(found)


def owners_of(dotted: str) -> tuple[str, list[str]]:
    """The longest start of the name that a known package provides, or else its first part, and who does."""
    steps = dotted.split(".", 4)
    starts = (".".join(steps[:end]) for end in range(len(steps), 0, -1))
    return next(((each, _owners()[each]) for each in starts if each in _owners()), (steps[0], []))


class Closure:
    """Markers are taken to hold, which can only hide a finding."""

    def __init__(self, project: ir.Project, runtime: Iterable[str], imported: Iterable[str]) -> None:
        """`runtime` holds b4c's own requirements, and `imported` the top-level names that the app imports."""
        self.names: set[str] = set()
        self.is_open = False  # some package's own needs are unknown, so anything may come with it
        self.is_locked = True  # no later release can change it
        self._project, self._imported = project, imported
        self._locked: dict[str, list[ir.Need]] = {}
        for package in project.locked:
            self._locked.setdefault(package.name, []).extend(package.needs)
        self._follow([*runtime, *project.dependencies])

    def lacks(self, dotted: str) -> bool:
        """In doubt, it does not."""
        module, owners = owners_of(dotted)
        if not self.names.isdisjoint(owners):
            return False
        if self.meant_by(module):
            return True
        if self.is_open:
            return False
        # A fork or a variant has a name like the original's: `pillow-simd`, `opencv-contrib-python`.
        if any(_resembles(name, each) for name in self._unknown for each in (module, *owners)):
            return False
        if owners or normalised(module) in self._locked:
            return True
        return module not in self._namespaces and not self._has_unexplained

    def meant_by(self, module: str) -> str | None:
        """The module that it is a misspelling of, which holds whatever the unknown packages bring."""
        if module in _owners() or module in self._namespaces or normalised(module) in self.names:
            return None
        if any(normalised(module) in name.split("-") for name in self._unknown):  # as in `python-magic`
            return None
        for each in corrections(module):
            if each in self._modules or is_standard(each, self._project.python):
                return each
        return None

    def is_certain(self, dotted: str) -> bool:
        """Of a module that it lacks. An unknown package could provide an unknown module under any name."""
        module, owners = owners_of(dotted)
        is_placed = bool(owners) or normalised(module) in self._locked
        return self.is_locked and (not self._unknown or (is_placed and not self._has_unexplained))

    @cached_property
    def _unknown(self) -> set[str]:
        return self.names - known_packages().keys()

    @cached_property
    def _namespaces(self) -> set[str]:
        known = (known_packages()[name] for name in self.names - self._unknown)
        return {module.partition(".")[0] for package in known for module in package.modules}

    @cached_property
    def _modules(self) -> set[str]:
        return self._namespaces | {name.replace("-", "_") for name in self._unknown}

    @cached_property
    def _has_unexplained(self) -> bool:
        """Whether the app declares an unknown package that it does not import by that package's own name."""
        return bool(self._unknown & self._project.declared - set(map(normalised, self._imported)))

    def _follow(self, requirements: list[str]) -> None:
        seen: set[tuple[str, str]] = set()
        while requirements:
            match = _REQUIREMENT.match(requirements.pop())
            assert match
            self.names.add(name := normalised(match[1]))
            for extra in {"", *map(normalised, (match[2] or "").split(","))}:
                if (name, extra) not in seen:
                    seen.add((name, extra))
                    requirements += self._needs(name, extra)

    def _needs(self, name: str, extra: str) -> list[str]:
        known = known_packages().get(name)
        listed = known.needs.get(extra) if known else None
        if name in self._locked:
            needs = [each for each in self._locked[name] if each.for_extra == extra]
            if needs or not extra:  # the lock holds only the extras that were asked for when it was made
                return [f"{each.name}[{','.join(each.extras)}]" for each in needs]
        self.is_locked = False
        self.is_open |= listed is None
        return listed or []


def _resembles(package: str, name: str) -> bool:
    name = normalised(name)
    words, others = set(package.split("-")) - _FILLERS, set(name.split("-")) - _FILLERS
    return (
        bool(words & others)
        or name.replace("-", "") in package.replace("-", "").removeprefix("langchain")
        or name == package
    )
