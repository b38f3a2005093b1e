"""Reads an agent's `system_prompt` for the tools that it names."""

import ast
import bisect
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from b4c.analysis.report import Place, ToolMention, Unit
from b4c.analysis.tool_mentions import tool_mentions

from .body import Body, Definition

_MOST_PIECES = 500
_MOST_MENTIONS = 200
_LONGEST_PROMPT = 200_000
_ONE_LITERAL = re.compile(r'system_prompt="([^"\\\n]*)"[,)]')
_KEEP_THE_TEXT = ("textwrap.dedent", "inspect.cleandoc")


class _Piece(NamedTuple):
    text: str
    body: Body | None = None
    node: ast.Constant | None = None


_UNKNOWN = _Piece("\0")


def read_prompt(body: Body, unit: Unit) -> Iterator[ToolMention]:
    if unit.role != "entry" or not _may_name_a_tool(body.text) or not (prompt := _prompt(body)):
        return
    pieces = list(itertools.islice(_pieces(*prompt), _MOST_PIECES))
    starts = [0, *itertools.accumulate(len(each.text) for each in pieces)]
    if starts[-1] > _LONGEST_PROMPT:
        return
    seen: set[tuple[str, str]] = set()
    for name, offset, reading in tool_mentions("".join(each.text for each in pieces)):
        if (name, reading) not in seen and len(seen) < _MOST_MENTIONS:
            seen.add((name, reading))
            index = bisect.bisect_right(starts, offset) - 1
            yield ToolMention(name, _place(pieces[index], name, offset - starts[index]), reading)


def _may_name_a_tool(source: str) -> bool:
    """From the text alone, so that most files need not be parsed again."""
    if "system_prompt" not in source:
        return "agent" in source and "Agent(" not in source  # it is imported
    plain = _ONE_LITERAL.findall(source)
    return len(plain) < source.count("system_prompt") or any(any(tool_mentions(each)) for each in plain)


def _prompt(body: Body) -> Definition | None:
    # Any name at the top level of the file resolves as `agent` would there.
    match body.resolve(ast.Name("agent")):
        case Definition(home, ast.Call(func, _, keywords)):
            maker = home.resolve(func)
            if isinstance(maker, str) and maker.startswith("b4run.") and maker.endswith(".Agent"):
                given = {each.arg: each.value for each in keywords}
                if "system_prompt" in given and not _may_bring_tools(home, given):
                    return Definition(home, given["system_prompt"])
    return None


def _may_bring_tools(body: Body, given: dict[str | None, ast.expr]) -> bool:
    """A model can have tools of its own, such as its provider's web search."""
    for key in ("model", "model_options"):
        match body.resolve(given[key]) if key in given else None:
            case Definition(_, node) if re.search(r"\b(bind_)?tools\b|mcp_servers", ast.unparse(node)):
                return True
    return False


def _pieces(body: Body, node: ast.AST) -> Iterator[_Piece]:
    """At least one for each node, so that the caller's limit also bounds the work."""
    found = body.resolve(node)
    if not isinstance(found, Definition):
        yield _UNKNOWN
        return
    body, parts = found.body, None
    match found.node:
        case ast.Constant(str(text)) as constant:
            yield _Piece(text, body, constant)
            return
        case ast.JoinedStr(values):
            parts = values
        case ast.BinOp(left, ast.Add(), right):
            parts = [left, right]
        case ast.FormattedValue(value) | ast.BinOp(value, ast.Mod()) | ast.Lambda(_, value):
            parts = [value]
        case ast.Call(ast.Attribute(value, "format" | "strip" | "lstrip" | "rstrip")):
            parts = [value]
        case ast.Call(ast.Attribute(glue, "join"), [ast.List(items) | ast.Tuple(items)]):
            parts = [each for item in items for each in (glue, item)][1:]
        case ast.Call(func, [value]) if body.resolve(func) in _KEEP_THE_TEXT:
            parts = [value]
        case ast.FunctionDef() | ast.AsyncFunctionDef() if not found.node.decorator_list:
            if isinstance(last := found.node.body[-1], ast.Return) and last.value:
                parts = [last.value]
    if not parts:
        yield _UNKNOWN
    for part in parts or ():
        yield from _pieces(body, part)


def _place(piece: _Piece, name: str, offset: int) -> Place:
    """Escapes and adjacent literals shift the text, so the name is looked for in the source."""
    assert piece.body and piece.node
    whole = piece.body.place(piece.node)
    word = re.compile(rf"(?:(?<!\w)|(?<=\\[nt])){re.escape(name)}(?!\w)")
    earlier = len(word.findall(piece.text, 0, offset))
    lines = piece.body.text.split("\n")[whole.line - 1 : piece.node.end_lineno]
    places = (
        Place(whole.file, number, found.start() + 1, len(name))
        for number, line in enumerate(lines, whole.line)
        for found in word.finditer(line, whole.column - 1 if number == whole.line else 0)
    )
    return next(itertools.islice(places, earlier, None), whole)
