"""One file's statements, on CPython's tree, and what the names in them refer to."""

import ast
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from b4c.analysis.known import BUILTINS
from b4c.analysis.modules import Modules
from b4c.analysis.report import Place
from b4c.analysis.values import AppModule, External
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code

Function = ast.FunctionDef | ast.AsyncFunctionDef
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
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

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        """Its keys are all the file's nodes, outer ones first."""
        return {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while parent := self.parents.get(node):
            yield (node := parent)

    def scope_of(self, node: ast.AST) -> ast.AST:
        """The function, class, comprehension or module in which it is evaluated."""
        child = node
        for parent in self.ancestors(node):
            if isinstance(parent, _COMPREHENSIONS):
                return parent
            if isinstance(parent, ast.Lambda) and child is parent.body:
                return parent
            # A decorator, a default or an annotation belongs to the scope around the definition.
            if isinstance(parent, Function | ast.ClassDef) and isinstance(child, ast.stmt):
                return parent
            child = parent
        return self.tree

    def bindings(self, name: str, at: ast.AST) -> list[ast.AST]:
        """The nodes that bind the name, in the nearest scope around `at` that has any."""
        scope = first = self.scope_of(at)
        while True:
            is_visible = scope is first or not isinstance(scope, ast.ClassDef)
            found = self._bindings.get((scope, name), [])
            if (is_visible and found) or scope is self.tree:
                return found
            scope = self.scope_of(scope)

    def uses(self, name: str, at: ast.AST) -> list[ast.Name]:
        """Where the variable that the name means at `at` is read, in the order of the text."""
        found = self.bindings(name, at)
        return self._uses.get(found[0], []) if found else []

    def reads(self, variable: ast.Name | ast.arg) -> list[ast.Name]:
        """The `uses` of a parameter, or of the variable that the node names."""
        if isinstance(variable, ast.Name):
            return self.uses(variable.id, variable)
        function = self.parents[self.parents[variable]]
        found = self._bindings.get((function, variable.arg))
        return self._uses.get(found[0], []) if found else []

    def exported(self, name: str) -> Referent:
        """What the name refers to at the top of the module."""
        found = self.bindings(name, self.tree)
        return self._bound(found, 0) if found else None

    def graft(self, parsed: ast.expr, string: ast.expr) -> None:
        """Gives an annotation that was parsed from a string that string's scope and place."""
        self.parents[parsed] = self.parents[string]
        for node in ast.walk(parsed):
            ast.copy_location(node, string)
            self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))

    def resolve(self, node: ast.AST, hops: int = 0) -> Referent:
        """Follows a name or an attribute through imports and plain assignments. Any other node is itself.

        A name that is bound in several ways is unknown. That an object is changed in place is not noticed.
        """
        if hops > _MAX_HOPS:
            return None
        if isinstance(node, ast.Attribute):
            return self._attribute(self.resolve(node.value, hops + 1), node.attr, hops)
        if not isinstance(node, ast.Name):
            return Definition(self, node)
        if found := self.bindings(node.id, node):
            return self._bound(found, hops)
        is_open = (self.tree, "*") in self._bindings
        return f"builtins.{node.id}" if node.id in BUILTINS and not is_open else None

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
    def _uses(self) -> dict[ast.AST, list[ast.Name]]:
        """By the variable's first binding."""
        found: dict[ast.AST, list[ast.Name]] = {}
        names = (
            each for each in self.parents if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)
        )
        for name in sorted(names, key=lambda each: (each.lineno, each.col_offset)):
            for binding in self.bindings(name.id, name)[:1]:
                found.setdefault(binding, []).append(name)
        return found

    @cached_property
    def _lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def _bindings(self) -> dict[tuple[ast.AST, str], list[ast.AST]]:
        found: dict[tuple[ast.AST, str], list[ast.AST]] = {}
        outer: dict[tuple[ast.AST, str], bool] = {}  # whether it is `global`, and not `nonlocal`
        for node, parent in self.parents.items():
            match node:
                case ast.Name(name, ast.Store() | ast.Del()):
                    if isinstance(parent, ast.AnnAssign) and parent.value is None:
                        continue
                    scope = self.scope_of(node)
                    while isinstance(parent, ast.NamedExpr) and isinstance(scope, _COMPREHENSIONS):
                        scope = self.scope_of(scope)
                case ast.arg(name):
                    scope = self.parents[parent]
                case ast.alias():
                    name, scope = node.asname or node.name.partition(".")[0], self.scope_of(node)
                case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                    scope = self.scope_of(node)
                case (
                    ast.ExceptHandler(name=str(name))
                    | ast.MatchAs(name=str(name))
                    | ast.MatchStar(str(name))
                    | ast.MatchMapping(rest=str(name))
                ):
                    scope = self.scope_of(node)
                case ast.Global(names) | ast.Nonlocal(names):
                    outer |= {(self.scope_of(node), each): isinstance(node, ast.Global) for each in names}
                    continue
                case _:
                    continue
            found.setdefault((scope, name), []).append(node)
        for (scope, name), is_global in reversed(outer.items()):
            moved, home = found.pop((scope, name), []), self.scope_of(scope)
            while home is not self.tree and (is_global or (home, name) not in found):
                home = self.scope_of(home)
            found.setdefault((home, name), []).extend(moved)
        return found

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
        if body is not self and (found := body._bindings.get((body.tree, name))):
            return body._bound(found, hops + 1) or self.bodies.modules.submodule(owner, name)
        return self.bodies.modules.submodule(owner, name)
