"""Printing stored text, which anyone may have written."""

import json
import sys
from typing import TextIO


class CommandFailed(Exception):
    """Ends the command with this message and exit status."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class Printer:
    def __init__(self, stream: TextIO, as_json: bool) -> None:
        self.stream = stream
        self.as_json = as_json

    def line(self, text: str) -> None:
        if not self.as_json:
            print(printable(text), file=self.stream, flush=True)

    def json(self, value: object) -> None:
        if self.as_json:
            print(safe_json(value, 2), file=self.stream)

    def result(self, text: str, value: object) -> None:
        self.line(text)
        self.json(value)


def complain(message: str) -> None:
    print(f"error: {printable(message)}", file=sys.stderr)


def printable(text: str) -> str:
    """One line, with escape sequences and changes of direction spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def safe_json(value: object, indent: int | None = None) -> str:
    """Any script stays readable, and what a terminal would act on is escaped."""
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return "".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
