"""pip's `requirements.txt`, and the requirements that a `setup.py` spells out."""

import ast
import codecs
import contextlib
import os
import re
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from b4c.diagnostics import HIDDEN, Diagnostic
from b4c.discovery.texts import PROJECT_FILE_LIMIT
from b4run.contract.codes import Code

from .files import ProjectFiles

_OPTION = re.compile(r"(--[a-z-]+|-[a-z])[=\s]*(.*)")
_INDEXES = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
_PATH = re.compile(r"(?:file:)?(\.[^\[;]*|[\w-]+/[^\[;@:]*|[^\s@:]+\.whl)(\[[^\]]*\])?\s*(;.*)?")
_URL = re.compile(r"([\w+]+://\S+)(\s+;.*)?")


class Line(NamedTuple):
    text: str  # a requirement, as `pyproject.toml` would spell it
    file: str
    is_constraint: bool = False


def read_requirements(files: ProjectFiles, file: str, folder: str) -> Iterator[Line]:
    """Follows `-r` and `-c`. A local path starts at `folder`, where the installer runs."""
    pending, seen = [(file, False)], {(file, False)}
    while pending:
        file, is_constraint = pending.pop(0)
        for number, line in _lines(files, file):
            option, value = match.groups() if (match := _OPTION.fullmatch(line)) else ("", line)
            if option in ("-r", "--requirement", "-c", "--constraint"):
                named = files.path(os.path.dirname(file), value)
                if not os.path.isfile(f"{files.root}/{named}"):
                    _warn(files, file, number, "the file that this line names is not here, so it is not read")
                elif (other := (named, is_constraint or option in ("-c", "--constraint"))) not in seen:
                    seen.add(other)
                    pending.append(other)
            elif option in _INDEXES:
                hint = "Give it to the installer that builds the image, as with `PIP_EXTRA_INDEX_URL`."
                _warn(
                    files, file, number, "an index's address can hold a password, so it is not bundled", hint
                )
            elif option in ("", "-e", "--editable"):
                text = _with_name(files, folder, re.split(r"\s--[a-z]", value)[0].strip())
                if text is None:
                    _warn(files, file, number, "this line names no package, so it does not reach the bundle")
                elif text:
                    yield Line(text, file, is_constraint)


def read_setup(files: ProjectFiles, file: str) -> list[Line] | None:
    """None unless `install_requires` is a list of strings, in the call or in a variable."""
    with (
        contextlib.suppress(SyntaxError, ValueError, RecursionError),
        warnings.catch_warnings(action="ignore"),
    ):
        tree = ast.parse(files.text(file))
        assigned = {
            ast.unparse(each.targets[0]): each.value for each in tree.body if isinstance(each, ast.Assign)
        }
        for node in ast.walk(tree):
            if isinstance(node, ast.keyword) and node.arg == "install_requires":
                listed = ast.literal_eval(assigned.get(ast.unparse(node.value), node.value))
                return (
                    [Line(str(each), file) for each in listed] if isinstance(listed, list | tuple) else None
                )
    return None


def _lines(files: ProjectFiles, file: str) -> Iterator[tuple[int, str]]:
    joined = ""
    for number, line in enumerate([*_text(files, file).splitlines(), ""], 1):
        line = joined + re.split(r"(?:^|\s)#", line)[0].strip()
        joined = f"{line[:-1]} " if line.endswith("\\") else ""
        if line and not joined:
            yield number, line.strip()


def _text(files: ProjectFiles, file: str) -> str:
    """In Windows PowerShell, `pip freeze > requirements.txt` writes UTF-16."""
    with contextlib.suppress(OSError, UnicodeDecodeError), open(f"{files.root}/{file}", "rb") as stream:
        if (start := stream.read(2)) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
            files.read.add(file)
            return (start + stream.read(PROJECT_FILE_LIMIT)).decode("utf-16")
    return files.text(file)


def _with_name(files: ProjectFiles, folder: str, line: str) -> str | None:
    """A bare path or address as `name @ address`. Empty for the project itself, None if it has no name."""
    if match := _PATH.fullmatch(line):
        path, extras, marker = files.path(folder, match[1].strip()), match[2] or "", match[3] or ""
        name = _wheel_name(path) or files.name_of(path)
        if path == folder and not (name and extras):
            return ""
        address = os.path.relpath(f"{files.root}/{path}", f"{files.root}/{folder}").replace(" ", "%20")
        return f"{name}{extras} @ file:./{address} {marker}".strip() if name else None
    if match := _URL.fullmatch(line):
        address, _, fragment = match[1].partition("#")
        egg = re.search(r"(?:^|&)egg=([\w.\[\],-]+)", fragment)
        repository = re.fullmatch(r"git\+\w+://[^/]*/(?:[^@]*/)?([\w.-]+?)(?:\.git)?/?(?:@.*)?", address)
        # A repository is nearly always named after its package, and the installer checks that it is.
        name = egg[1] if egg else repository[1] if repository else _wheel_name(address)
        rest = "&".join(each for each in fragment.split("&") if each and not each.startswith("egg="))
        return f"{name} @ {address}{rest and '#'}{rest}{match[2] or ''}" if name else None
    return line


def _wheel_name(path: str) -> str:
    return os.path.basename(path).partition("-")[0] if path.endswith(".whl") else ""


def _warn(
    files: ProjectFiles,
    file: str,
    line: int,
    message: str,
    hint: str = "Write `name @ address`, or correct it.",
) -> None:
    # The line is not shown, because an address may hold a credential.
    files.diagnostics.append(Diagnostic(Code.NO_EFFECT, message, file, hint, line=line, width=HIDDEN))
