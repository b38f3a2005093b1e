"""Cuts a large file into pieces that are parsed one at a time.

CPython's parser needs up to 900 bytes for each byte of source, and libcst more. So each long run of
statements, or of items between brackets, is cut out and replaced with a name. Whoever meets that name in a
tree parses the piece then, and drops it afterwards. Every piece keeps its line numbers.
"""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

_PREFIX = "__b4_piece_"
_STATEMENT_TOKENS = 10_000
_ITEM_TOKENS = 60_000  # an expression this long is opaque to analysis in any case
_TOKEN = re.compile(
    r"""(?P<skip>\#[^\n]*+|\\\n)
    |'''(?:[^'\\]++|\\.|'(?!''))*+'''|\"\"\"(?:[^"\\]++|\\.|"(?!""))*+\"\"\"
    |'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+"
    |async[ \t]++\w++|\w++|[=!<>:]=|\*\*|[^ \t\f]""",
    re.VERBOSE | re.DOTALL,
)
_CLAUSES = frozenset({"elif", "else", "except", "finally"})
# The brackets of these statements may hold parameters, patterns or names, which are not expressions.
_NOT_ITEMS = frozenset({"async def", "case", "class", "def", "del", "from", "type"})
_HEADERS = {
    "async def": "async def _():",
    "def": "def _():",
    "class": "class _:",
    "match": "match _:",
    **dict.fromkeys(("async for", "for", "while"), "while _:"),
}


class Piece(NamedTuple):
    text: str
    line: int
    headers: tuple[str, ...] | None  # stand-ins for the blocks around statements; None for items

    @property
    def source(self) -> str:
        headers = self.headers or ()
        return "\n" * (self.line - 1 - len(headers)) + "".join(headers) + self.text

    def parse(self) -> list[Any]:
        """The statements, the cases of a `match`, or the expressions."""
        body: Any = ast.parse(self.source).body
        if self.headers is None:
            display = body[0].value
            if isinstance(display, ast.Dict):
                return [*filter(None, display.keys), *display.values]
            return list(display.elts)
        for _ in self.headers:
            body = body[0].cases if isinstance(body[0], ast.Match) else body[0].body
        return list(body)


Pieces = Mapping[str, Piece]


def statements_at(node: ast.AST, pieces: Pieces) -> str | None:
    """The name of the piece that this statement stands for, if any."""
    if type(node) is ast.Expr and type(node.value) is ast.Name and node.value.id in pieces:
        return node.value.id
    return None


def cut(text: str) -> tuple[str, Pieces]:
    """What is left of the text, and the pieces by name. Parsing them may fail even if the text is valid."""
    if _PREFIX in text:
        return text, {}
    cutter = _Cutter(text)
    cutter.scan()
    return "".join(cutter.kept), cutter.pieces


@dataclass(slots=True)
class _Run:
    """The statements of a block or of one line, or the items of a bracket."""

    opener: str  # the bracket, or the block's indentation
    can_cut: bool
    headers: tuple[str, ...] | None = None
    start: tuple[int, int, int] | None = None  # the index in `kept`, the line and the tokens before it
    word: str = ""  # the first of the block's latest line
    is_dict: bool = False
    lambdas: int = 0  # whose parameters have not ended


@dataclass
class _Cutter:
    text: str
    kept: list[str] = field(default_factory=list)
    pieces: dict[str, Piece] = field(default_factory=dict)
    _copied: int = 0  # how much of the text has gone to `kept`
    _line: int = 1  # at that place
    _tokens: int = 0  # that have not been cut out

    def scan(self) -> None:
        blocks, brackets = [_Run("", True, ())], list[_Run]()
        line_start: int | None = 0
        previous, before_line = "", 0
        line: _Run | None = None
        for match in _TOKEN.finditer(self.text):
            if match.lastgroup:
                continue
            token = match[0]
            if token == "\n":
                line_start = None if brackets else match.end()
                continue
            if line_start is not None:
                indent = self.text[line_start : match.start()]
                if not self._begin_line(blocks, line_start, indent, " ".join(token.split())):
                    break
                line_start, line, before_line = None, None, self._tokens
            self._tokens += 1
            if token in ("(", "[", "{"):
                brackets.append(_Run(token, blocks[-1].word not in _NOT_ITEMS))
            elif brackets and token in (")", "]", "}"):
                ended = brackets.pop()
                # Many short brackets can make one statement long, as in `[...] + [...] + ...`.
                is_long = self._tokens - before_line > 2 * _ITEM_TOKENS
                if is_long and ended.can_cut and ended.start and self._tokens - ended.start[2] > 1:
                    self._cut(ended, match.start())
            elif brackets:
                self._in_bracket(brackets[-1], token, previous, match.end())
            elif token == ";":
                line = line or _Run(blocks[-1].opener, True, blocks[-1].headers, word=";")
                self._boundary(line, match.end(), _STATEMENT_TOKENS)
            previous = token
        self._copy(len(self.text))

    def _begin_line(self, blocks: list[_Run], at: int, indent: str, word: str) -> bool:
        """False if the indentation is not understood."""
        while len(indent) < len(blocks[-1].opener):
            ended = blocks.pop()
            if word in _CLAUSES and ended.start:  # many clauses can make one statement long
                outer = blocks[-1].start
                if self._tokens - (outer[2] if outer else 0) > _STATEMENT_TOKENS:
                    self._cut(ended, at)
        block = blocks[-1]
        if indent == block.opener:
            # The first statement stays, since it may be a docstring.
            if block.word not in ("", "@") and word not in _CLAUSES:
                self._boundary(block, at, _STATEMENT_TOKENS)
        elif indent.startswith(block.opener) and indent.isspace():
            header = f"{block.opener}{_HEADERS.get(block.word, 'if _:')}\n"
            block = _Run(indent, True, (*(block.headers or ()), header))
            blocks.append(block)
        else:
            return False
        block.word = word
        return True

    def _in_bracket(self, run: _Run, token: str, previous: str, end: int) -> None:
        if token == "lambda":
            run.lambdas += 1
        elif run.lambdas:
            run.lambdas -= token == ":"
        elif token == ",":
            if run.can_cut:
                self._boundary(run, end, _ITEM_TOKENS)
        elif token == ":" or (token == "**" and previous in (",", "(", "{")):
            run.is_dict = True
            run.can_cut &= run.opener == "{"
        elif token in ("=", "as", "for", "yield") or token.startswith("async "):
            run.can_cut = False

    def _boundary(self, run: _Run, at: int, most: int) -> None:
        """Between two statements or items."""
        if run.start and self._tokens - run.start[2] > most:
            self._cut(run, at)
        if not run.start:
            self._copy(at)
            run.start = (len(self.kept), self._line, self._tokens)

    def _cut(self, run: _Run, at: int) -> None:
        assert run.start
        self._copy(at)
        index, line, self._tokens = run.start
        text, name = "".join(self.kept[index:]), f"{_PREFIX}{len(self.pieces)}__"
        newline = "\n"
        if run.word == ";":
            stand_in, text, newline = f"{name};", run.opener + text.lstrip(), "\\\n"
        elif run.headers and run.headers[-1].strip() == _HEADERS["match"]:
            stand_in = f"{run.opener}case _ if {name}: pass"
        elif run.headers is not None:
            stand_in = run.opener + name
        elif run.is_dict:
            stand_in, text = f"{name}: 0,", f"{{{text}}}"
        else:
            stand_in, text = f"{name},", f"[{text}]"
        self.pieces[name] = Piece(text, line, run.headers)
        self.kept[index:] = [stand_in + newline * (self._line - line)]
        run.start = None

    def _copy(self, end: int) -> None:
        self.kept.append(self.text[self._copied : end])
        self._line += self.kept[-1].count("\n")
        self._copied = end
