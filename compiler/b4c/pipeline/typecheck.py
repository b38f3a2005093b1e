"""`b4c check --types`. mypy cannot name a module under `[tenant]`, so it checks a mirror of the app."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4c.errors import EnvironmentFault
from b4c.names import SOURCE_ROOT, WORKSPACE, parent
from b4c.output.bundle import BundleOutput
from b4c.pipeline.cache import CACHE_DIR, Cache
from b4c_targets.bundle import mirror_files
from b4c_targets.stubs import emit_stubs
from b4run.contract.codes import Code

_MIRROR = f"{CACHE_DIR}/type-check"  # no module can have this name
_SETTINGS = ("mypy.ini", ".mypy.ini", "pyproject.toml", "setup.cfg")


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
    _Mirror(root, f"{root}/{_MIRROR}", files, cache.file_digest).write()

    for error in _run_mypy(root):
        if error["severity"] == "error":
            file = os.path.normpath(error["file"])
            line, column = max(1, error["line"]), max(1, error["column"] + 1)
            width = error["end_column"] - error["column"] if error.get("end_line") == line else 0
            hint = (error["hint"] or "").replace("\n", " ") or f"This is mypy's `{error['code']}` check."
            yield Diagnostic(
                Code.TYPE_CHECK, error["message"], sources.get(file, file), hint, (), line, column, width
            )


def _run_mypy(root: str) -> list[dict[str, Any]]:
    settings = next((path for name in _SETTINGS if _configures_mypy(path := f"{root}/{name}")), "")
    done = subprocess.run(
        [
            *(sys.executable, "-P", "-m", "mypy", "--output=json", "--no-error-summary"),
            *(f"--config-file={settings}", f"--cache-dir={root}/{CACHE_DIR}/mypy"),
            # The app's dependencies need not be installed, and a function with no annotations still counts.
            *("--ignore-missing-imports", "--check-untyped-defs", "."),
        ],
        cwd=f"{root}/{_MIRROR}",
        env={name: value for name, value in os.environ.items() if name != "MYPYPATH"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    errors = [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]
    if done.returncode and not any(error["severity"] == "error" for error in errors):
        raise EnvironmentFault(f"mypy failed:\n{done.stdout}{done.stderr}".rstrip())
    return errors


def _configures_mypy(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        content = file.read()
    return b"[mypy]" in content or b"[tool.mypy" in content
