"""The command that installs a package where b4c can import it."""

import shlex
import sys
from importlib.util import find_spec


def install_command(requirement: str) -> str:
    # An environment that uv made has no pip, so a `pip` on the PATH would install somewhere else.
    command = ["pip", "install"] if find_spec("pip") else ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*command, requirement])
