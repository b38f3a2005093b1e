"""Finds the demands on a package's version that no installer could meet together."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

# Where bundles run. A demand that does not hold there is left to the installer.
_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}


def conflicts(project: ir.Project, needed: Mapping[str, str]) -> Iterator[Diagnostic]:
    demands: dict[str, list[tuple[str, SpecifierSet]]] = defaultdict(list)
    for name, versions in needed.items():
        demands[name].append(("a bundle needs", Requirement(name + versions).specifier))
    files = dict(project.listed_in)
    for line in dict.fromkeys((*project.dependencies, *project.overrides, *project.constraints)):
        file = files.get(line, "pyproject.toml")
        for name, wanted in _in_force([line], project.python):
            if _can_meet([wanted, *(each for _, each in demands[name])]):
                demands[name].append((f"{file} asks for", wanted))
            else:
                others = " and ".join(f"{who} {each}" for who, each in demands[name])
                message = f"no version of `{name}` fits: this asks for {wanted}" + (
                    others and f", but {others}"
                )
                yield Diagnostic(Code.PROJECT_FILE, message, file, "Change the versions.", (name,))

    locked: dict[str, list[str]] = defaultdict(list)
    for package in project.locked:
        locked[package.name].append(package.version)
    for name, pins in locked.items():
        for who, wanted in demands[name]:
            # A lock can hold one version for each platform. The runtime must run on them all.
            unfit = [pin for pin in pins if not wanted.contains(pin, True)]
            if unfit and (unfit == pins or who == "a bundle needs"):
                message = f"`{name}` is pinned to {unfit[0]}, but {who} {wanted}"
                hint = f"Run `uv lock --upgrade-package {name}`."
                yield Diagnostic(Code.PROJECT_FILE, message, project.lock_file, hint, (f'name = "{name}"',))
                break


def _in_force(lines: Iterable[str], python: str) -> Iterator[tuple[str, SpecifierSet]]:
    environment = _LINUX | {"python_version": python, "python_full_version": f"{python}.99"}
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
