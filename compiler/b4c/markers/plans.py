"""The checklist of a `plan.md`."""

import re
from collections.abc import Callable, Iterator

from b4c import ir
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

_BULLET = r"(?:[-*+]|\d{1,9}[.)])"
_ITEM = re.compile(rf"\s*{_BULLET}\s+\[([\sxX])\](?:\s+(.*))?")
_LISTED = re.compile(rf"\s*(?:{_BULLET}|[•◦▪])\s+\S")
_RULE = re.compile(r"\s*+(?:[-*_=]\s*+){3,}+")
_OTHER_BLOCK = re.compile(r"\s*+(?:#++\s|[>|])")
# Meant as a box, though Markdown does not take it for one. `[x](url)` and the footnote `[1]` are not.
# Before it may come any bullets, marks of emphasis or of a heading, and labels such as `a.` or `1.1`.
_ALMOST = re.compile(
    r"(?:[-\s>*+#_.)•◦▪\u2013\u2014\ufeff\d]|[A-Za-z][.)])*+"
    r"(?:\\?\[\s*+[^\]\d]?\s*+\\?\](?![(\[:])|[☐☑☒✅⬜])\s*\S"
)
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})(.*)")
_CODE_OR_COMMENT = re.compile(r"(`[^`]*+`)|<!--.*?(?:-->|(?P<open>$))")
_HINT = "Write each step as `- [ ] Find the order`, or with `[x]` if it is done."


def parse_plan(text: str, file: str, diagnostics: list[Diagnostic]) -> tuple[ir.Todo, ...]:
    def warn(line: int, message: str, hint: str) -> None:
        diagnostics.append(Diagnostic(Code.NO_EFFECT, message, file, hint, line=line))

    steps: list[ir.Todo] = []
    almost, listed = [], []
    last_of_step, indent_of_step = -1, 0
    for number, line in _prose(text, warn):
        if item := _ITEM.fullmatch(line):
            steps.append(ir.Todo(item[2] or "", "pending" if item[1].isspace() else "completed"))
            last_of_step, indent_of_step = number, _indent(line)
        elif _RULE.fullmatch(line):
            continue
        elif _ALMOST.match(line):
            almost.append(number)
        elif _LISTED.match(line):
            listed.append(number)
        elif number == last_of_step + 1 and _indent(line) > indent_of_step and not _OTHER_BLOCK.match(line):
            steps[-1] = ir.Todo(f"{steps[-1].content} {line.lstrip()}".lstrip(), steps[-1].status)
            last_of_step = number
    todos = tuple(step for step in steps if step.content)
    # Beside a checklist, a plain list is a note. Alone, it was meant as the plan.
    for number in almost or ([] if todos else listed[:1]):
        warn(number, "this is not a checklist item, so it is left out of the plan", _HINT)
    return todos


def _indent(line: str) -> int:
    return len(line.removesuffix(line.lstrip()).expandtabs(4))


def _prose(text: str, warn: Callable[[int, str, str], None]) -> Iterator[tuple[int, str]]:
    """The numbered lines outside code blocks, without their comments."""
    closer, opened_at = "", 0  # of the code block or the comment that is open
    for number, line in enumerate(text.split("\n"), 1):
        mark = _FENCE.match(line)
        if closer == "-->":
            if closer not in line:
                continue
            closer, line = "", line.partition(closer)[2]
        elif closer:
            if mark and mark[1].startswith(closer) and not mark[2].strip():
                closer = ""
            continue
        elif mark:
            closer, opened_at = mark[1], number
            continue
        if any(found["open"] is not None for found in _CODE_OR_COMMENT.finditer(line)):
            closer, opened_at = "-->", number
        yield number, _CODE_OR_COMMENT.sub(r"\1", line).rstrip()
    if closer:
        warn(
            opened_at,
            "this is never closed, so all that follows is left out of the plan",
            f"End it with {closer}",
        )
