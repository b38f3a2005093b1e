"""What a new `pyproject.toml` calls its project."""

import os
import re
from collections.abc import Iterable

from .files import OURS


def project_name(root: str, dependencies: Iterable[str] = ()) -> str:
    """After its folder, unless an installer would take it for one of its own dependencies."""
    name = re.sub(r"[^a-z0-9]+", "-", os.path.basename(root).lower()).strip("-")
    return "app" if name in ("", *OURS, *dependencies) else name
