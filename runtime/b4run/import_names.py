"""Lets a module inside a bundled folder be imported by its own name, as `Config(include=)` can ask."""

import os
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder


class _Finder:
    def __init__(self, folders: Mapping[str, str]) -> None:
        self._folders = folders

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [self._folders[name]]) if name in self._folders else None


def add_import_names(manifest: str, folders: Mapping[str, str]) -> None:
    """`folders` maps each name to its folder. On `sys.path`, a folder could hide installed packages."""
    root = os.path.dirname(os.path.abspath(manifest))
    sys.meta_path.insert(0, _Finder({name: os.path.join(root, each) for name, each in folders.items()}))
