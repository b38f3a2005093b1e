"""Turns diagnostics' anchors into lines and columns, and finds the lines to show."""

import ast
import contextlib
import io
import os
import re
import tokenize
import warnings
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

from b4c.diagnostics import HIDDEN, Anchor, Diagnostic
from b4c.key_shapes import Key, find_keys, without_keys
from b4run.contract.codes import Code

_LARGEST_FILE = 4 * 1024 * 1024
_MOST_KEYS = 20  # that each message is searched for
_IGNORE = re.compile(r"#\s*b4c:\s*ignore\[([^\]]*)\]")
# These foresee a failure at start-up, which a host that differs from the bundle's own may not have.
_PREDICTED = (Code.UNDEFINED_AT_START, Code.PACKAGE_AT_START, Code.GRAPH, Code.TYPE_CHECK)
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class SourceLines:
    def __init__(self, root: str, file: str) -> None:
        self.path = f"{root}/{file}"

    @cached_property
    def lines(self) -> list[str]:
        """Empty for a folder, or a file that is not text."""
        if not os.path.isfile(self.path):  # opening a pipe would wait for ever
            return []
        try:
            with open(self.path, "rb") as file:
                content = file.read(_LARGEST_FILE)
            encoding, _ = tokenize.detect_encoding(io.BytesIO(content).readline)
            text = io.TextIOWrapper(io.BytesIO(content), encoding, errors="replace").read()
        except (OSError, SyntaxError, LookupError, ValueError):
            return []
        return [] if "\0" in text else text.split("\n")

    @cached_property
    def _bindings(self) -> dict[str, ast.AST]:
        try:
            with warnings.catch_warnings(action="ignore"):
                return dict(_members(ast.parse("\n".join(self.lines))))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return {}

    @cached_property
    def _comments(self) -> dict[int, str]:
        """By line. In Python, text in a string that looks like a comment does not count."""
        if not self.path.endswith(".py"):
            return dict(enumerate(self.lines, 1))
        found = {}
        with contextlib.suppress(tokenize.TokenError, SyntaxError):
            for token in tokenize.generate_tokens(io.StringIO("\n".join(self.lines)).readline):
                if token.type == tokenize.COMMENT:
                    found[token.start[0]] = token.string
        return found

    @cached_property
    def _keys(self) -> dict[int, list[Key]]:
        """By line."""
        lines = self.lines if find_keys("\n".join(self.lines)) else []
        return {number: keys for number, line in enumerate(lines, 1) if (keys := find_keys(line))}

    def conceal(self, diagnostic: Diagnostic) -> Diagnostic:
        """Without its line if that holds a key, and without any key that its text quotes."""
        quoted = find_keys(f"{diagnostic.message}\n{diagnostic.hint}")
        on_line = self._keys.get(diagnostic.line, [])
        keys = [
            *quoted,
            *on_line[:_MOST_KEYS],
            *(each[0] for each in islice(self._keys.values(), _MOST_KEYS)),
        ]
        return diagnostic._replace(
            message=without_keys(diagnostic.message, keys),
            hint=without_keys(diagnostic.hint, keys),
            width=HIDDEN if on_line else diagnostic.width,
        )

    def ignores(self, diagnostic: Diagnostic) -> bool:
        """Whether its line says `# b4c: ignore[CODE]`. Most errors leave nothing to build, so they stay."""
        if diagnostic.is_error and diagnostic.code not in _PREDICTED:
            return False
        if "b4c:" not in "".join(self.lines[diagnostic.line - 1 : diagnostic.line]):
            return False
        listed = " ".join(_IGNORE.findall(self._comments.get(diagnostic.line, "")))
        return diagnostic.code.removeprefix("B4_") in re.findall(r"[EW]\d+", listed.upper())

    def place(self, anchor: Anchor) -> tuple[int, int, int]:
        """Line, column and width. The start of the file if the anchor leads nowhere."""
        if not anchor or not anchor[0]:
            return 1, 1, 0
        if not self.path.lower().endswith(".py"):
            if anchor[0] in self.lines:  # a lock mentions a package before that package's own entry
                return self.lines.index(anchor[0]) + 1, 1, len(anchor[0])
            found = ((n, line.find(anchor[0])) for n, line in enumerate(self.lines, 1) if anchor[0] in line)
            return next(((n, column + 1, len(anchor[0])) for n, column in found), (1, 1, 0))
        node = self._bindings.get(anchor[0])
        if node is None:
            return 1, 1, 0
        for step in anchor[1:]:
            if (inner := dict(_members(node)).get(step)) is None:
                break
            node = inner
        return self._span(node)

    def _span(self, node: ast.AST) -> tuple[int, int, int]:
        if isinstance(node, ast.Assign):
            node = node.targets[0]
        elif isinstance(node, _Entry):
            node = node.key
        assert isinstance(node, ast.stmt | ast.expr | ast.arg | ast.keyword | ast.alias)
        line = self.lines[node.lineno - 1].encode()  # ast counts columns in UTF-8 bytes
        start = len(line[: node.col_offset].decode(errors="ignore"))
        if isinstance(node, _Function | ast.ClassDef):
            column = self.lines[node.lineno - 1].find(f" {node.name}", start) + 1
            return node.lineno, column + 1, len(node.name)
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
        return node.lineno, start + 1, len(line[node.col_offset : end].decode(errors="ignore"))


class _Entry(ast.AST):
    """A dict's key with its value."""

    def __init__(self, key: ast.expr, value: ast.expr) -> None:
        self.key, self.value = key, value


def _members(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """What an anchor can step to from here. Of two with one name, the later wins, as in Python."""
    match node:
        case ast.Module() | ast.ClassDef():
            yield from _bound_in(node.body)
        case ast.FunctionDef(args=args) | ast.AsyncFunctionDef(args=args):
            every = (*args.posonlyargs, *args.args, args.vararg, *args.kwonlyargs, args.kwarg)
            yield from ((arg.arg, arg) for arg in every if arg)
        case ast.Assign() | ast.AnnAssign() | ast.keyword() | _Entry() if node.value:
            yield from _members(node.value)
        case ast.Call():
            yield from ((keyword.arg, keyword) for keyword in node.keywords if keyword.arg)
        case ast.Dict():
            for key, value in zip(node.keys, node.values, strict=True):
                if isinstance(key, ast.Constant):
                    yield str(key.value), _Entry(key, value)
        case ast.List() | ast.Tuple() | ast.Set():
            yield from ((str(item.value), item) for item in node.elts if isinstance(item, ast.Constant))


def _bound_in(body: list[ast.stmt]) -> Iterator[tuple[str, ast.AST]]:
    pending: list[ast.AST] = [*reversed(body)]
    while pending:
        match node := pending.pop():
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                yield name, node
            case ast.Assign(targets=targets):
                yield from ((target.id, node) for target in targets if isinstance(target, ast.Name))
            case ast.AnnAssign(target=ast.Name(id=name)):
                yield name, node
            case ast.Import(names=aliases) | ast.ImportFrom(names=aliases):
                yield from ((alias.asname or alias.name, alias) for alias in aliases)
            case ast.If() | ast.Try() | ast.ExceptHandler() | ast.With():
                pending += reversed(list(ast.iter_child_nodes(node)))


def locate_all(root: str, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Each diagnostic once, with its place, in the order of files and lines. Ignored ones are left out."""
    located = set()
    source = None
    for diagnostic in sorted(set(diagnostics), key=lambda each: each.file):
        if source is None or source.path != f"{root}/{diagnostic.file}":
            source = SourceLines(root, diagnostic.file)
        if diagnostic.line:
            diagnostic = diagnostic._replace(column=diagnostic.column or 1)
        else:
            line, column, width = source.place(diagnostic.anchor)
            diagnostic = diagnostic._replace(line=line, column=column, width=width)
        if not source.ignores(diagnostic):
            located.add(source.conceal(diagnostic))
    return sorted(located, key=lambda each: (each.file, each.line, each.column, each.code, each.message))
