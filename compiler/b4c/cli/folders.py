"""What the paths on a command line mean."""

import os
from collections.abc import Iterable

from b4c.errors import EnvironmentFault
from b4c.names import SOURCE_ROOT, WORKSPACE, is_within

from .options import BUILD_DIR


def bundle_folder(root: str, cwd: str, out: str | None, target: str, roots: Iterable[str] = ()) -> str:
    folder = os.path.realpath(os.path.join(cwd, out, target) if out else f"{root}/{BUILD_DIR}/{target}")
    for inside in (SOURCE_ROOT, WORKSPACE, *roots):
        if is_within(folder, os.path.normpath(f"{root}/{inside}")) or folder == root:
            raise EnvironmentFault(f"{folder} is among the app's sources. Choose another folder with --out.")
    return folder


def existing_path(path: str, cwd: str, root: str) -> str:
    """From the current folder, or else from the app's root, as b4c's own output spells it."""
    for base in (cwd, root):
        if os.path.exists(real := os.path.realpath(os.path.join(base, path))):
            return real
    raise EnvironmentFault(f"there is no file or folder {path!r}")
