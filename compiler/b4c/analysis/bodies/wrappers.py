"""Sees through the app's own small functions, such as `load(path)` or `require(name)`."""

import ast
from collections.abc import Callable, Iterator

from .body import Body, Definition, Function

Operand = Callable[[Body, ast.AST], ast.AST | None]


class Wrappers:
    """`operand` gives the expression that a node acts on, such as the path of an `open` call, or None."""

    def __init__(self, operand: Operand) -> None:
        self._operand = operand
        self._parameters: dict[ast.AST, set[str]] = {}

    def arguments(self, body: Body, call: ast.Call) -> Iterator[ast.expr]:
        """Those that the called function uses, unchanged, as an operand."""
        match body.resolve(call.func):
            case Definition(home, ast.FunctionDef() | ast.AsyncFunctionDef() as function):
                if function not in self._parameters:
                    self._parameters[function] = set(self._used(home, function))
                names = [each.arg for each in (*function.args.posonlyargs, *function.args.args)]
                given = [*zip(names, call.args, strict=False), *((k.arg, k.value) for k in call.keywords)]
                yield from (value for name, value in given if name in self._parameters[function])

    def _used(self, home: Body, function: Function) -> Iterator[str]:
        for node in ast.walk(function):
            match (operand := self._operand(home, node)) and home.resolve(operand):
                case Definition(_, ast.arg(name) as parameter) if parameter in home.parents:
                    if home.parents[parameter] is function.args:
                        yield name
