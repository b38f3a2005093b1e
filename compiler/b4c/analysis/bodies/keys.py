"""Secret keys that are written in a file."""

from collections.abc import Iterator

from b4c.analysis.report import Unit
from b4c.diagnostics import HIDDEN, Diagnostic
from b4c.key_shapes import find_keys
from b4run.contract.codes import Code

from .body import Body

_HINT = "Read it from an environment variable, and put it in `.env`. If it was ever committed, revoke it."


def read_keys(body: Body, unit: Unit) -> Iterator[Diagnostic]:
    line, seen = 1, 0
    for key in find_keys(body.text):
        if (breaks := body.text.count("\n", seen, key.start)) or not seen:  # once for each line
            line += breaks
            column = key.start - body.text.rfind("\n", 0, key.start)
            message = f"this line holds what looks like {key.kind} key, which every bundle would carry"
            yield Diagnostic(Code.KEY_IN_SOURCE, message, body.file, _HINT, (), line, column, HIDDEN)
        seen = key.start
