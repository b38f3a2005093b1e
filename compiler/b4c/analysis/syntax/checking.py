"""Reads one file within the limits, and has CPython check it. Nothing here needs libcst."""

import ast
import os
import re
import stat
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import decode_source
from typing import NamedTuple, TypeVar

from b4c.analysis.report import Import
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

from . import nodes
from .outline import opening_imports, without_bodies
from .pieces import Pieces, cut
from .survey import MAX_LINKS, ChainTooLong, Survey
from .unbound import global_names

MAX_BYTES = 2 * 1024 * 1024
_SMALL_FILE = 50_000
_GROUP = 20_000  # characters
_LARGE_FILE = 100_000  # characters; past this it is parsed in pieces
_SHALLOW = 50
_WIDEST_COMPILED_CALL = 5_000  # `compile` compares every keyword of a call with every other
# CPython needs quadratic memory for a dotted name, so this one chain is caught before it parses.
_LONG_IMPORT = re.compile(rf"^[ \t]*+(?:import|from)[ \t]++(?:\w++\.){{{MAX_LINKS + 1}}}", re.MULTILINE)
_TOO_NESTED = re.compile("too many (nested|levels|statically)|too complex|nested too deeply")
_TOO_LONG = f"an operator, call or attribute chain has more than {MAX_LINKS:,} links"
_SPLIT_HINT = "Split it into several statements, or load the data from a file."

_Result = TypeVar("_Result")


class Checked(NamedTuple):
    text: str
    module: nodes.Module  # with an empty scope as yet
    imports: tuple[Import, ...]
    parts: tuple[list[tuple[str, nodes.Imported]], str] | None  # from `opening_imports`; None if too heavy
    in_pieces: tuple[str, Pieces] | None = None  # as `cut` gives them
    global_names: frozenset[str] = frozenset()


class Refused(Exception):
    def __init__(self, code: Code, message: str, hint: str, line: int = 1, column: int = 1, width: int = 0):
        self.diagnostic = Diagnostic(code, message, "", hint, (), line, column, width)


def check_source(root: str, file: str, newer_python: str | None) -> Checked:
    """Raises `Refused`."""
    text = _read_text(os.path.join(root, file))
    return _summarize(file, text, *_check(text, newer_python))


def check_ahead(root: str, files: Iterable[str]) -> dict[str, Checked]:
    """Those that are small and sound. The others are met again, and reported, when they are needed."""
    checked: dict[str, Checked] = {}
    with warnings.catch_warnings(action="ignore"):
        for texts in _read_in_groups(root, files):
            checked |= _check_group(texts)
    return checked


def _check_group(texts: dict[str, str]) -> dict[str, Checked]:
    """Each step runs over all the files before the next. That suits the processor, and saves a fifth."""
    safe = [file for file, text in texts.items() if not _long_import(text)]
    trees = try_each(safe, lambda file: ast.parse(texts[file]))
    surveys = try_each(trees, lambda file: Survey(trees[file], texts[file]))
    sound = try_each(surveys, lambda file: _compile(texts[file], trees[file], surveys[file]))
    return try_each(sound, lambda file: _summarize(file, texts[file], trees[file], surveys[file]))


def _summarize(
    file: str, text: str, tree: ast.Module, survey: Survey, in_pieces: tuple[str, Pieces] | None = None
) -> Checked:
    module = nodes.Module(
        file,
        nodes.LexicalScope({}, (), False),
        any(found.module == "__future__" and found.name == "annotations" for found in survey.imports),
        frozenset(survey.unstable),
        survey.mutated,
        frozenset(survey.generators),
        survey.dynamic,
        survey.touches.by_name,
        survey.inner_imports,
    )
    parts = (
        None if survey.heavy or len(text) > _LARGE_FILE else opening_imports(without_bodies(text, tree), tree)
    )
    return Checked(text, module, tuple(survey.imports), parts, in_pieces, survey.global_names)


def _read_in_groups(root: str, files: Iterable[str]) -> Iterator[dict[str, str]]:
    """The texts of the small files. A group's trees are in memory together, so its size is limited."""
    group: dict[str, str] = {}
    size = 0
    for file in files:
        with suppress(Refused):
            group[file] = _read_text(os.path.join(root, file), _SMALL_FILE)
            size += len(group[file]) + 100
        if size > _GROUP:
            yield group
            group, size = {}, 0
    yield group


def try_each(files: Iterable[str], step: Callable[[str], _Result]) -> dict[str, _Result]:
    """The result for each file whose step succeeds."""
    results = {}
    for file in files:
        with suppress(Exception):
            results[file] = step(file)
    return results


def _read_text(path: str, limit: int = MAX_BYTES) -> str:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe would wait for ever
            raise Refused(Code.UNREADABLE, "this is not a regular file", "Replace it with one, or remove it.")
        if status.st_size > limit:
            hint = "Split the module, or move its data to a file that it reads."
            raise Refused(Code.LIMIT, "the file is larger than 2 MiB", hint)
        with open(path, "rb", buffering=0) as stream:
            content = stream.read()
    except OSError as error:
        message = f"the file cannot be read: {error.strerror}"
        raise Refused(Code.UNREADABLE, message, "Check that it exists, and its permissions.") from None
    hint = "Save it as UTF-8, or declare its encoding in the first line: `# coding: latin-1`."
    if b"\0" in content:
        raise Refused(Code.UNREADABLE, "the file is not text: it has null bytes", hint)
    try:
        return decode_source(content)
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Refused(Code.UNREADABLE, f"the file is not {error.encoding} text", hint, line) from None
    except (SyntaxError, LookupError, ValueError):
        raise Refused(Code.UNREADABLE, "the file is not text in a known encoding", hint) from None


def _check(text: str, newer_python: str | None) -> tuple[ast.Module, Survey, tuple[str, Pieces] | None]:
    if found := _long_import(text):
        raise Refused(Code.LIMIT, _TOO_LONG, _SPLIT_HINT, text.count("\n", 0, found.start()) + 1)
    try:
        if len(text) > _LARGE_FILE:
            with suppress(SyntaxError):  # only the whole file shows whether it is one, and which comes first
                return _check_in_pieces(text)
        tree = ast.parse(text)
        survey = Survey(tree, text)
        _compile(text, tree, survey)
    except ChainTooLong as error:
        raise Refused(Code.LIMIT, _TOO_LONG, _SPLIT_HINT, getattr(error.node, "lineno", 1)) from None
    except (RecursionError, MemoryError):
        lines = text.split("\n")
        longest = lines.index(max(lines, key=len)) + 1  # CPython gives no place; this is the likely one
        message = "the code is chained or nested too deeply for Python"
        raise Refused(Code.LIMIT, message, _SPLIT_HINT, longest) from None
    except SyntaxError as error:
        raise _syntax_error(error, newer_python) from None
    except ValueError as error:
        raise Refused(
            Code.UNREADABLE, f"the file is not Python source: {error}", "Save it as UTF-8."
        ) from None
    return tree, survey, None


def _long_import(text: str) -> re.Match[str] | None:
    return _LONG_IMPORT.search(text) if len(text) > 2 * MAX_LINKS else None


def _compile(text: str, tree: ast.Module, survey: Survey) -> None:
    """This finds `return` outside a function, and so on."""
    if survey.widest_call <= _WIDEST_COMPILED_CALL:
        # The tree is quicker, but recurses.
        code = compile(tree if survey.depth < _SHALLOW else text, "<app>", "exec", dont_inherit=True)
        survey.global_names = global_names(code, survey.loaded, text)


def _check_in_pieces(text: str) -> tuple[ast.Module, Survey, tuple[str, Pieces]]:
    rest, pieces = cut(text)
    tree = ast.parse(rest)
    survey = Survey(tree, text, pieces)
    if survey.widest_call <= _WIDEST_COMPILED_CALL:
        compile(rest, "<app>", "exec", dont_inherit=True)
        for piece in pieces.values():
            if piece.headers is not None:
                compile(piece.source, "<app>", "exec", dont_inherit=True)
    return tree, survey, (rest, pieces)


def _syntax_error(error: SyntaxError, newer_python: str | None) -> Refused:
    line, column = max(error.lineno or 1, 1), max(error.offset or 1, 1)
    if _TOO_NESTED.search(error.msg):
        return Refused(Code.LIMIT, f"the code is nested too deeply: {error.msg}", _SPLIT_HINT, line, column)
    hint = "Fix the syntax here, or just before."
    if newer_python:
        running = f"{sys.version_info.major}.{sys.version_info.minor}"
        hint += (
            f" The app requires Python {newer_python}, but b4c runs on {running} and reads only its syntax:"
            f" if this syntax is newer, install b4c on Python {newer_python}."
        )
    width = max((error.end_offset or 0) - column, 1) if error.end_lineno == line else 1
    return Refused(Code.UNREADABLE, f"syntax error: {error.msg.rstrip('.')}", hint, line, column, width)
