"""A file's tree, and where each name in it is bound. It depends on no other file, so units share it."""

import ast
from collections.abc import Iterator
from functools import cached_property, lru_cache

Function = ast.FunctionDef | ast.AsyncFunctionDef
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


class _Parents(dict[ast.AST, ast.AST]):
    """Grafted nodes can be looked up but are not listed, so what one unit reads never depends on another."""

    def __init__(self) -> None:
        self.grafted: dict[ast.AST, ast.AST] = {}

    def __missing__(self, node: ast.AST) -> ast.AST:
        return self.grafted[node]


class Scopes:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def tree(self) -> ast.Module:
        return ast.parse(self.text)

    @cached_property
    def parents(self) -> _Parents:
        """Its keys are all the file's nodes, outer ones first."""
        found, nodes = _Parents(), list[ast.AST]([self.tree])
        for node in nodes:  # which grows meanwhile
            for child in ast.iter_child_nodes(node):
                if child._fields or isinstance(child, ast.stmt):  # not `Load` and the like, which are shared
                    found[child] = node
                    nodes.append(child)
        return found

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while parent := self.parents.get(node) or self.parents.grafted.get(node):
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
            found = self.bound.get((scope, name), [])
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
        found = self.bound.get((function, variable.arg))
        return self._uses.get(found[0], []) if found else []

    def graft(self, parsed: ast.expr, string: ast.expr) -> None:
        """Gives an annotation that was parsed from a string that string's scope and place."""
        self.parents.grafted[parsed] = self.parents[string]
        for node in ast.walk(parsed):
            ast.copy_location(node, string)
            self.parents.grafted.update(dict.fromkeys(ast.iter_child_nodes(node), node))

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
    def bound(self) -> dict[tuple[ast.AST, str], list[ast.AST]]:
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


@lru_cache(maxsize=48)  # each has at most 20,000 nodes, which take about 8 MB
def scopes_of(file: str, text: str) -> Scopes:
    return Scopes(text)
