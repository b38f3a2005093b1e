"""Digests of code that cannot be evaluated, by which `b4c diff` tells whether it has changed.

A digest covers an expression and all the app's code that it can use. Comments, docstrings, layout and the
names of files do not count.
"""

import ast
import hashlib
import tokenize
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from .bodies.body import Bodies, Body, Definition, Function
from .modules import Modules
from .values import AppModule, External

_MAX_HOPS = 20  # through aliases and imports, which can form a cycle
_MUTATORS = frozenset(
    {"add", "append", "clear", "discard", "extend", "insert", "pop", "remove", "setdefault", "update"}
)


class _Global(NamedTuple):
    body: Body
    name: str


# A string is a dotted name from outside the app.
_Home = _Global | AppModule | str | None


class Cursor(NamedTuple):
    """The code that gives a value. If it is not `exact`, the value is some part of what that code gives."""

    code: tuple[Definition, ...]
    changers: tuple[Definition, ...] = ()  # statements that may change the value in place
    exact: bool = True


class _Sources(Bodies):
    """Reads files whatever their size, and without libcst."""

    def __init__(self, root: str, modules: Modules) -> None:
        super().__init__(modules)
        self._root = root

    def open(self, file: str) -> Body:
        if file not in self._opened:
            path = f"{self._root}/{file}"
            try:
                with tokenize.open(path) as source:
                    body = Body(self, file, source.read())
                _normalise(body.tree)
            except (SyntaxError, ValueError, RecursionError, MemoryError):
                with open(path, "rb") as raw:  # it stands for any name, and changes with its bytes
                    body = Body(self, file, f"from _{hashlib.sha256(raw.read()).hexdigest()} import *")
            self._opened[file] = body
        return self._opened[file]


class Fingerprints:
    def __init__(self, root: str, modules: Modules, files: Iterable[str], data: Callable[[str], str]) -> None:
        """`data` gives the digest of a data file by name. Code that spells the name depends on the file."""
        self._sources, self._modules, self._data = _Sources(root, modules), modules, data
        self._read = cache(self._read_code)
        self._changers: dict[_Home, list[Definition]] = defaultdict(list)
        for body in map(self._sources.open, files):
            for statement in body.tree.body:
                for home in {self._owner(body, each) for each in _changed_by(statement)}:
                    if isinstance(home, _Global):
                        self._changers[home].append(Definition(body, statement))

    def module(self, file: str) -> Cursor:
        body = self._sources.open(file)
        return Cursor((Definition(body, body.tree),), exact=False)

    def export(self, file: str, name: str) -> Cursor:
        return self._at(self._follow(_Global(self._sources.open(file), name)), (), 0) or self.module(file)

    def binds(self, file: str, name: str) -> bool:
        body = self._sources.open(file)
        return bool(body.bindings(name, body.tree))

    def step(self, cursor: Cursor, key: object) -> Cursor:
        """To a keyword of a call, an item of a container, a field of a class or a parameter's type."""
        if not cursor.exact:
            return cursor
        ((body, node),) = cursor.code
        found: list[ast.AST] = []
        match node:
            case ast.Call(function, _, keywords) if self._is_b4run(body, function):
                found = [each.value for each in keywords if each.arg == key]
                if not found:
                    spreads = (Definition(body, each.value) for each in keywords if each.arg is None)
                    return Cursor(tuple(spreads), cursor.changers, exact=False)
            case ast.Dict(keys, values) if all(isinstance(each, ast.Constant) for each in keys):
                found = [v for k, v in zip(keys, values, strict=True) if getattr(k, "value", None) == key]
            case ast.List(items) | ast.Tuple(items) if isinstance(key, int):
                found = [] if any(type(each) is ast.Starred for each in items) else [*items[key : key + 1]]
            case ast.ClassDef():
                fields = (each for each in node.body if isinstance(each, ast.AnnAssign))
                found = [each for each in fields if getattr(each.target, "id", None) == key]
            case ast.FunctionDef(args=given) | ast.AsyncFunctionDef(args=given):
                named = enumerate((*given.posonlyargs, *given.args, *given.kwonlyargs))
                found = [each.annotation or each for at, each in named if key in (at, each.arg)]
        if not found:
            return cursor._replace(exact=False)
        return self._settle(body, found[-1], cursor.changers, 0)

    def at(self, body: Body, node: ast.AST) -> Cursor:
        return self._settle(body, node, (), 0)

    def outside_name(self, body: Body, node: ast.AST) -> str | None:
        """The dotted name, if the code names something from outside the app."""
        return home if isinstance(home := self._home(body, node), str) else None

    def uses(self, code: Definition) -> list[Definition]:
        """The app's statements that this code names itself."""
        return self._read(code)[1]

    def used(self, cursor: Cursor) -> Iterator[Definition]:
        """The cursor's code, and all the app's code that it can use."""
        pending = [*cursor.code, *cursor.changers]
        seen = set(pending)
        while pending:
            yield (code := pending.pop())
            uses = self.uses(code)
            pending += [each for each in uses if each not in seen]
            seen.update(uses)

    def digest(self, cursor: Cursor) -> str:
        return hashlib.sha256(b"".join(self._read(each)[0] for each in self.used(cursor))).hexdigest()

    def digest_with_locals(self, cursor: Cursor) -> str:
        """With the assignments of the function's own variables, which a digest of a part of it lacks."""
        digests = [self.digest(cursor)]
        for body, code in cursor.code:
            for name in (each for each in ast.walk(code) if isinstance(each, ast.Name)):
                for bound in body.bindings(name.id, name):
                    if isinstance(statement := body.parents.get(bound), ast.Assign | ast.AnnAssign):
                        digests.append(self.digest(self.at(body, statement)))
        return "".join(digests)

    def _is_b4run(self, body: Body, function: ast.expr) -> bool:
        home = self._home(body, function)
        return isinstance(home, str) and home.startswith("b4run.")

    def _settle(self, body: Body, node: ast.AST, changers: tuple[Definition, ...], hops: int) -> Cursor:
        """Follows a name to what it was given."""
        found = self._at(self._home(body, node), changers, hops) if hops < _MAX_HOPS else None
        return found or Cursor((Definition(body, node),), changers)

    def _at(self, home: _Home, changers: tuple[Definition, ...], hops: int) -> Cursor | None:
        if not (isinstance(home, _Global) and (statements := self._binders(home))):
            return None
        changers = (*changers, *self._changers.get(home, ()))
        match statements:
            case [
                Definition(body, ast.Assign([ast.Name()], value) | ast.AnnAssign(value=ast.expr() as value))
            ]:
                return self._settle(body, value, changers, hops + 1)
        return Cursor(tuple(statements), changers, exact=len(statements) == 1)

    def _binders(self, home: _Global) -> list[Definition]:
        """The module's statements that bind the name."""
        body = home.body
        nodes = body.bindings(home.name, body.tree) or body.bindings("*", body.tree)
        tops = dict.fromkeys([each, *body.ancestors(each)][-2] for each in nodes)
        return [Definition(body, each) for each in sorted(tops, key=lambda each: getattr(each, "lineno", 0))]

    def _read_code(self, code: Definition) -> tuple[bytes, list[Definition]]:
        """The digest of this code alone, and the statements that it uses."""
        body, root = code
        try:
            parts = [ast.dump(root)]
        except RecursionError:
            parts = [body.text]
        homes: list[_Home] = []
        pending = [root]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.alias):
                homes.append(self._imported(body, node))
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                parts.append(self._data(node.value.rpartition("/")[2]))
            elif home := self._home(body, node):
                homes.append(home)
            else:
                pending += ast.iter_child_nodes(node)
        uses: list[Definition] = []
        for home in dict.fromkeys(homes):
            if isinstance(home, _Global):
                uses += (*self._binders(home), *self._changers.get(home, ()))
            elif isinstance(home, AppModule) and home.file:
                uses += self.module(home.file).code
            elif isinstance(home, str):
                parts.append(home)
        return hashlib.sha256(repr(parts).encode(errors="replace")).digest(), [*dict.fromkeys(uses)]

    def _home(self, body: Body, node: ast.AST, hops: int = 0) -> _Home:
        """What a name, or an attribute of a module, refers to. None for a local and for any other code."""
        if isinstance(node, ast.Attribute) and hops < _MAX_HOPS:
            return self._member(self._home(body, node.value, hops + 1), node.attr, hops)
        if not isinstance(node, ast.Name):
            return None
        found = body.bindings(node.id, node)
        if found and found is not body.bindings(node.id, body.tree):
            return self._imported(body, found[0]) if isinstance(found[0], ast.alias) else None
        return self._follow(_Global(body, node.id), hops)

    def _follow(self, home: _Global, hops: int = 0) -> _Home:
        found = home.body.bindings(home.name, home.body.tree)
        if found and hops < _MAX_HOPS:
            imported = {
                self._imported(home.body, e, hops + 1) if type(e) is ast.alias else home for e in found
            }
            return imported.pop() if len(imported) == 1 else home
        return home

    def _imported(self, body: Body, alias: ast.alias, hops: int = 0) -> _Home:
        statement = body.parents[alias]
        if isinstance(statement, ast.ImportFrom):
            module = self._module(body, statement.level, statement.module or "")
            return module if alias.name == "*" else self._member(module, alias.name, hops)
        return self._module(body, 0, alias.name if alias.asname else alias.name.partition(".")[0])

    def _module(self, body: Body, level: int, dotted: str) -> _Home:
        found = self._modules.find(body.file, level, dotted)
        return (
            found if isinstance(found, AppModule) else found.name if isinstance(found, External) else dotted
        )

    def _member(self, owner: _Home, name: str, hops: int) -> _Home:
        if not isinstance(owner, AppModule):
            return f"{owner}.{name}" if isinstance(owner, str) else None
        submodule = self._modules.submodule(owner, name)
        if not owner.file:
            return submodule
        body = self._sources.open(owner.file)
        if not body.bindings(name, body.tree):
            return submodule or owner
        found = self._follow(_Global(body, name), hops + 1)
        # `from . import name` in a package's `__init__.py` leads back to itself.
        is_import = all(type(each) is ast.alias for each in body.bindings(name, body.tree))
        return submodule if submodule and is_import and found == (body, name) else found

    def _owner(self, body: Body, node: ast.AST) -> _Home:
        """The global that holds what this expression gives: `A` for `A["x"].y`, also through an alias."""
        for _ in range(_MAX_HOPS):
            home = self._home(body, node)
            if isinstance(home, _Global):
                match self._binders(home):
                    case [
                        Definition(
                            body, ast.Assign(value=ast.Name() | ast.Attribute() | ast.Subscript() as node)
                        )
                    ]:
                        if isinstance(self._home(body, node), str | AppModule):
                            return home
                        continue
                return home
            if isinstance(node, ast.Attribute | ast.Subscript):
                node = node.value
            elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
                node = node.func.value
            else:
                break
        return None


def _changed_by(statement: ast.stmt) -> Iterator[ast.expr]:
    """The expressions whose values the statement may change in place."""
    is_definition = isinstance(statement, Function | ast.ClassDef)
    for node in ast.walk(statement):
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                yield node
            case ast.Call(ast.Attribute(value, name)) if name in _MUTATORS:
                yield value
            case ast.Expr(ast.Call(function, arguments, keywords)) if not is_definition:
                yield from (*arguments, *(each.value for each in keywords))
                if isinstance(function, ast.Attribute):
                    yield function.value
    for decorator in getattr(statement, "decorator_list", ()):  # `@rules.add` registers the function
        if isinstance(called := getattr(decorator, "func", decorator), ast.Attribute):
            yield called.value


def _normalise(tree: ast.Module) -> None:
    """Drops the docstrings, and sorts the keywords of calls."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | Function | ast.ClassDef) and ast.get_docstring(node) is not None:
            del node.body[0]
        elif isinstance(node, ast.Call):
            node.keywords.sort(key=lambda each: each.arg or "")
