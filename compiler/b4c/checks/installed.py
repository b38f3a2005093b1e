"""Whether the packages beside b4c are new enough to run the app.

b4c installs beside the oldest packages that any app may use, so that it leaves a project's versions alone.
"""

from collections.abc import Iterable, Mapping
from importlib import metadata

from packaging.requirements import InvalidRequirement, Requirement
from packaging.version import Version

from b4c import ir
from b4c.errors import EnvironmentFault
from b4c_targets.requirements import AGENT_RUNTIME, needed_by
from b4c_targets.target import load_target
from b4run.contract.hints import install_command
from b4run.contract.providers import PROVIDERS


def check_installed(app: ir.App) -> None:
    needed = needed_by(app, load_target("server").runtime)
    _refuse(each for name, versions in needed.items() if _is_too_old(each := Requirement(name + versions)))


def check_installed_for_bundle(folder: str) -> None:
    """A pin does not show b4c's own floor, so a package must be older than both it and the highest floor."""
    highest: Mapping[str, str] = {
        **load_target("server").runtime,
        **AGENT_RUNTIME,
        **{each.package: each.versions for each in PROVIDERS.values()},
    }
    _refuse(
        each
        for each in _listed_in(f"{folder}/requirements.txt")
        if each.name in highest
        and (not each.marker or each.marker.evaluate())
        and _is_too_old(each)
        and _is_too_old(Requirement(each.name + highest[each.name]))
    )


def _listed_in(path: str) -> Iterable[Requirement]:
    try:
        with open(path, encoding="utf-8") as file:
            lines = file.read().splitlines()
    except FileNotFoundError:
        return
    for line in lines:
        try:
            yield Requirement(line)
        except InvalidRequirement:  # a comment, or an option of the installer
            continue


def _is_too_old(wanted: Requirement) -> bool:
    floors = [each.version.removesuffix(".*") for each in wanted.specifier if each.operator in (">=", "==")]
    try:
        return any(Version(metadata.version(wanted.name)) < Version(floor) for floor in floors)
    except metadata.PackageNotFoundError:  # reported where it is first needed, if it ever is
        return False


def _refuse(too_old: Iterable[Requirement]) -> None:
    if wanted := {each.name: f"{each.name}{each.specifier}" for each in too_old}:
        installed = ", ".join(f"{name} {metadata.version(name)}" for name in wanted)
        raise EnvironmentFault(
            f"this environment is too old for the app: it has {installed}. "
            f"Run: {install_command(*wanted.values())}"
        )
