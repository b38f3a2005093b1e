"""One file as analysis sees it: libcst's reading of its declarations, or what is wrong with it."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import libcst as cst

from b4c.analysis.report import Import
from b4c.analysis.runtime_imports import imports_dynamically
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

from . import nodes
from .checking import Checked, Refused, check_source, try_each
from .outline import Outliner
from .statements import lower_module

_SHORT = 4_000  # characters; the trees of a whole batch are in memory together
_VALIDATE = cst.CSTNode.__post_init__
# With one of these, a module may have names that no statement binds.
_REFLECTION = ("globals(", "locals(", "vars(", "exec(", "modules[", "__path__", "global_enum", "(__name__,")


class ParsedFile(NamedTuple):
    module: nodes.Module | None
    imports: tuple[Import, ...] = ()
    error: Diagnostic | None = None
    size: int = 0
    names: str | None = None  # as in a `Report`
    imports_dynamically: bool = False
    text: str = ""  # empty if the file is too large or too deep to read its bodies
    unbound: frozenset[str] = frozenset()  # names that it may use, and does not bind at its top level


def read_source(root: str, file: str, newer_python: str | None) -> ParsedFile:
    try:
        checked = check_source(root, file, newer_python)
        return _summarize(checked, _lower(checked))
    except Refused as refusal:
        return ParsedFile(None, error=refusal.diagnostic._replace(file=file))


def read_checked(files: Mapping[str, Checked]) -> dict[str, ParsedFile]:
    """Leaves out those that fail. Short files are all parsed before any is lowered, which is quicker."""
    short = {file: each.parts[1] for file, each in files.items() if each.parts and len(each.text) < _SHORT}
    trees = try_each(short, lambda file: cst.parse_module(short[file]))
    return try_each(files, lambda file: _summarize(files[file], _lower(files[file], trees.get(file))))


def _summarize(checked: Checked, scope: nodes.LexicalScope) -> ParsedFile:
    text, module = checked.text, checked.module._replace(scope=scope)
    names = _names(module, text)
    return ParsedFile(
        module,
        checked.imports,
        None,
        len(text),
        names,
        imports_dynamically(text),
        text if checked.parts else "",
        frozenset() if names is None else checked.global_names.difference(names.split()),
    )


def _names(module: nodes.Module, text: str) -> str | None:
    bound = module.scope.bindings
    if module.dynamic or "*" in bound or "__getattr__" in bound or any(sign in text for sign in _REFLECTION):
        return None
    return " ".join([*bound, *sorted(module.unstable)])


@contextmanager
def without_validation() -> Iterator[None]:
    """libcst validates each node that it makes, which is a third of a parse. CPython has checked the file.

    Enter it once for many files, since a change to the base class clears Python's caches for every subclass.
    """
    nodes_class: Any = cst.CSTNode
    nodes_class.__post_init__ = lambda node: None
    try:
        yield
    finally:
        nodes_class.__post_init__ = _VALIDATE


def _lower(checked: Checked, tree: cst.Module | None = None) -> nodes.LexicalScope:
    refusals = (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError, RecursionError)
    if checked.parts:
        imports, rest = checked.parts
        try:
            return lower_module((tree or cst.parse_module(rest)).body, imports=imports)
        except refusals:
            pass  # libcst refuses a little valid Python, such as 3,000 adjacent strings
    text, pieces = checked.in_pieces or (checked.text, {})
    outliner = Outliner(pieces)

    def parse_piece(name: str) -> Sequence[cst.CSTNode] | None:
        source = outliner.outline_piece(name)
        return None if source is None else cst.parse_module(source).body

    try:
        return lower_module(cst.parse_module(outliner.outline(ast.parse(text).body)).body, parse_piece)
    except (*refusals, ValueError):
        hint = "Simplify its most unusual or most deeply nested statement."
        raise Refused(Code.LIMIT, "the file is valid Python, but b4c cannot parse it", hint) from None
