"""A gate in the wrong place would leave the server open, and nothing would show it."""

import os
import re
from collections.abc import Iterable, Iterator

from b4c.diagnostics import Diagnostic
from b4c.names import SOURCE_ROOT, parent
from b4run.contract.codes import Code

_GATE = r"(middleware|thread[-_]?access)(?:/__init__)?\.py"
_DECISIONS = re.compile(rb"b4run\b[\s\S]*\b(allow|reject|ThreadAccess)\b")


def check_misplaced_gates(
    root: str, app_dir: str, paths: Iterable[str], known: Iterable[str], imported: set[str]
) -> Iterator[Diagnostic]:
    """`known` are the gates that were found. A file that the app imports is in use, wherever it is."""
    near = rf"{SOURCE_ROOT}/|{re.escape(parent(app_dir))}/|{re.escape(app_dir)}/(?:.*/)?"
    gate = re.compile(f"(?:{near})?{_GATE}", re.I)
    for path in sorted({*paths, *os.listdir(root)} - imported - set(known)):
        if (match := gate.fullmatch(path)) and _is_written_as_a_gate(f"{root}/{path}"):
            is_middleware = match[1].lower() == "middleware"
            code = Code.MIDDLEWARE_LOAD if is_middleware else Code.THREAD_POLICY_LOAD
            hint = (
                f"An app has one, at `{SOURCE_ROOT}/{'middleware' if is_middleware else 'thread_access'}.py`."
            )
            yield Diagnostic(code, "this gate would never run, because of its name or its place", path, hint)


def _is_written_as_a_gate(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return bool(_DECISIONS.search(file.read(64 * 1024)))
