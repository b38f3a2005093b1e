"""The checklist of a `plan.md`."""

import re

from b4c import ir

_ITEM = re.compile(r"\s*(?:[-*+]|\d{1,9}[.)])\s+\[([ xX])\]\s+(\S.*)")
_FENCE = re.compile(r"\s*(`{3,}+(?!.*`)|~{3,})(.*)")


def parse_plan(text: str) -> tuple[ir.Todo, ...]:
    todos = []
    fence = ""
    for line in text.split("\n"):
        mark = _FENCE.match(line)
        if fence:
            if mark and mark[1].startswith(fence) and not mark[2].strip():
                fence = ""
        elif mark:
            fence = mark[1]
        elif item := _ITEM.match(line):
            todos.append(ir.Todo(item[2].rstrip(), "pending" if item[1] == " " else "completed"))
    return tuple(todos)
