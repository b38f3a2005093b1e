"""Pins requirements to the versions of the app's `uv.lock` or `constraints.txt`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from b4c import ir

_Condition = frozenset[str]  # environment markers that must all hold


def pinned_lines(project: ir.Project, runtime: Iterable[str]) -> list[str]:
    direct = _merged(map(Requirement, (*runtime, *project.dependencies)))
    locked: dict[str, list[ir.Locked]] = defaultdict(list)
    for package in project.locked:
        locked[package.name].append(package)
    demands = map(Requirement, (*project.constraints, *project.overrides))
    constraints = [each for each in demands if not each.marker and not each.url]
    versions = {canonicalize_name(each.name): each.specifier for each in constraints}

    lines = [*_locked_lines(direct, locked)]
    for requirement in direct:
        if requirement.name not in locked:
            if (pin := versions.get(canonicalize_name(requirement.name))) and not requirement.url:
                is_exact = any(each.operator == "==" and "*" not in each.version for each in pin)
                requirement.specifier = pin if is_exact else requirement.specifier & pin
            lines.append(str(requirement))
    return sorted(lines)


def override_lines(project: ir.Project, lines: Iterable[str]) -> list[str]:
    """An override replaces a pin too, so where the bundle has a line for the package, that line is used."""
    overrides = [(canonicalize_name(Requirement(line).name), line) for line in project.overrides]
    listed = [(canonicalize_name(Requirement(line).name), line) for line in lines]
    settled = {name for name, _ in listed} | {package.name for package in project.locked}
    overridden = dict(overrides)
    own = [line for name, line in listed if name in overridden]
    return own + [line for name, line in overrides if name not in settled]


def _merged(requirements: Iterable[Requirement]) -> list[Requirement]:
    merged: dict[tuple[str, str], Requirement] = {}
    for each in requirements:
        each.name = canonicalize_name(each.name)
        known = merged.setdefault((each.name, str(each.marker)), each)
        known.extras |= each.extras
        known.url = known.url or each.url
        known.specifier = Requirement(each.name).specifier if known.url else known.specifier & each.specifier
    return list(merged.values())


def _locked_lines(direct: list[Requirement], locked: Mapping[str, list[ir.Locked]]) -> Iterator[str]:
    """The locked packages that these need, at any depth, each under the conditions that lead to it."""
    reached: dict[tuple[ir.Locked, str], set[_Condition]] = defaultdict(set)
    pending = [
        (ir.Need(each.name, tuple(each.extras), str(each.marker or "")), _Condition()) for each in direct
    ]
    while pending:
        need, above = pending.pop()
        for package in locked.get(need.name, ()):
            if need.version not in ("", package.version):
                continue
            condition = above | {need.marker, package.marker} - {""}
            for extra in ("", *map(canonicalize_name, need.extras)):
                known = reached[package, extra]
                if not any(each <= condition for each in known):
                    reached[package, extra] = {each for each in known if not condition <= each} | {condition}
                    pending += ((each, condition) for each in package.needs if each.for_extra == extra)
    extras = {each.name: each.extras for each in direct}
    for (package, extra), conditions in reached.items():
        if not extra:
            name = package.name + (f"[{','.join(sorted(e))}]" if (e := extras.get(package.name)) else "")
            pin = f"{name} @ {package.url}" if package.url else f"{name}=={package.version}"
            either = sorted(" and ".join(f"({marker})" for marker in sorted(each)) for each in conditions)
            yield str(Requirement(f"{pin} ; {' or '.join(either)}")) if either[0] else pin
