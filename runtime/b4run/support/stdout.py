"""Keeps stdout for MCP's messages. It runs before the app is imported, since an import can print."""

import os
import sys
from typing import TextIO


def reserve_stdout_for_mcp() -> TextIO | None:
    """With `--mcp`, returns the real stdout. All else that is written there then goes to stderr."""
    if "--mcp" not in sys.argv[1:]:
        return None
    reserved = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    return reserved
