"""Where the workspace is."""

import atexit
import os
import shutil
import tempfile

from ..errors import B4Error
from ..support.data_folder import data_folder
from .deploy import deploy


def prepare(bundled: str | None, ephemeral: bool, started: float) -> str:
    """The workspace's resolved path. For an app without one, the first write creates the folder."""
    try:
        if chosen := os.environ.get("B4_WORKSPACE_DIR"):
            if bundled is not None:
                os.makedirs(chosen, exist_ok=True)
            return os.path.realpath(chosen)
        if ephemeral:
            data = tempfile.mkdtemp(prefix="b4-")
            atexit.register(shutil.rmtree, data, ignore_errors=True)
        else:
            data = str(data_folder())
        root = os.path.realpath(os.path.join(data, "workspace"))
        deploy(bundled, root, data, started)
        return root
    except OSError as error:
        advice = "Set B4_WORKSPACE_DIR to a folder that can be written."
        raise B4Error(f"The workspace cannot be set up: {error}. {advice}") from error
