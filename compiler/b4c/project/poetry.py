"""Poetry's formats: `[tool.poetry.dependencies]` and `poetry.lock`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from b4c import ir

from .files import decide_extra, setting, strings
from .uv import source_url

_CLAUSE = re.compile(r"(\^|~=|~|[<>=!]=|[<>=])?\s*v?(\d[\w.!+*-]*)")


def poetry_needs(document: dict[str, Any]) -> dict[str, list[str]]:
    """The requirements by extra, with "" for those that are always needed. Groups are for development."""
    table, extras = (setting(document, f"tool.poetry.{key}") for key in ("dependencies", "extras"))
    needs: dict[str, list[str]] = {"": []}
    for name, entry in _entries(table):
        if name != "python":
            for extra in _extras_with(name, extras) if entry.get("optional") else [""]:
                needs.setdefault(extra, []).append(_requirement(name, entry))
    return needs


def poetry_python(document: dict[str, Any]) -> str:
    return _specifier("".join(strings(setting(document, "tool.poetry.dependencies.python"))))


def poetry_packages(lock: dict[str, Any]) -> list[ir.Locked]:
    """Local packages are left out, as is one with several versions and no markers to choose between them."""
    packages = lock.get("package", ())
    versions = Counter(package["name"] for package in packages)
    found = []
    for package in packages:
        source, marker = package.get("source", {}), ""
        if versions[package["name"]] > 1:
            markers = package.get("markers", "")
            marker = markers.get("main", "") if isinstance(markers, dict) else markers
            if not marker or "extra" in marker:
                continue
        if source.get("type") in ("directory", "file"):
            continue
        needs = tuple(
            ir.Need(
                canonicalize_name(name),
                tuple(strings(entry.get("extras"))),
                _marker(decide_extra(entry.get("markers", ""), extra)),
                for_extra=extra,
            )
            for name, entry in _entries(package.get("dependencies"))
            for extra in (_extras_with(name, package.get("extras")) if entry.get("optional") else [""])
        )
        address = {source["type"]: source["url"]} if source else {}
        url = source_url(source | address | {"rev": source.get("resolved_reference")})
        url = url if source.get("type") in ("git", "url") else ""
        name, version = canonicalize_name(package["name"]), str(Version(package["version"]))
        found.append(ir.Locked(name, version, url, _marker(marker), needs))
    return found


def _entries(table: object) -> Iterator[tuple[str, dict[str, Any]]]:
    """A dependency is a version, a table, or an array of tables for different platforms."""
    for name, value in table.items() if isinstance(table, dict) else ():
        for each in value if isinstance(value, list) else [value]:
            yield name, each if isinstance(each, dict) else {"version": each}


def _extras_with(name: str, extras: object) -> list[str]:
    return [
        canonicalize_name(extra)
        for extra, lines in (extras.items() if isinstance(extras, dict) else ())
        if canonicalize_name(name)
        in (canonicalize_name(re.split(r"[^\w.-]", each)[0]) for each in strings(lines))
    ]


def _requirement(name: str, entry: dict[str, Any]) -> str:
    extras = ",".join(strings(entry.get("extras")))
    url = f"file:./{quote(str(entry['path']))}" if "path" in entry else source_url(entry)
    url = re.sub(r"^git\+(\w+@[\w.-]+):", r"git+ssh://\1/", url)  # Git's short form, `git@host:path`
    markers = strings(entry.get("markers"))
    if "platform" in entry:
        markers.append(f'sys_platform == "{entry["platform"]}"')
    for operator, version in _CLAUSE.findall(_specifier(str(entry.get("python", "")))):
        variable = "python_full_version" if version.count(".") > 1 else "python_version"
        markers.append(f'{variable} {operator} "{version}"')
    line = (
        name
        + (extras and f"[{extras}]")
        + (f" @ {url}" if url else _specifier(str(entry.get("version", ""))))
    )
    return f"{line} ; {' and '.join(f'({each})' for each in markers)}" if markers else line


def _specifier(constraint: str) -> str:
    """`^1.2` is `>=1.2,<2`. The standard has no "or", so alternatives keep only the first lower bound."""
    first, *others = re.split(r"\|\|?", constraint)
    clauses: list[str] = []
    for operator, version in _CLAUSE.findall(first):
        if operator in ("^", "~"):
            release = [int(each) for each in re.split(r"[^\d.]", version)[0].strip(".").split(".") if each]
            nonzero = next((index for index, each in enumerate(release) if each), len(release) - 1)
            last = nonzero if operator == "^" else min(1, len(release) - 1)
            ceiling = ".".join(map(str, (*release[:last], release[last] + 1)))
            clauses += (f">={version.removesuffix('.*')}", f"<{ceiling}")
        else:
            clauses.append(("==" if operator in ("", "=") else operator) + version)
    return ",".join(each for each in clauses if not others or each.startswith(">"))


def _marker(text: str) -> str:
    return str(Marker(text)) if text else ""
