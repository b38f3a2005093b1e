"""`--check`: shows how generated files on disk differ from what the sources give."""

import difflib
import os
import re
import shlex
from collections.abc import Iterator, Sequence

import click

from b4c.key_shapes import find_keys, without_keys
from b4c.names import common_start
from b4c.output import Content, Difference, OutputFolder

from . import github
from .terminal import count, printable, say, shown_path

_LARGEST_DIFFED = 32 * 1024 * 1024
_LINES_PER_FILE = 200
_FILES_WITH_DIFFS = 50
_MOST_LINES_MATCHED = 2_000  # difflib is quadratic
_CONTEXT = 3
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
_MEANINGS = {
    "changed": "This generated file is not what the sources give.",
    "missing": "This generated file is missing.",
    "orphaned": "The sources no longer give this generated file.",
}


def fixing_command(name: str, cwd: str, *flags: str) -> str:
    return shlex.join(["b4c", name, *flags, *(() if cwd == "." else ("--cwd", cwd))])


def report(drifts: Sequence[tuple[OutputFolder, Difference]], fix: str, quiet: bool) -> None:
    """Leaves with status 1 if anything differs."""
    found = [
        (output, state, path)
        for output, difference in drifts
        for state, paths in difference._asdict().items()
        for path in paths
    ]
    if not found:
        return
    first_lines = {}
    with github.as_plain_text():
        for number, (output, state, path) in enumerate(found):
            on_disk = f"{output.folder}/{path}"
            is_new = state == "missing" and len(found) > _FILES_WITH_DIFFS
            lines = [] if is_new or number >= _FILES_WITH_DIFFS else _diff(output, path)
            first_lines[on_disk] = int(hunk[1]) if lines and (hunk := re.match(r"@@ -(\d+)", lines[0])) else 1
            if not quiet:
                say(click.style(f"{state}: {shown_path(on_disk)}", bold=True), err=True)
                for line in lines:
                    say(click.style(line, fg=_COLOURS.get(line[:1])), err=True)
    for output, state, path in found:
        on_disk = f"{output.folder}/{path}"
        message = f"{_MEANINGS[state]} Run: {fix}"
        github.annotate("error", f"b4c drift: {state}", message, on_disk, max(1, first_lines[on_disk]))
    if not quiet:
        summary = click.style(f"Drift in {count(len(found), 'file')}.", fg="red", bold=True)
        say(f"\n{summary} To fix it, run: {printable(fix)}", err=True)
    raise click.exceptions.Exit(1)


def _diff(output: OutputFolder, path: str) -> list[str]:
    """From what is on disk (-) to what the sources give (+)."""
    try:
        old = _lines(f"{output.folder}/{path}") if output.status(path) else []
        new = _wanted(output, output.wanted(path))
    except ValueError:
        return ["  (not shown: it is a link, very large, or not UTF-8 text)"]
    if old == new:
        return ["  (only the permission to execute differs)"] if old else []
    if [line.rstrip("\r") for line in old] == [line.rstrip("\r") for line in new]:
        return ["  (only the line ends differ: mark the folder `-text` in .gitattributes)"]
    lines = [printable(without_keys(line[:600], find_keys(line[:600]))[:300]) for line in _hunks(old, new)]
    if len(lines) > _LINES_PER_FILE:
        lines[_LINES_PER_FILE:] = [f"  ({count(len(lines) - _LINES_PER_FILE, 'more line')})"]
    return lines


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    skipped = max(0, common_start(old, new) - _CONTEXT)
    same_end = common_start(old[skipped:][::-1], new[skipped:][::-1])
    old, new = (
        each[skipped : len(each) - max(0, same_end - _CONTEXT)][:_MOST_LINES_MATCHED] for each in (old, new)
    )
    for line in list(difflib.unified_diff(old, new, n=_CONTEXT, lineterm=""))[2:]:
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])\d+", lambda start: str(int(start[0]) + skipped), line)
        yield line


def _wanted(output: OutputFolder, content: Content) -> list[str]:
    if isinstance(content, bytes):
        return content.decode().split("\n") if content else []
    return _lines(os.path.realpath(f"{output.root}/{content.path}"))


def _lines(path: str) -> list[str]:
    if os.path.islink(path) or not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_DIFFED:
        raise ValueError
    with open(path, encoding="utf-8", newline="") as file:
        return text.split("\n") if (text := file.read()) else []
