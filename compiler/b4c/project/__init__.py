"""Reads what the app says about itself as a Python project: its name, Python and dependencies."""

import contextlib
import os
from collections.abc import Iterator

from b4c import ir
from b4c.diagnostics import Diagnostic, saved_as_text
from b4c.names import CONFIG_FILE, ENV_EXAMPLE, LANGGRAPH_FILE
from b4run.contract.codes import Code


def read_project(root: str, diagnostics: list[Diagnostic]) -> ir.Project:
    names = ("pyproject.toml", "uv.lock", "constraints.txt")
    diagnostics += miscased(root, *names)
    for name in (*names, CONFIG_FILE, LANGGRAPH_FILE, ".env", ENV_EXAMPLE):
        if os.path.isfile(f"{root}/{name}.txt") and not os.path.exists(f"{root}/{name}"):
            diagnostics.append(saved_as_text(f"{name}.txt"))
    locks = (f"{folder}/uv.lock" for folder in folders_upward(root))
    lock = next((os.path.relpath(path, root) for path in locks if os.path.isfile(path)), None)
    others = ("requirements.txt", "setup.py", LANGGRAPH_FILE)
    if not lock and not any(os.path.isfile(f"{root}/{name}") for name in (*names, *others)):
        return ir.Project()
    from .reader import ProjectReader  # `packaging` is slow to import

    return ProjectReader(root, diagnostics, lock).read()


def miscased(root: str, *names: str) -> Iterator[Diagnostic]:
    with contextlib.suppress(OSError):
        present = sorted(os.listdir(root))
        for name in present:
            if name.lower() in names and name.lower() not in present:
                message = "this name has the wrong letter case, so it is not read on every system"
                yield Diagnostic(Code.PROJECT_FILE, message, name, f"Name it `{name.lower()}`.")


def folders_upward(folder: str) -> Iterator[str]:
    """This folder and those above it, up to the top of its repository: another checkout has no more."""
    yield folder
    while not os.path.exists(f"{folder}/.git") and folder != os.path.dirname(folder):
        folder = os.path.dirname(folder)
        yield folder
