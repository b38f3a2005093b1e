"""What the bundled code imports from `b4run`, which decides how much of it a bundle carries."""

import ast
import warnings
from collections.abc import Iterable

from .report import Import, Report

_DYNAMIC = ("import_module", "__import__", "run_module", "resolve_name")


def imports_dynamically(text: str) -> bool:
    """A mention is enough, so that an alias counts too. A needless match only makes a bundle larger."""
    return any(sign in text for sign in _DYNAMIC) or ("exec(" in text and "b4run." in text)


def runtime_imports(
    reports: Iterable[Report], distinct: Iterable[Import], copied: Iterable[tuple[str, bytes]]
) -> tuple[str, ...] | None:
    """Dotted names within `b4run`, or None if the code may import anything.

    `distinct` holds the reports' imports. `copied` is not analysed.
    """
    if any(report.imports_dynamically for report in reports):
        return None
    imports = set(distinct)
    for path, content in copied:
        if path.endswith(".py"):
            if (found := _copied_imports(content)) is None:
                return None
            imports.update(found)
    names = {
        each.module if each.name in (None, "*") else f"{each.module}.{each.name}"
        for each in imports
        if each.module.startswith("b4run") and not each.level
    }
    return tuple(sorted(name.removeprefix("b4run.") for name in names if name.startswith("b4run.")))


def _copied_imports(content: bytes) -> list[Import] | None:
    if imports_dynamically(content.decode("latin-1")):
        return None
    if b"b4run" not in content:
        return []
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(content)
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # it may be for a newer Python
        return None
    found: list[Import] = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found += (Import(0, alias.name, None, 0, 0, False) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            found += (Import(node.level, node.module or "", alias.name, 0, 0, False) for alias in node.names)
    return found
