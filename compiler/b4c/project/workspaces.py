"""uv workspaces: which one a project belongs to, and who else does."""

import fnmatch
import glob
import os
from typing import NamedTuple

from packaging.utils import canonicalize_name

from . import folders_upward
from .files import LOCK, PYPROJECT, ProjectFiles, pyproject_in, setting, strings


class Workspace(NamedTuple):
    folder: str
    members: dict[str, str]  # each one's folder, by its normalised name


def workspace_of(files: ProjectFiles, folder: str) -> Workspace | None:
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
        return Workspace(above, {canonicalize_name(str(name)): each for each, name in names.items() if name})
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
