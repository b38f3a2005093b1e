"""What one word of a shell command becomes once its quotes are removed."""

import re
from typing import NamedTuple

_VARIABLE = r"\$(?:[A-Za-z_][A-Za-z0-9_]*|\{[A-Za-z_][A-Za-z0-9_]*\}|[?#0-9])"
_UNQUOTED = re.compile(
    rf"""(?P<plain>[^\s'"\\$`;&|<>()*?\[{{~]+|\{{\}}(?!.*\}}))
    | \\(?P<escaped>.)
    | '(?P<single>[^']*)'
    | "(?P<double>(?:[^"\\]|\\.)*)"
    | (?P<expands>{_VARIABLE}|[*?\[{{~])
    | \$'(?P<ansi>(?:[^'\\]|\\.)*)'
    | (?P<translated>\$(?="))
    | (?P<other>.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_QUOTED = re.compile(
    rf"""\\(?P<escaped>[$`"\\])
    | (?P<expands>{_VARIABLE})
    | (?P<other>`|\$(?!\Z|[ |)/]|\\[|)]))
    | (?P<plain>[^\\$`]+|.)""",
    re.VERBOSE | re.DOTALL,
)


class Word(NamedTuple):
    text: str  # expansions stay as they are written
    literal: bool = True  # if not, bash may turn it into any number of other words
    harmless: bool = True  # expanding it runs nothing and assigns nothing


def read_word(source: str) -> Word:
    parts: list[tuple[str | None, str]] = []
    for match in _UNQUOTED.finditer(source):
        inner = _QUOTED.finditer(match["double"]) if match.lastgroup == "double" else (match,)
        parts += ((each.lastgroup, each[each.lastgroup or 0]) for each in inner)
    text = "".join(
        _unescaped(part) if kind == "ansi" else part for kind, part in parts if kind != "translated"
    )
    kinds = {kind for kind, _ in parts}
    harmless = not kinds & {"other", "ansi", "translated"}
    if "$" in source and ("expands", "{") in parts:
        harmless = False  # braces expand first, and can join the pieces of a substitution
    expands = "expands" in kinds
    if expands and {part for kind, part in parts if kind == "expands"} == {"~"}:
        expands = bool(re.search(r"(?:^|[=:])~", source))  # not in `HEAD~1`
    return Word(text, harmless and not expands, harmless)


def _unescaped(text: str) -> str:
    """Close enough to `$'...'` for a deny rule to see through it. Such a word is never trusted."""
    return re.sub(r"\\(?:x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{1,4})|([0-7]{1,3}))", _character, text)


def _character(match: re.Match[str]) -> str:
    return chr(int(match[3], 8) if match[3] else int(match[1] or match[2], 16))
