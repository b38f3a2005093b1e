"""Hints for error messages: did-you-mean suggestions, and the command that installs a package."""

import shlex
import sys
from collections.abc import Iterable
from importlib.util import find_spec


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
    """It names the interpreter: under `uv tool` or pipx, the `pip` on the PATH is another environment's."""
    if find_spec("pip"):
        return shlex.join([sys.executable, "-m", "pip", "install", *requirements])
    return shlex.join(["uv", "pip", "install", "--python", sys.executable, *requirements])
