"""One file's statements, on CPython's tree, and what the names in them refer to."""

import ast
from functools import cached_property
from typing import NamedTuple

from b4c.analysis.known import BUILTINS
from b4c.analysis.modules import Modules
from b4c.analysis.report import Place
from b4c.analysis.values import AppModule, External
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

from .scopes import Function as Function
from .scopes import scopes_of

_MAX_HOPS = 20  # through aliases and imports, which can form a cycle


class Definition(NamedTuple):
    """In the app's own code: a function, a class, a parameter, or the expression that a name was given."""

    body: "Body"
    node: ast.AST


# A dotted name from outside the app, such as `time.sleep` or `builtins.open`. None if it cannot be known.
Referent = str | Definition | AppModule | None


class Bodies:
    """One unit's view of the app's files. Each file that it opens becomes a dependency of its report."""

    def __init__(self, modules: Modules) -> None:
        self.modules = modules
        self._opened: dict[str, Body] = {}

    def open(self, file: str) -> "Body":
        if file not in self._opened:
            self._opened[file] = Body(self, file, self.modules.source(file).text)
        return self._opened[file]


class Body:
    """A file that is broken, or too large to parse whole, has no text, and so nothing is known of it."""

    def __init__(self, bodies: Bodies, file: str, text: str) -> None:
        self.bodies, self.file, self.text = bodies, file, text
        self._scopes = scopes = scopes_of(file, text)
        self.ancestors, self.scope_of, self.bindings = scopes.ancestors, scopes.scope_of, scopes.bindings
        self.uses, self.reads, self.graft = scopes.uses, scopes.reads, scopes.graft
        self._resolved: dict[ast.AST, Referent] = {}

    @property
    def tree(self) -> ast.Module:
        return self._scopes.tree

    @property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """Its keys are all the file's nodes, outer ones first."""
        return self._scopes.parents

    def resolve(self, node: ast.AST, hops: int = 0) -> Referent:
        """Follows a name or an attribute through imports and plain assignments. Any other node is itself.

        A name that is bound in several ways is unknown. That an object is changed in place is not noticed.
        """
        if hops == 0:  # every reader asks about every call
            if node not in self._resolved:
                self._resolved[node] = self.resolve(node, 1)
            return self._resolved[node]
        if hops > _MAX_HOPS:
            return None
        if isinstance(node, ast.Attribute):
            return self._attribute(self.resolve(node.value, hops + 1), node.attr, hops)
        if not isinstance(node, ast.Name):
            return Definition(self, node)
        if found := self.bindings(node.id, node):
            return self._bound(found, hops)
        is_open = (self.tree, "*") in self._scopes.bound
        return f"builtins.{node.id}" if node.id in BUILTINS and not is_open else None

    def exported(self, name: str) -> Referent:
        """What the name refers to at the top of the module."""
        found = self.bindings(name, self.tree)
        return self._bound(found, 0) if found else None

    def text_of(self, node: ast.AST) -> str | None:
        """The string, if it is a literal or a name for one."""
        match self.resolve(node):
            case Definition(_, ast.Constant(str(text))):
                return text
        return None

    def place(self, node: ast.expr | ast.stmt | ast.arg | ast.keyword | ast.alias) -> Place:
        line = self._lines[node.lineno - 1].encode()  # ast counts columns in UTF-8 bytes
        end = node.end_col_offset if node.end_lineno == node.lineno else len(line)
        before, inside = line[: node.col_offset], line[node.col_offset : end]
        return Place(self.file, node.lineno, len(before.decode()) + 1, len(inside.decode()))

    def diagnostic(
        self,
        code: Code,
        node: ast.expr | ast.stmt | ast.arg | ast.keyword | ast.alias,
        message: str,
        hint: str,
    ) -> Diagnostic:
        return self.place(node).diagnostic(code, message, hint)

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    def _bound(self, nodes: list[ast.AST], hops: int) -> Referent:
        if all(isinstance(each, ast.alias) for each in nodes):  # as in `import a.b` with `import a.c`
            imported = {self._imported(each, hops) for each in nodes if isinstance(each, ast.alias)}
            return imported.pop() if len(imported) == 1 else None
        if len(nodes) > 1:
            return None
        if isinstance(node := nodes[0], Function | ast.ClassDef | ast.arg):
            return Definition(self, node)
        parent = self.parents[node]
        if isinstance(parent, ast.Assign | ast.AnnAssign | ast.NamedExpr) and parent.value:
            return self.resolve(parent.value, hops + 1)
        return None

    def _imported(self, alias: ast.alias, hops: int) -> Referent:
        statement = self.parents[alias]
        if isinstance(statement, ast.ImportFrom):
            return self._attribute(self._module(statement.level, statement.module or ""), alias.name, hops)
        return self._module(0, alias.name if alias.asname else alias.name.partition(".")[0])

    def _module(self, level: int, dotted: str) -> Referent:
        found = self.bodies.modules.find(self.file, level, dotted)
        return found.name if isinstance(found, External) else found if isinstance(found, AppModule) else None

    def _attribute(self, owner: Referent, name: str, hops: int) -> Referent:
        if isinstance(owner, str):
            return f"{owner}.{name}"
        if not isinstance(owner, AppModule) or hops > _MAX_HOPS:
            return None
        body = self.bodies.open(owner.file) if owner.file else self
        if body is not self and (found := body._scopes.bound.get((body.tree, name))):
            return body._bound(found, hops + 1) or self.bodies.modules.submodule(owner, name)
        return self.bodies.modules.submodule(owner, name)
