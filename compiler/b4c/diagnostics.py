"""What the compiler has to say about an app."""

from typing import NamedTuple

from b4run.contract.codes import Code

Anchor = tuple[str, ...]
"""A place in a module, by name, because finding positions costs more than parsing.

The first item is a top-level name. Each further one steps inside: to a function's parameter, a class's
member, a call's keyword, a dict's key or a string in a list. `("agent", "retry", "max_attempts")` and
`("Filter", "column")` are anchors. `b4c.pipeline.locate` follows one as far as it can.
"""

HIDDEN = -1  # as a width: the line holds a secret, so it is not shown


class Diagnostic(NamedTuple):
    code: Code
    message: str  # starts in lower case, and has no full stop
    file: str  # from the app's root, with forward slashes
    hint: str  # whole sentences that say what to do
    anchor: Anchor = ()
    line: int = 0  # from 1; 0 until the anchor is located
    column: int = 0  # from 1, in characters
    width: int = 0  # how many characters to underline

    @property
    def is_error(self) -> bool:
        return self.code.severity == "error"


def saved_as_text(file: str) -> Diagnostic:
    """Notepad and TextEdit add the ending, and a file browser hides it. The file may be a `.env`."""
    message = "this file is not read, because its name ends in `.txt`"
    return Diagnostic(Code.NO_EFFECT, message, file, "Remove the `.txt`.", line=1, column=1, width=HIDDEN)
