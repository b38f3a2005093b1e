"""`b4c check --types`. A checker cannot name a module under `[tenant]`, so it reads a mirror of the app."""

import json
import linecache
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import decode_source
from pathlib import Path
from typing import NamedTuple

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.errors import EnvironmentFault
from b4c.names import SOURCE_ROOT, WORKSPACE, parent
from b4c.output import Content
from b4c.output.bundle import BundleOutput
from b4c.pipeline.cache import CACHE_DIR, Cache
from b4c_targets.bundle import mirror_files
from b4c_targets.stubs import emit_stubs
from b4run.contract.codes import Code

_MIRROR = f"{CACHE_DIR}/type-check"  # no module can have this name
_MYPY_SETTINGS = ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg")
# Both checkers read a package that is not installed as `Any`, and check functions with no annotations.
_PYREFLY_SETTINGS = b"""
preset = "legacy"  # the nearest to mypy
search-path = ["."]
check-unannotated-defs = true
ignore-missing-imports = ["*"]
type-ignore-unknown-tag-behavior = "suppress"  # so that `# type: ignore[arg-type]` holds
enabled-ignores = ["type", "pyrefly", "mypy"]  # so that `# mypy: ignore-errors` holds
skip-interpreter-query = true  # Python, started in the mirror, could import the app's code
use-ignore-files = false
project-excludes = []
disable-project-excludes-heuristics = true  # they would leave out `.b4`, and a route named `venv`

[errors]
missing-source = false
missing-source-for-stubs = false
"""
# Where LangGraph's own types refuse code that runs: a pattern in the file, and what replaces it in a stub.
_LANGGRAPH_FIXES = {
    # Pyrefly says that no TypedDict meets the bound of the type variables.
    "langgraph/typing.py": (rb"bound=[\w |]+", b"bound=object"),
    # A node is given its state by position, so the parameter may have any name.
    "langgraph/graph/_node.py": (rb"(self,\s+state: \w+)", rb"\1, /"),
}


class _Finding(NamedTuple):
    file: str  # in the mirror
    line: int
    column: int
    width: int
    message: str
    hint: str


class _Mirror(BundleOutput):
    def ours(self) -> set[str]:
        """Nobody else writes in the cache, so a lost ledger is no reason to stop."""
        return super().ours() | self.files.keys()


def check_types(root: str, app: ir.App, cache: Cache) -> Iterator[Diagnostic]:
    importable = {"", *app.packages}
    files = {
        path: content
        for path, content in mirror_files(app).items()
        if path.endswith((".py", ".pyi"))
        and parent(path) in importable
        and path not in ("__init__.py", "__init__.pyi")  # `src` is the import root, not a package
        and not path.startswith(f"{WORKSPACE}/")
    }
    sources = {file.bundled: file.path for file in app.files}
    folders = {parent(path): parent(bundled) for bundled, path in sources.items()}
    folders[SOURCE_ROOT] = SOURCE_ROOT if app.places.keeps_src else ""
    # Fresh stubs, so that the answer does not depend on when `typegen` last ran.
    for path, content in emit_stubs(app).items():
        bundled = os.path.join(folders[parent(path)], os.path.basename(path))
        files[bundled], sources[bundled] = content, path
    settings = next((path for name in _MYPY_SETTINGS if _configures_mypy(path := f"{root}/{name}")), None)
    if not settings:
        files = {path: _in_utf8(root, content) for path, content in files.items()}
        files |= {"pyrefly.toml": _PYREFLY_SETTINGS, **_stub_langgraph()}
    _Mirror(root, f"{root}/{_MIRROR}", files, cache.file_digest).write()

    for each in _run_mypy(root, settings) if settings else _run_pyrefly(root):
        file = os.path.normpath(each.file)
        place = (max(1, each.line), max(1, each.column), each.width)
        yield Diagnostic(Code.TYPE_CHECK, each.message, sources.get(file, file), each.hint, (), *place)


def _in_utf8(root: str, content: Content) -> Content:
    """Pyrefly reads nothing else, whatever encoding a file declares."""
    if isinstance(content, ir.SourceFile):
        with suppress(OSError, SyntaxError, LookupError, ValueError):  # then Pyrefly says what is wrong
            return decode_source(Path(root, content.path).read_bytes()).encode()
    return content


def _stub_langgraph() -> dict[str, bytes]:
    for folder in filter(os.path.isabs, sys.path):
        if Path(folder, "langgraph/typing.py").is_file():
            return {
                f"{path}i": re.sub(pattern, replacement, source.read_bytes())
                for path, (pattern, replacement) in _LANGGRAPH_FIXES.items()
                if (source := Path(folder, path)).is_file()
            }
    return {}


def _run_pyrefly(root: str) -> list[_Finding]:
    done = _run(
        root,
        *("pyrefly", "check", "--config=pyrefly.toml", "--output-format=json", "--min-severity=error"),
        f"--python-version={sys.version_info.major}.{sys.version_info.minor}",
        f"--python-platform={sys.platform}",
        *(f"--site-packages-path={path}" for path in sys.path if os.path.isabs(path) and os.path.isdir(path)),
    )
    findings = []
    for error in json.loads(done.stdout)["errors"] if done.stdout.startswith("{") else ():
        width = error["stop_column"] - error["column"] if error["stop_line"] == error["line"] else 0
        message, _, details = error["description"].partition("\n")
        hint = " ".join(details.split()) or f"This is Pyrefly's `{error['name']}` check."
        findings.append(_Finding(error["path"], error["line"], error["column"], width, message, hint))
    return [
        each for each in _unless_crashed("Pyrefly", done, findings) if not _is_on_package_name(root, each)
    ]


def _is_on_package_name(root: str, finding: _Finding) -> bool:
    """Pyrefly warns that `__package__` can be None, as in `files(__package__)`. In a bundle it never is."""
    line = linecache.getline(f"{root}/{_MIRROR}/{finding.file}", finding.line)
    return line[finding.column - 1 :][: finding.width] == "__package__" and "None" in finding.message


def _run_mypy(root: str, settings: str) -> list[_Finding]:
    done = _run(
        root,
        *("mypy", "--output=json", "--no-error-summary", "--ignore-missing-imports", "--check-untyped-defs"),
        *(f"--config-file={settings}", f"--cache-dir={root}/{CACHE_DIR}/mypy", "."),
    )
    findings = []
    for error in (json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")):
        if error["severity"] == "error":
            line, column = error["line"], error["column"]
            width = error["end_column"] - column if error.get("end_line") == line else 0
            hint = (error["hint"] or "").replace("\n", " ") or f"This is mypy's `{error['code']}` check."
            findings.append(_Finding(error["file"], line, column + 1, width, error["message"], hint))
    return _unless_crashed("mypy", done, findings)


def _run(root: str, module: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-P", "-m", module, *arguments],
        cwd=f"{root}/{_MIRROR}",
        env={name: value for name, value in os.environ.items() if name != "MYPYPATH"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )


def _unless_crashed(
    name: str, done: subprocess.CompletedProcess[str], found: list[_Finding]
) -> list[_Finding]:
    if done.returncode and not found:
        raise EnvironmentFault(f"{name} failed:\n{done.stdout}{done.stderr}".rstrip())
    return found


def _configures_mypy(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        content = file.read()
    return b"[mypy]" in content or b"[tool.mypy" in content
