"""Where the workspace is, and how it gets its first files."""

import atexit
import os
import shutil
import stat
import tempfile

from ..data_folder import data_folder
from ..errors import B4Error


def prepare(bundled: str | None, ephemeral: bool) -> str:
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
        if bundled is not None and not os.path.isdir(root):
            _seed(bundled, root)
        return root
    except OSError as error:
        advice = "Set B4_WORKSPACE_DIR to a folder that can be written."
        raise B4Error(f"The workspace cannot be set up: {error}. {advice}") from error


def _seed(bundled: str, root: str) -> None:
    """Copied aside and renamed, so that neither a crash nor another process can leave half of it."""
    parent = os.path.dirname(root)
    os.makedirs(parent, mode=0o700, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".workspace-", dir=parent) as scratch:
        draft = os.path.join(scratch, "workspace")
        if os.path.isdir(bundled):
            shutil.copytree(bundled, draft, symlinks=True)
            _make_writable(draft)
        else:
            os.mkdir(draft)
        try:
            os.rename(draft, root)
        except OSError:
            if not os.path.isdir(root):  # if it is, another process got there first
                raise


def _make_writable(root: str) -> None:
    """A bundle is often deployed read-only, and a copy keeps those modes."""
    for folder, _, names in os.walk(root):
        for path in (folder, *(os.path.join(folder, name) for name in names)):
            if not os.path.islink(path):
                os.chmod(path, os.stat(path).st_mode | stat.S_IWUSR)
