"""The checklist of a `plan.md`."""

import re
from collections.abc import Iterator

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

_BULLET = r"(?:[-*+]|\d{1,9}[.)])"
_ITEM = re.compile(rf"\s*{_BULLET}\s+\[([\sxX])\](?:\s+(.*))?")
_LISTED = re.compile(rf"\s*(?:{_BULLET}|[•◦▪])\s+\S")
_WRAPPED = re.compile(r"\s+[^\s#>|]")
# Meant as a box, though Markdown does not take it for one. `[x](url)` and the footnote `[1]` are not.
_ALMOST = re.compile(
    rf"[\s>]*+(?:{_BULLET}|[•◦▪\u2013\u2014])?\s*+(?:\\?\[\s*+[^\]\d]?\s*+\\?\](?![(\[:])|[☐☑☒✅⬜])\s*\S"
)
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})(.*)")
_HINT = "Write each step as `- [ ] Find the order`, or with `[x]` if it is done."


def parse_plan(text: str, file: str, diagnostics: list[Diagnostic]) -> tuple[ir.Todo, ...]:
    todos: list[ir.Todo] = []
    almost, listed = [], []
    last_of_step = -1
    for number, line in _prose(text):
        if item := _ITEM.fullmatch(line):
            if item[2]:
                todos.append(ir.Todo(item[2], "pending" if item[1].isspace() else "completed"))
                last_of_step = number
        elif _ALMOST.match(line):
            almost.append(number)
        elif _LISTED.match(line):
            listed.append(number)
        elif number == last_of_step + 1 and _WRAPPED.match(line):
            todos[-1] = ir.Todo(f"{todos[-1].content} {line.lstrip()}", todos[-1].status)
            last_of_step = number
    # Beside a checklist, a plain list is a note. Alone, it was meant as the plan.
    for number in almost or ([] if todos else listed[:1]):
        message = "this is not a checklist item, so it is left out of the plan"
        diagnostics.append(Diagnostic(Code.NO_EFFECT, message, file, _HINT, line=number))
    return tuple(todos)


def _prose(text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that are neither code nor commented out."""
    fence, in_comment = "", False
    for number, line in enumerate(text.split("\n"), 1):
        mark = _FENCE.match(line)
        if fence:
            if mark and mark[1].startswith(fence) and not mark[2].strip():
                fence = ""
        elif in_comment or line.lstrip().startswith("<!--"):
            in_comment = "-->" not in line
        elif mark:
            fence = mark[1]
        else:
            yield number, line.rstrip()
