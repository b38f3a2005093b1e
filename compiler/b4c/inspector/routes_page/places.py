"""Files and lines of the app, as the page shows them."""

from functools import cache, partial
from typing import Any

from b4c import ir
from b4c.diagnostics import HIDDEN, Anchor, Diagnostic
from b4c.pipeline.locate import SourceLines

Json = dict[str, Any]

_AROUND = 80  # characters of a long line, on each side of the place


class SourcePlaces:
    def __init__(self, root: str) -> None:
        self.root = root
        self._source = cache(partial(SourceLines, root))

    def place(self, file: str, anchor: Anchor) -> Json:
        return {"file": file, "line": self._source(file).place(anchor)[0]}

    def option(self, call: ir.AgentCall | None, name: str) -> Json | None:
        """Where an `Agent(...)` spells out this keyword, if it does."""
        if call is None:
            return None
        source, anchor = self._source(call.file), (*call.anchor, name)
        return self.place(call.file, anchor) if source.place(anchor) != source.place(call.anchor) else None

    def diagnostic(self, found: Diagnostic) -> Json:
        return {
            "code": found.code.value,
            "severity": found.code.severity,
            "message": found.message,
            "hint": found.hint,
            "source": {"file": found.file, "line": found.line},
            "excerpt": self._excerpt(found),
        }

    def _excerpt(self, found: Diagnostic) -> list[str] | None:
        """The line in three parts: before the fault, the fault, and after it."""
        lines = self._source(found.file).lines
        if found.width == HIDDEN or not 0 < found.line <= len(lines):
            return None
        if (found.line, found.column, found.width) == (1, 1, 0):  # it is about the whole file
            return None
        if not (line := lines[found.line - 1].rstrip()):
            return None
        start = found.column - 1
        end = start + min(found.width or len(line), 2 * _AROUND)
        return [line[:start][-_AROUND:].lstrip(), line[start:end], line[end:][:_AROUND]]
