"""Where bundles go."""

import os

from b4c.errors import EnvironmentFault
from b4c.names import SOURCE_ROOT, WORKSPACE

from .options import BUILD_DIR


def bundle_folder(root: str, cwd: str, out: str | None, target: str) -> str:
    folder = os.path.realpath(os.path.join(cwd, out, target) if out else f"{root}/{BUILD_DIR}/{target}")
    for inside in (SOURCE_ROOT, WORKSPACE):
        if f"{folder}/".startswith(f"{root}/{inside}/") or folder == root:
            raise EnvironmentFault(f"{folder} is among the app's sources. Choose another folder with --out.")
    return folder
