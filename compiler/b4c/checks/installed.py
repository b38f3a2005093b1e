"""Compares the packages that an app requires with those installed beside b4c.

b4c installs beside the oldest packages that any app may use, so that it leaves a project's versions alone.
A package that is too old stops a command. A missing one does not, since the command may never import it.
"""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from importlib import metadata
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from b4c import ir
from b4c.errors import EnvironmentFault
from b4c_targets.requirements import AGENT_RUNTIME, needed_by, requirement_lines
from b4c_targets.target import load_target
from b4run.contract.hints import TO_INSTALL, install_command
from b4run.contract.providers import PROVIDERS


class Comparison(NamedTuple):
    wanted: list[Requirement]
    missing: list[Requirement]
    other_version: list[Requirement]

    def to_install(self) -> list[str]:
        """A pin that b4c itself could not run on is left out."""
        own = {
            canonicalize_name(each.name): each.specifier for each in _parse(metadata.requires("b4c") or ())
        }
        replaceable = (
            each
            for each in self.other_version
            if (allowed := own.get(canonicalize_name(each.name))) is None
            or all(allowed.contains(floor, prereleases=True) for floor in _floors(each, ("==",)))
        )
        return [str(each) for each in (*self.missing, *replaceable)]

    def as_environment(self) -> dict[str, str]:
        """With it, whichever import fails first names the command that installs everything."""
        return {TO_INSTALL: shlex.join(self.to_install())} if self.missing else {}


def compare_installed(lines: Iterable[str]) -> Comparison:
    wanted = list(_parse(lines))
    missing = [each for each in wanted if _is_missing(each)]
    others = [
        each
        for each in wanted
        if each not in missing and not each.specifier.contains(metadata.version(each.name), prereleases=True)
    ]
    return Comparison(wanted, missing, others)


def check_installed(app: ir.App) -> dict[str, str]:
    """Gives the variables to run the app with."""
    runtime = load_target("server").runtime
    needed = list(_parse(name + versions for name, versions in needed_by(app, runtime).items()))
    too_old = [each for each in needed if _is_too_old(each)]
    # Most commands stop here, and are spared reading the version of every package in a lock.
    if not too_old and not any(map(_is_missing, (*needed, *_parse(app.project.dependencies)))):
        return {}
    return _refuse_too_old(too_old, compare_installed(requirement_lines(app, runtime)))


def check_installed_for_bundle(folder: str) -> dict[str, str]:
    """A pin does not show b4c's own floor, so a package must be older than both it and the highest floor."""
    highest: Mapping[str, str] = {
        **load_target("server").runtime,
        **AGENT_RUNTIME,
        **{each.package: each.versions for each in PROVIDERS.values()},
    }
    try:
        with open(f"{folder}/requirements.txt", encoding="utf-8") as file:
            lines = file.read().splitlines()
    except FileNotFoundError:
        return {}
    listed = list(_parse(lines))
    too_old = [
        each
        for each in listed
        if each.name in highest
        and _is_too_old(each)
        and _is_too_old(Requirement(each.name + highest[each.name]))
    ]
    if not too_old and not any(map(_is_missing, listed)):
        return {}
    return _refuse_too_old(too_old, compare_installed(lines))


def _refuse_too_old(too_old: list[Requirement], found: Comparison) -> dict[str, str]:
    if too_old:
        installed = ", ".join(f"{each.name} {metadata.version(each.name)}" for each in too_old)
        command = install_command(*found.to_install(), *map(str, too_old))
        raise EnvironmentFault(f"this environment is too old for the app: it has {installed}. Run: {command}")
    return found.as_environment()


def _parse(lines: Iterable[str], extra: str = "") -> Iterator[Requirement]:
    """Those that apply on this machine, without their markers."""
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:  # a comment, or an option of the installer
            continue
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            requirement.marker = None
            yield requirement


def _is_missing(wanted: Requirement) -> bool:
    """Its extras are followed one level deep, since extras can name each other."""
    try:
        installed = metadata.distribution(wanted.name)
        for extra in wanted.extras:
            for each in _parse((line for line in installed.requires or () if "extra" in line), extra):
                metadata.distribution(each.name)
    except metadata.PackageNotFoundError:
        return True
    return False


def _floors(wanted: Requirement, operators: tuple[str, ...]) -> list[Version]:
    return [
        Version(each.version.removesuffix(".*")) for each in wanted.specifier if each.operator in operators
    ]


def _is_too_old(wanted: Requirement) -> bool:
    try:
        return any(Version(metadata.version(wanted.name)) < floor for floor in _floors(wanted, (">=", "==")))
    except metadata.PackageNotFoundError:
        return False
