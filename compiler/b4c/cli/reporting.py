"""Diagnostics for people, and as JSON."""

import unicodedata
from collections.abc import Sequence

import click

from b4c.diagnostics import Diagnostic
from b4c.locate import Source

from .terminal import count, printable, say

_WIDEST_LINE = 120


def as_json(diagnostics: Sequence[Diagnostic]) -> list[dict[str, object]]:
    return [
        {
            "code": each.code.value,
            "severity": each.code.severity,
            "message": each.message,
            "file": each.file,
            "line": each.line,
            "column": each.column,
            "hint": each.hint,
        }
        for each in diagnostics
    ]


def show(root: str, diagnostics: Sequence[Diagnostic]) -> None:
    source = None
    for each in diagnostics:
        if source is None or source.path != f"{root}/{each.file}":
            source = Source(root, each.file)
        say(_rendered(each, source.lines), err=True)
    if errors := sum(each.is_error for each in diagnostics):
        warnings = len(diagnostics) - errors
        summary = count(errors, "error") + (f" and {count(warnings, 'warning')}" if warnings else "")
        say(click.style(f"Found {summary}.", fg="red", bold=True), err=True)


def _rendered(diagnostic: Diagnostic, lines: Sequence[str]) -> str:
    colour = "red" if diagnostic.is_error else "yellow"
    title = click.style(f"{diagnostic.code.severity}[{diagnostic.code}]", fg=colour, bold=True)
    gutter = " " * len(str(diagnostic.line))
    rows = [
        f"{title}: {click.style(printable(diagnostic.message), bold=True)}",
        f"{gutter}--> {printable(diagnostic.file)}:{diagnostic.line}:{diagnostic.column}",
    ]
    if diagnostic.line <= len(lines) and (line := lines[diagnostic.line - 1].rstrip()):
        start = min(diagnostic.column - 1, len(line))
        skipped = max(0, start - _WIDEST_LINE // 2) if len(line) > _WIDEST_LINE else 0
        line, start = printable(line[skipped : skipped + _WIDEST_LINE]), start - skipped
        marked = line[start : start + diagnostic.width] if diagnostic.width else line[start:]
        underline = " " * _cells(line[:start]) + click.style("^" * max(1, _cells(marked)), fg=colour)
        rows += (f"{diagnostic.line} | {line}", f"{gutter} | {underline}")
    rows.append(f"{gutter} = {click.style('hint', fg='cyan')}: {printable(diagnostic.hint)}\n")
    return "\n".join(rows)


def _cells(text: str) -> int:
    """How many columns of a terminal the text takes."""
    return sum(0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF") for c in text)
