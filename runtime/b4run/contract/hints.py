"""Hints for error messages: did-you-mean suggestions, and the command that installs a package."""

import os
import re
import shlex
import sys
from collections.abc import Iterable
from importlib.util import find_spec

from .package_names import required_name

# b4c's commands set it to the requirements to install, when the app that they run lacks some.
TO_INSTALL = "B4C_TO_INSTALL"


def closest(word: str, choices: Iterable[str]) -> str | None:
    """The choice that `word` is most likely a misspelling of."""
    import difflib  # only a build with mistakes pays for it

    folded = {choice.casefold(): choice for choice in sorted(choices)}
    matches = difflib.get_close_matches(word.casefold(), folded, n=1)
    return folded[matches[0]] if matches else None


def suggest(word: str, choices: Iterable[str], otherwise: str | None = None) -> str:
    """A hint that names the closest choice, or else says `otherwise`, or else lists the choices."""
    known = sorted(choices)
    if match := closest(word, known):
        return f"Did you mean `{match}`?"
    return otherwise or "Use one of: " + ", ".join(f"`{choice}`" for choice in known) + "."


def install_command(*requirements: str) -> str:
    """It also installs whatever else the app is known to lack, so that one command is enough.

    It names the interpreter: under `uv tool` or pipx, the `pip` on the PATH is another environment's.
    `uv tool install --with` would drop the packages that were added before it.
    """
    by_name: dict[str, str] = {}
    for each in (*shlex.split(os.environ.get(TO_INSTALL, "")), *requirements):
        by_name.setdefault(required_name(each), each)
    python = sys.executable
    words = (
        [python, "-m", "pip", "install"] if find_spec("pip") else ["uv", "pip", "install", "--python", python]
    )
    return " ".join([shlex.join(words), *map(_quote, by_name.values())])


def _quote(requirement: str) -> str:
    """An installer expands the `${TOKEN}` of a URL only in a file, so here the shell must."""
    parts = re.split(r"(\$\{[A-Z0-9_]+\})", requirement)
    return "".join(
        f'"{part}"' if index % 2 else shlex.quote(part) for index, part in enumerate(parts) if part
    )


def lacks_packages() -> bool:
    return bool(os.environ.get(TO_INSTALL))


def advise_install() -> str:
    return f"The app requires packages that are not installed. Run: {install_command()}"


def is_missing_package(error: BaseException | None) -> bool:
    """Whether installing the app's requirements is the likely cure, so that a traceback would add nothing."""
    return isinstance(error, ModuleNotFoundError) and lacks_packages()
