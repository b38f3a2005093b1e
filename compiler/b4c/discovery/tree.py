"""A sorted walk over the folders that a bundle mirrors."""

import os
import re
import stat
from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

from b4c.diagnostics import Diagnostic
from b4c.errors import EnvironmentFault
from b4c.names import APP_DIR, CONFIG_FILE, SOURCE_ROOT, WORKSPACE, is_within, parent
from b4run.contract.codes import Code

# Secrets, caches and what editors and installers leave behind. `_route` files are generated afresh.
_NEVER_BUNDLED = re.compile(
    r"\..*|.*\.env|(.*\.)?env\.(local|dev|development|test|staging|prod|production)"
    r"|__pycache__|.*\.py[co]|node_modules|.*\.egg-info|.*~|#.*#|.*\.sw[op]|.*:Zone\.Identifier"
    r"|Thumbs\.db|desktop\.ini|_route\.pyi?|b4_routes\.pyi?",
    re.IGNORECASE | re.DOTALL,
)
_is_never_bundled = lru_cache(4096)(_NEVER_BUNDLED.fullmatch)  # most names recur in every route
_TOOL_OUTPUTS = f"{WORKSPACE}/tool-outputs"


class Folder(NamedTuple):
    files: list[str]
    folders: list[str]


class Tree(NamedTuple):
    files: dict[str, os.stat_result]
    folders: dict[str, Folder]
    diagnostics: list[Diagnostic]


def find_root(start: str) -> str:
    folder = os.path.realpath(start)
    while not (os.path.isfile(f"{folder}/{CONFIG_FILE}") or os.path.isdir(f"{folder}/{APP_DIR}")):
        if folder == os.path.dirname(folder):
            raise EnvironmentFault(
                f"no app found: neither {os.path.abspath(start)} nor a folder above it has "
                f"{CONFIG_FILE} or {APP_DIR}. Create one with `b4c init DIR`."
            )
        folder = os.path.dirname(folder)
    return folder


def is_ignored(path: str) -> bool:
    """Whether a path from the app's root is one that no bundle holds."""
    return f"{path}/".startswith(f"{_TOOL_OUTPUTS}/") or any(map(_is_never_bundled, path.split("/")))


def walk(
    root: str,
    tops: tuple[str, ...] = (CONFIG_FILE, SOURCE_ROOT, WORKSPACE),
    more: Iterable[str] = (),
    data: Iterable[str] = (),
) -> Tree:
    """`more` and `data` are the code and the data that the app adds by name. No folder lists them."""
    tree = Tree({}, {}, [])
    # Each folder comes with the real paths of those above it, to notice a link that loops.
    pending: list[tuple[str, tuple[str, ...]]] = [("", (root,))]
    for path in data:
        real = os.path.realpath(f"{root}/{path}")
        if not real.startswith(f"{root}/") or is_ignored(real[len(root) + 1 :]):
            continue  # a link to a secret, or out of the app
        if os.path.isdir(real):
            pending.append((path, (real,)))
        elif os.path.isfile(real):
            tree.files[path] = os.stat(real)
    for path in (each for each in more if each not in tops):
        real = os.path.realpath(f"{root}/{path}")
        if os.path.isdir(real) and not is_within(root, real):
            pending.append((path, (real,)))
        elif os.path.isfile(real) and path.endswith(".py"):
            tree.files[path] = os.stat(real)
    while pending:
        folder, above = pending.pop()
        listing = tree.folders[folder] = Folder([], [])
        inside = f"{folder}/" if folder else ""
        for name, entry in _entries_in(above[-1], folder, tops, tree.diagnostics):
            path, real = inside + name, entry.path
            try:
                path.encode()
                # The listing says what is a folder, which saves a `stat`.
                status = None if entry.is_dir(follow_symlinks=False) else entry.stat(follow_symlinks=False)
            except UnicodeEncodeError:
                message = "this name is not UTF-8"
                tree.diagnostics.append(Diagnostic(Code.UNREADABLE, message, path, "Rename it."))
                continue
            except OSError as error:
                tree.diagnostics.append(unreadable(path, error))
                continue
            if status and stat.S_ISLNK(status.st_mode):
                if isinstance(found := _follow_link(root, path, real, above), Diagnostic):
                    tree.diagnostics.append(found)
                    continue
                real, status = found
            if status and stat.S_ISREG(status.st_mode):
                listing.files.append(name)
                tree.files[path] = status
            elif (status is None or stat.S_ISDIR(status.st_mode)) and path != _TOOL_OUTPUTS:
                listing.folders.append(name)
                pending.append((path, (*above, real)))
    return tree


def without(tree: Tree, paths: Collection[str]) -> Tree:
    if not paths:
        return tree
    folders = dict(tree.folders)
    for folder in {parent(path) for path in paths} & folders.keys():
        names = [name for name in folders[folder].files if f"{folder}/{name}" not in paths]
        folders[folder] = folders[folder]._replace(files=names)
    files = {path: status for path, status in tree.files.items() if path not in paths}
    return tree._replace(files=files, folders=folders)


def _entries_in(
    real: str, folder: str, tops: tuple[str, ...], diagnostics: list[Diagnostic]
) -> list[tuple[str, os.DirEntry[str]]]:
    try:
        names = {entry.name: entry for entry in os.scandir(real)}
    except OSError as error:
        diagnostics.append(unreadable(folder, error))
        return []
    if not folder:
        for name in names:
            if name.lower() in tops and name.lower() not in names:
                message = f"only the name `{name.lower()}`, in lower case, has a meaning here"
                diagnostics.append(Diagnostic(Code.NAME_CLASH, message, name, "Rename it."))
        return [(name, names[name]) for name in tops if name in names]
    if "pyvenv.cfg" in names:
        return []
    return [(name, names[name]) for name in sorted(names) if not _is_never_bundled(name)]


def _follow_link(
    root: str, path: str, real: str, above: tuple[str, ...]
) -> tuple[str, os.stat_result] | Diagnostic:
    real = os.path.realpath(real)
    if not os.path.exists(real):
        reason = "is broken"
    elif any(f"{folder}/".startswith(f"{real}/") for folder in above):
        reason = "leads to a folder above itself"
    elif not real.startswith(f"{root}/"):
        reason = "leaves the app"
    elif is_ignored(real[len(root) + 1 :]):
        reason = "leads to a hidden or secret file"
    else:
        return real, os.stat(real)
    hint = "If the app needs it, put a copy here instead."
    return Diagnostic(Code.SKIPPED_LINK, f"this symbolic link {reason}, so it is skipped", path, hint)


def unreadable(path: str, error: OSError) -> Diagnostic:
    return Diagnostic(Code.UNREADABLE, f"cannot read this: {error.strerror}", path, "Check its permissions.")
