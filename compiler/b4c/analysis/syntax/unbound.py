"""The global names that a file may use, from the code that CPython has compiled anyway.

This spares nearly every file a run of pyflakes, which has the last word.
"""

import re
from types import CodeType

from b4c.analysis.known import BUILTINS

_QUOTED_TYPE = re.compile(r"""[:>] ([\w.]+\[[\w.,|\[\] ]{0,200})?["']([A-Za-z_][\w.,|\[\] ]{0,200})["']""")


def global_names(code: CodeType, loaded: set[str], text: str) -> frozenset[str]:
    """`loaded` holds the names that the file reads in any scope. Attributes are not among them."""
    found: set[str] = set()
    local: set[str] = set()
    pending = [code]
    while pending:
        code = pending.pop()
        own = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
        found |= loaded.intersection(code.co_names) - own
        local |= own
        pending += [each for each in code.co_consts if type(each) is CodeType]
    found |= loaded - local  # an annotation may be compiled to nothing
    for match in _QUOTED_TYPE.finditer(text):
        is_key = text[match.start() - 1] in "\"'"
        if not is_key and not re.search("Literal|Annotated", match[1] or ""):
            found.update(re.findall(r"(?<![\w.])\w+", match[2]))
    return frozenset(found - BUILTINS)
