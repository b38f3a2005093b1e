"""Where each of the app's files goes in a bundle, and which are tests that stay behind."""

import re
from functools import lru_cache
from typing import NamedTuple

from b4c.ir import GATES
from b4c.names import (
    SOURCE_ROOT,
    WORKSPACE,
    Places,
    folders_above,
    identifier,
    is_importable,
    is_within,
    package_name,
    root_name,
    stem,
)

from .layout import AppLayout
from .tree import Tree

_TEST_FILE = re.compile(r"(test_.*|.*_test|.*_eval|conftest)\.py")
_TEST_FOLDERS = ("tests", "evals")


class Mirror(NamedTuple):
    paths: dict[str, str]  # every file's path in a bundle
    modules: frozenset[str]  # the files that an import statement can reach there
    tests: frozenset[str]  # bundled only if the app's code imports them


def is_test_file(name: str) -> bool:
    return bool(_TEST_FILE.fullmatch(name))


@lru_cache(4096)
def _module_file(name: str) -> str:
    return f"{identifier(stem(name))}.py"


def plan_mirror(tree: Tree, layout: AppLayout, places: Places) -> Mirror:
    parts = {*layout.shared_tools, *layout.shared_toolsets, *filter(None, [layout.api])}
    parts.update(each.file for each in layout.features if each.name in (*GATES, "lifespan"))
    for route in layout.routes:
        parts.update(filter(None, (route.file, route.state, route.memory, route.schedule)))
        parts.update(route.tools, route.toolsets, route.reducers)
    skills = {folder for route in layout.routes for folder in route.skill_folders}
    # Only the folders that lead to a route are renamed: code opens the others by the names they have.
    needed = folders_above(parts)

    paths: dict[str, str] = {}
    modules, tests = set(), set()
    pending = [("", "", True, False, False)]
    for root in places.roots:
        if root in tree.folders:
            pending.append((root, f"{root_name(root)}/", True, False, False))
        elif root in tree.files and root.endswith(".py"):
            paths[root] = f"{root_name(root)}.py"
            modules.add(root)
    for path in places.data_files:
        if path in tree.folders:
            pending.append((path, f"{path}/", False, False, True))
        elif path in tree.files:
            paths[path] = path
    while pending:
        folder, prefix, importable, in_tests, in_skill = pending.pop()
        listing, inside = tree.folders[folder], f"{folder}/" if folder else ""
        in_source = bool(folder) and not (is_within(folder, WORKSPACE) or in_skill)
        for name in listing.files:
            path = inside + name
            if path in parts:
                paths[path] = prefix + _module_file(name)
                modules.add(path)
                continue
            paths[path] = prefix + name
            if importable and name.endswith(".py") and is_importable(name[:-3]):
                modules.add(path)
            if in_tests or (in_source and _TEST_FILE.fullmatch(name)):
                tests.add(path)
        for name in listing.folders:
            path = inside + name
            if path == SOURCE_ROOT:
                pending += [] if places.keeps_src else [(path, "", True, False, False)]
            elif path in needed:
                pending.append((path, f"{prefix}{package_name(name)}/", True, False, False))
            elif in_skill or path in skills:  # data, whatever it looks like
                pending.append((path, f"{prefix}{name}/", False, False, True))
            else:
                reachable = in_source and importable and is_importable(name)
                is_tests = in_tests or (in_source and name in _TEST_FOLDERS)
                pending.append((path, f"{prefix}{name}/", reachable, is_tests, False))
    return Mirror(paths, frozenset(modules), frozenset(tests))
