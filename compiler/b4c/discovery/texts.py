"""Reads the app's text files that are not Python: marker files and project files."""

import os

from b4c.diagnostics import Diagnostic
from b4c.discovery.tree import unreadable
from b4run.contract.codes import Code

PLAN_LIMIT = 64 * 1024
ROUTE_MEMORY_LIMIT = 32 * 1024
SKILL_LIMIT = 256 * 1024
PROJECT_FILE_LIMIT = 32 * 1024 * 1024
JSON_HINT = "JSON has no comments and no trailing commas, and its strings take double quotes."


def read_text(root: str, file: str, limit: int, code: Code, diagnostics: list[Diagnostic]) -> str | None:
    """A small text file, without its BOM and with LF line ends. None if a diagnostic was added."""
    try:
        if (size := os.path.getsize(f"{root}/{file}")) > limit:
            message = f"this file has {size:,} bytes, and the limit is {limit // 1024:,} KiB"
            diagnostics.append(Diagnostic(Code.LIMIT, message, file, "Shorten it."))
            return None
        with open(f"{root}/{file}", encoding="utf-8-sig") as stream:
            text = stream.read()
        if "\0" not in text:  # UTF-16 with no BOM decodes, with a NUL beside each letter
            return text
        line = text.count("\n", 0, text.index("\0")) + 1
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
    except OSError as error:
        diagnostics.append(unreadable(file, error))
        return None
    diagnostics.append(Diagnostic(code, "this file is not UTF-8 text", file, "Save it as UTF-8.", line=line))
    return None
