"""What GitHub Actions shows on a pull request: annotations on its files, and a step's summary."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from .terminal import printable, say


def _in_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def annotate(severity: str, title: str, message: str, path: str, line: int = 1, column: int = 1) -> None:
    """The runner reads stderr too, which leaves stdout to `--json`."""
    if _in_actions():
        file = os.path.relpath(path, os.path.realpath(os.environ.get("GITHUB_WORKSPACE") or "."))
        place = f"file={_property(file)},line={line},col={column},title={_property(title)}"
        say(f"::{severity} {place}::{_data(message)}", err=True)


def add_to_summary(markdown: str) -> None:
    if _in_actions() and (path := os.environ.get("GITHUB_STEP_SUMMARY")):
        with open(path, "a", encoding="utf-8") as file:
            file.write(markdown + "\n")


def as_markdown(text: str) -> str:
    """Keeps the spans in backticks as code. Nothing else is markup, even if a name holds a backtick."""
    pieces = re.split(r"(`[^`]+`)", printable(text))
    pieces[::2] = [re.sub(r"[!#-&(-+./:-@\[-`{-~]", r"\\\g<0>", each) for each in pieces[::2]]
    # Two spans that touch would read as one with other delimiters.
    return "".join(each or " " for each in pieces).strip()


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
