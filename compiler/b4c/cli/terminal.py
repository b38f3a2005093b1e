"""Printing, with colour where it is wanted."""

import json
import os
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from typing import TypeVar

import click

_Item = TypeVar("_Item")
_LONG_BUILD = 200  # files


def say(text: str = "", err: bool = False, end_line: bool = True) -> None:
    colour = False if os.environ.get("NO_COLOR") else True if os.environ.get("FORCE_COLOR") else None
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), nl=end_line, err=err, color=colour)


def succeed(verb: str, rest: str) -> None:
    say(f"{click.style(verb, fg='green', bold=True)} {rest}")


def complain(message: str) -> None:
    say(click.style("error: ", fg="red", bold=True) + message, err=True)


def say_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def printable(text: str) -> str:
    """An app's text may hold escape sequences. They must not reach the terminal as such."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else " " if c == "\t" else "?" for c in text)
    )


def columns(text: str) -> int:
    """How many columns of a terminal the text takes."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def changes(changed: list[str], missing: list[str], orphaned: list[str]) -> str:
    return f"{count(len(changed + missing), 'file')} changed" + (
        f", {len(orphaned)} removed" if orphaned else ""
    )


def shown_path(path: str) -> str:
    relative = os.path.relpath(path)
    return printable(path if relative.startswith("..") else relative)


def progress(items: Iterable[_Item], length: int) -> Iterator[_Item]:
    if length < _LONG_BUILD or not sys.stderr.isatty():
        yield from items
        return
    with click.progressbar(
        items, length, label="Reading", show_pos=True, file=sys.stderr, update_min_steps=20
    ) as bar:
        yield from bar
