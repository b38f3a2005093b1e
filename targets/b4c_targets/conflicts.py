"""Finds the demands on a package's version that no installer could meet together."""

import contextlib
import os
import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

from .locks import LINUX, for_bundle

_Demands = dict[str, list[tuple[str, SpecifierSet]]]  # by package: who asks, and for what
_BUNDLE = "a bundle needs"


def conflicts(project: ir.Project, needed: Mapping[str, str]) -> Iterator[Diagnostic]:
    """One error for each file to edit, or else one for the lock, since an old project has many old pins."""
    project = for_bundle(project, needed)
    demands: _Demands = defaultdict(list)
    for name, versions in needed.items():
        demands[name].append((_BUNDLE, Requirement(name + versions).specifier))
    files = dict(project.listed_in)
    unmet: dict[str, dict[str, str]] = defaultdict(dict)  # by file, then by package: what is wrong
    for line in dict.fromkeys((*project.dependencies, *project.overrides, *project.constraints)):
        file = files.get(line, "pyproject.toml")
        for name, wanted in _in_force([line], project.python):
            if _can_meet([wanted, *(each for _, each in demands[name])]):
                demands[name].append((f"{file} asks for", wanted))
            else:
                others = " and ".join(f"{who} {each}" for who, each in demands[name])
                fault = f"no version of `{name}` fits: this asks for {wanted}"
                unmet[file][name] = fault + (others and f", but {others}")

    stale = dict(_stale_pins(project, demands))
    advice = _relock(project, stale, demands) if stale else ""
    for file, faults in unmet.items():
        fitting = [f"`{name}{_allowed(demands, name)}`" for name in faults if demands[name]]
        hint = f"Ask for {' and '.join(fitting)} instead." if fitting else "Change the versions."
        hint += advice and f" Then run {advice}"
        yield Diagnostic(Code.PROJECT_FILE, "; ".join(faults.values()), file, hint, (next(iter(faults)),))
    if stale and not unmet:
        anchor = (f'name = "{next(iter(stale))}"',)
        message = "; ".join(stale.values())
        yield Diagnostic(Code.PROJECT_FILE, message, project.lock_file, f"Run {advice}", anchor)


def _stale_pins(project: ir.Project, demands: _Demands) -> Iterator[tuple[str, str]]:
    locked: dict[str, list[str]] = defaultdict(list)
    for package in project.locked:
        locked[package.name].append(package.version)
    for name, pins in locked.items():
        for who, wanted in demands[name]:
            # A lock can hold one version for each platform. The runtime must run on them all.
            unfit = [pin for pin in pins if not wanted.contains(pin, True)]
            if unfit and (unfit == pins or who == _BUNDLE):
                yield name, f"`{name}` is pinned to {unfit[0]}, but {who} {wanted}"
                break


def _allowed(demands: _Demands, name: str) -> SpecifierSet:
    """The first demand is the bundle's, if it has one. The lock's own tool knows the others."""
    return demands[name][0][1]


def _relock(project: ir.Project, stale: Collection[str], demands: _Demands) -> str:
    """The command that moves the pins, and whatever holds them back."""
    holders = _holders(project, stale)
    if project.lock_file.endswith("poetry.lock"):
        command = ["poetry", "update", *sorted({*stale, *holders})]
    else:
        # With a range, uv also moves the holders. An older Python may have no version in that range.
        marker = f'; python_version>="{project.python}"' if project.locks_older_python else ""
        command = ["uv", "lock"]
        for name in stale:
            command += ("--upgrade-package", f"{name}{_allowed(demands, name)}{marker}")
    capped = [
        f"`{name}{wanted}`"
        for name in sorted(holders)
        for who, wanted in demands[name]
        if who != _BUNDLE and any(each.operator in ("<", "<=", "==", "===", "~=") for each in wanted)
    ]
    where = f" in `{folder}`" if (folder := os.path.dirname(project.lock_file)) else ""
    otherwise = f" If that moves nothing or fails, first loosen {' and '.join(capped)}." if capped else ""
    return f"`{shlex.join(command)}`{where}.{otherwise}"


def _holders(project: ir.Project, names: Collection[str]) -> set[str]:
    """The locked packages that need any of these, at any depth."""
    users: dict[str, set[str]] = defaultdict(set)
    for package in project.locked:
        for need in package.needs:
            users[need.name].add(package.name)
    found, pending = set(names), list(names)
    while pending:
        more = users[pending.pop()] - found
        found |= more
        pending += more
    return found.difference(names)


def _in_force(lines: Iterable[str], python: str) -> Iterator[tuple[str, SpecifierSet]]:
    """A demand that does not hold where bundles run is left to the installer."""
    environment = LINUX | {"python_version": python, "python_full_version": f"{python}.99"}
    for each in map(Requirement, lines):
        with contextlib.suppress(ValueError, KeyError):  # a marker that cannot be evaluated
            if each.specifier and (not each.marker or each.marker.evaluate(environment)):
                yield canonicalize_name(each.name), each.specifier


def _can_meet(demands: list[SpecifierSet]) -> bool:
    """If any version fits, then so does one that lies at a bound or just above it."""
    candidates = ["0"]
    for bound in (each.version.removesuffix(".*") for demand in demands for each in demand):
        try:
            version = Version(bound)
        except ValueError:  # `===` takes any text
            return True
        *start, last = version.release
        following = f"{version.epoch}!" + ".".join(map(str, (*start, last + 1)))
        candidates += (bound, version.base_version, f"{version.base_version}.0.0.0.1", following)
        if version.is_prerelease or version.is_postrelease:
            candidates += (f"{version.base_version}{kind}999" for kind in (".dev", "a", "b", "rc", ".post"))
    return any(all(demand.contains(each, True) for demand in demands) for each in candidates)
