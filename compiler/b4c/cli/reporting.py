"""Diagnostics for people, and as JSON."""

import itertools
from collections.abc import Sequence

import click

from b4c.diagnostics import HIDDEN, Diagnostic
from b4c.pipeline.locate import SourceLines

from . import github
from .terminal import columns, count, printable, say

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


def annotate(root: str, diagnostics: Sequence[Diagnostic]) -> None:
    for each in diagnostics:
        message = f"{each.message}\n{each.hint}"
        github.annotate(each.code.severity, each.code, message, f"{root}/{each.file}", each.line, each.column)


def show(root: str, diagnostics: Sequence[Diagnostic], fails: bool = False) -> None:
    for file, group in itertools.groupby(diagnostics, lambda each: each.file):
        lines = SourceLines(root, file).lines
        with github.as_plain_text():
            say("\n".join(_rendered(each, lines) for each in group), err=True)
    if (errors := sum(each.is_error for each in diagnostics)) or fails:
        counts = {"error": errors, "warning": len(diagnostics) - errors}
        summary = " and ".join(count(number, noun) for noun, number in counts.items() if number)
        first = next((each for each in diagnostics if each.is_error), diagnostics[0])
        found = click.style(f"Found {summary}.", fg="red", bold=True)
        say(f"{found} `b4c docs {first.code}` shows an example.", err=True)


def _rendered(diagnostic: Diagnostic, lines: Sequence[str]) -> str:
    colour = "red" if diagnostic.is_error else "yellow"
    title = click.style(f"{diagnostic.code.severity}[{diagnostic.code}]", fg=colour, bold=True)
    gutter = " " * len(str(diagnostic.line))
    rows = [
        f"{title}: {click.style(printable(diagnostic.message), bold=True)}",
        f"{gutter}--> {printable(diagnostic.file)}:{diagnostic.line}:{diagnostic.column}",
    ]
    is_shown = diagnostic.width != HIDDEN and diagnostic.line <= len(lines)
    if is_shown and (line := lines[diagnostic.line - 1].rstrip()):
        start = min(diagnostic.column - 1, len(line))
        skipped = max(0, start - _WIDEST_LINE // 2) if len(line) > _WIDEST_LINE else 0
        line, start = printable(line[skipped : skipped + _WIDEST_LINE]), start - skipped
        marked = line[start : start + diagnostic.width] if diagnostic.width else line[start:]
        underline = " " * columns(line[:start]) + click.style("^" * max(1, columns(marked)), fg=colour)
        rows += (f"{diagnostic.line} | {line}", f"{gutter} | {underline}")
    rows.append(f"{gutter} = {click.style('hint', fg='cyan')}: {printable(diagnostic.hint)}\n")
    return "\n".join(rows)
