"""The part of an app's lock that holds in a bundle."""

from collections.abc import Iterator, Mapping
from functools import cache

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from b4c import ir

LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix"}
_HOSTS = [
    system | {"platform_machine": machine}
    for system in (LINUX, LINUX | {"sys_platform": "darwin", "platform_system": "Darwin"})
    for machine in ("x86_64", "aarch64", "arm64")
]
# Background runs need recent versions of these, which many a lock holds only for another package's sake.
_RAISABLE = ("croniter", "python-dateutil", "pyyaml", "sqlalchemy", "tzdata")


def for_bundle(project: ir.Project, needed: Mapping[str, str]) -> ir.Project:
    """Without the entries for Pythons that the bundle never runs on, and with some pins raised."""
    newer = dict(_raised(project, needed))
    locked = (newer.get(each, each) for each in project.locked if _may_hold(each.marker, project.python))
    return project._replace(locked=tuple(locked))


def _raised(project: ir.Project, needed: Mapping[str, str]) -> Iterator[tuple[ir.Locked, ir.Locked]]:
    """Pins that the app has not chosen itself, each with the oldest version that b4c can use instead."""
    for package in project.locked:
        if package.name in _RAISABLE and package.name in needed:
            [floor] = (each.version for each in SpecifierSet(needed[package.name]) if each.operator == ">=")
            is_chosen = package.url or package.name in project.declared
            if not is_chosen and Version(package.version) < Version(floor):
                yield package, package._replace(version=floor)


@cache
def _may_hold(marker: str, python: str) -> bool:
    if not marker:
        return True
    minors = range(int(python.partition(".")[2]), 20)
    pythons = [
        {"python_version": f"3.{n}", "python_full_version": f"3.{n}.{p}"} for n in minors for p in (0, 99)
    ]
    parsed = Marker(marker)
    try:
        return any(parsed.evaluate(host | each) for each in pythons for host in _HOSTS)
    except (ValueError, KeyError):  # a marker that cannot be evaluated
        return True
