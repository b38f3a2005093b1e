"""The command that installs a package where this process can import it."""

import shlex
import sys
from importlib.util import find_spec


def install_command(requirement: str) -> str:
    """It names the interpreter: under `uv tool` or pipx, the `pip` on the PATH is another environment's."""
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", requirement])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, requirement])
