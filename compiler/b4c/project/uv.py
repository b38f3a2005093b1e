"""uv's formats: workspaces, the lock file, and `[tool.uv.sources]`."""

import contextlib
import fnmatch
import glob
import os
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlsplit

from packaging.markers import Marker
from packaging.utils import canonicalize_name
from packaging.version import Version

from b4c import ir

from . import folders_upward
from .files import LOCK, PYPROJECT, ProjectFiles, pyproject_in, setting, strings

_LOCAL = ("path", "workspace", "editable", "virtual", "directory")
# Fixed, so that the output is the same on every machine.
_LINUX = {
    "sys_platform": "linux",
    "platform_system": "Linux",
    "os_name": "posix",
    "platform_machine": "x86_64",
}
_PYTHONS = [{"python_version": f"3.{n}", "python_full_version": f"3.{n}.99"} for n in range(11, 20)]


class _Workspace(NamedTuple):
    folder: str
    members: dict[str, str]  # each one's folder, by its normalised name


def workspace_of(files: ProjectFiles, folder: str) -> _Workspace | None:
    # What is wrong with an unrelated file above the app is not the app's fault.
    quiet = ProjectFiles(files.root, [])
    for above in map(files.path, folders_upward(os.path.normpath(f"{files.root}/{folder}"))):
        table = setting(quiet.toml(pyproject_in(above)), "tool.uv.workspace")
        if table is None:
            continue
        excluded = [files.path(above, each) for each in strings(setting(table, "exclude"))]
        found = {
            files.path(above, match)
            for pattern in strings(setting(table, "members"))
            for match in glob.glob(pattern, root_dir=f"{files.root}/{above}", recursive=True)
        }
        found = {each for each in found if not _matches(files.root, each, excluded)} | {above}
        if folder not in found:
            return None
        names = {each: setting(quiet.toml(pyproject_in(each)), "project.name") for each in sorted(found)}
        return _Workspace(above, {canonicalize_name(str(name)): each for each, name in names.items() if name})
    return None


def _matches(root: str, folder: str, patterns: list[str]) -> bool:
    """Compared as whole paths, because from the app's root its own folder is only `.`."""
    path, *whole = (os.path.normpath(f"{glob.escape(root)}/{each}") for each in (folder, *patterns))
    return any(path == each or fnmatch.fnmatchcase(path, each) for each in whole)


def is_locked_by(files: ProjectFiles, lock: str) -> bool:
    """A lock above the app counts, unless it is that of another project which merely contains this one."""
    folder = os.path.dirname(lock)
    name = setting(files.toml(PYPROJECT), "project.name")
    if lock == LOCK or not name or not os.path.isfile(f"{files.root}/{pyproject_in(folder)}"):
        return True
    if (workspace := workspace_of(files, ".")) and workspace.folder == folder:
        return True
    packages = ProjectFiles(files.root, []).value(lock, "package", list)
    return any(
        files.path(folder, path) == "."
        for package in packages
        for key in ("editable", "virtual", "directory")
        for path in strings(setting(package, f"source.{key}"))
    )


def chosen_source(source: object) -> dict[str, object]:
    """Of the sources that `[tool.uv.sources]` lists for a package, the first that holds where bundles run."""
    for each in source if isinstance(source, list) else [source]:
        if isinstance(each, dict) and "group" not in each:
            marker = str(each.get("marker", ""))
            with contextlib.suppress(ValueError, KeyError):  # a marker that cannot be evaluated
                if marker and not any(Marker(marker).evaluate(_LINUX | one) for one in _PYTHONS):
                    continue
            return each
    return {}


def source_url(source: dict[str, object]) -> str:
    """A source as a requirement's URL. Empty for a package from an index."""
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        return _git_url(str(source["git"]), revision, source.get("subdirectory"))
    return str(source.get("url", ""))


def locked_packages(lock: dict[str, Any]) -> list[ir.Locked]:
    """Local packages are left out: the app is one, and the others are copied into the bundle."""
    return [
        ir.Locked(
            name=str(package["name"]),
            version=str(Version(package["version"])),
            url=_locked_url(package.get("source", {})),
            marker=_marker(" or ".join(f"({each})" for each in package.get("resolution-markers", ()))),
            needs=tuple(
                ir.Need(
                    str(need["name"]),
                    tuple(need.get("extra", ())),
                    _marker(need.get("marker", "")),
                    need.get("version", ""),
                    extra,
                )
                for extra, needs in {
                    "": package.get("dependencies", ()),
                    **package.get("optional-dependencies", {}),
                }.items()
                for need in needs
            ),
        )
        for package in lock.get("package", ())
        if not any(key in package.get("source", {}) for key in _LOCAL)
    ]


def _marker(text: str) -> str:
    return str(Marker(text)) if text else ""


def _locked_url(source: dict[str, str]) -> str:
    if "git" not in source:
        return source.get("url", "")
    parts = urlsplit(source["git"])  # the commit is the fragment
    subdirectory = parse_qs(parts.query).get("subdirectory", [None])[0]
    return _git_url(parts._replace(query="", fragment="").geturl(), parts.fragment, subdirectory)


def _git_url(repository: str, revision: object, subdirectory: object) -> str:
    url = "git+" + repository.removeprefix("git+")
    return (
        url + (f"@{revision}" if revision else "") + (f"#subdirectory={subdirectory}" if subdirectory else "")
    )
