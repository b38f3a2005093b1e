"""Reads what the app says about itself as a Python project: its name, Python and dependencies."""

import os

from b4c import ir
from b4c.diagnostics import Diagnostic


def read_project(root: str, diagnostics: list[Diagnostic]) -> ir.Project:
    names = ("pyproject.toml", "uv.lock", "constraints.txt", "requirements.txt")
    if not any(os.path.isfile(f"{root}/{name}") for name in names):
        return ir.Project()
    from .reader import ProjectReader  # `packaging` is slow to import

    return ProjectReader(root, diagnostics).read()
