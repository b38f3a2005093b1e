"""Annotations, which GitHub Actions shows on a pull request's files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from .terminal import say


def _in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def annotate(severity: str, title: str, message: str, path: str, line: int = 1, column: int = 1) -> None:
    """The runner reads stderr too, which leaves stdout to `--json`."""
    if _in_actions():
        file = os.path.relpath(path, os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or "."))
        place = f"file={_property(file)},line={line},col={column},title={_property(title)}"
        say(f"::{severity} {place}::{_data(message)}", err=True)


@contextmanager
def as_plain_text() -> Iterator[None]:
    """For printing the app's own text, which the runner would otherwise search for commands."""
    token = os.urandom(16).hex() if _in_actions() else None
    if token:
        say(f"::stop-commands::{token}", err=True)
    yield
    if token:
        say(f"::{token}::", err=True)


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
