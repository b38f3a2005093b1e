"""Evaluates expressions to `values`. One evaluator serves one unit, so units cannot affect each other."""

from collections.abc import Iterable

from . import constants, enums, known, typeforms
from .change_table import ChangeTable
from .changes import Changes
from .classes import Classes
from .modules import Modules
from .namespaces import Namespaces
from .syntax import nodes
from .values import (
    AppClass,
    AppFunction,
    Applied,
    AppModule,
    Budget,
    Called,
    External,
    Forward,
    Member,
    Method,
    NamedAlias,
    Site,
    TooComplex,
    TypeVariable,
    Unknown,
    Value,
    why_unknown,
)

_MAX_DEPTH = 60  # keeps well within Python's recursion limit
_COMPUTED = Unknown("it depends on a computed value")


class Evaluator:
    def __init__(self, modules: Modules, table: ChangeTable | None = None) -> None:
        self.modules = modules
        self.budget = Budget()
        self.names = Namespaces(self)
        self.changes = Changes(self, table or ChangeTable())
        self.classes = Classes(self)
        self.members: dict[Value, dict[str, Member] | Unknown] = {}
        self._depth = 0

    def evaluate(self, node: nodes.Expr, place: Site) -> Value:
        if type(node) is nodes.Constant:
            return node.value
        if self._depth > _MAX_DEPTH:
            return Unknown("its definition is nested too deeply")
        self._depth += 1
        try:
            self.budget.spend()
            return self._evaluate(node, place)
        except TooComplex as error:
            if self._depth > 1:
                raise
            return Unknown(str(error))
        finally:
            self._depth -= 1

    def _evaluate(self, node: nodes.Expr, place: Site) -> Value:
        if isinstance(node, nodes.Identifier):
            return self.names.lookup(node.id, place)
        if isinstance(node, nodes.Subscript):
            return self._subscript(self.evaluate(node.base, place), self.evaluate(node.item, place), place)
        if isinstance(node, nodes.Display):
            return constants.collect(node.kind, self._items(node.items, place))
        if isinstance(node, nodes.FunctionCall):
            return self._call(node, place)
        if isinstance(node, nodes.Attribute):
            return self._dotted(node, place)
        if isinstance(node, nodes.Operation):
            return self._operation(node, place)
        if isinstance(node, nodes.DictDisplay):
            return self._dict(node, place)
        if isinstance(node, nodes.FString):
            parts = [
                part
                if isinstance(part, str)
                else constants.interpolate(self.evaluate(part.value, place), *part[1:])
                for part in node.parts
            ]
            return constants.operate("Add", ["", *parts], self.budget) if parts else ""
        return node if isinstance(node, nodes.Lambda) else _COMPUTED

    def define(self, definition: nodes.Definition, place: Site) -> Value:
        """The value that a statement gives its name."""
        if isinstance(definition, nodes.Function):
            return AppFunction(definition, self._with_type_parameters(definition, place))
        if isinstance(definition, nodes.Class):
            return AppClass(definition, self._with_type_parameters(definition, place))
        if isinstance(definition, nodes.TypeStatement):
            inside = self._with_type_parameters(definition, place)
            parameters = tuple(inside.type_parameters[one.name] for one in definition.type_parameters)
            return NamedAlias(definition.name, Forward(definition.value, inside), parameters, inside)
        assert not isinstance(definition, nodes.Imported | nodes.Deleted)
        return self.evaluate(definition, place)

    def body_of(self, cls: AppClass) -> Site:
        return cls.place._replace(cls=cls)

    def attribute(self, owner: Value, name: str) -> Value:
        if isinstance(owner, External):
            found = known.member(owner.name, name)
            return constants.NAMED.get(found.name, found)
        if isinstance(owner, AppModule):
            return self.names.attribute(owner, name)
        if isinstance(owner, Member) and name in ("name", "value"):
            return getattr(owner, name)
        if enums.is_enum(self, owner):
            members = enums.members_of(self, owner)
            return members if isinstance(members, Unknown) else members.get(name, _COMPUTED)
        if isinstance(owner, AppClass):
            return self.classes.attribute(owner, name)
        if isinstance(owner, Unknown) and not isinstance(owner, Method):
            return owner
        return Method(why_unknown(owner), owner, name)

    def _dotted(self, node: nodes.Attribute, place: Site) -> Value:
        root, path = node, [node.name]
        while isinstance(root.base, nodes.Attribute):
            root = root.base
            path.append(root.name)
        value = self.attribute(self.evaluate(node.base, place), node.name)
        if isinstance(root.base, nodes.Identifier) and not isinstance(value, External | Unknown | AppModule):
            changed = place.module.mutated.get(root.base.id, ())
            if root.name in changed or "__dict__" in changed:
                return Unknown(f"`{root.base.id}.{root.name}` is modified in {place.module.file}")
            if changer := self.changes.changer(place.module, root.base.id, value, tuple(reversed(path))):
                return Unknown(f"`{node.name}` may be modified in {changer}")
        return value

    def _with_type_parameters(
        self, node: nodes.Function | nodes.Class | nodes.TypeStatement, place: Site
    ) -> Site:
        for one in node.type_parameters:
            fallback = one.default or one.bound
            if isinstance(fallback, nodes.Display):
                fallback = nodes.Operation("BitOr", fallback.items)
            variable = TypeVariable(
                one.name, typeforms.ANY if fallback is None else Forward(fallback, place), place
            )
            place = place._replace(type_parameters={**place.type_parameters, one.name: variable})
        return place

    def _items(self, items: Iterable[nodes.Expr], place: Site) -> list[Value] | Unknown:
        values: list[Value] = []
        for item in items:
            if not isinstance(item, nodes.Starred):
                values.append(self.evaluate(item, place))
                continue
            spread = constants.iterated(self.evaluate(item.value, place))
            if not isinstance(spread, list | tuple | dict):  # a set has no order to rely on
                return Unknown(why_unknown(spread))
            self.budget.spend(len(spread))
            values += spread
        return values

    def _dict(self, node: nodes.DictDisplay, place: Site) -> Value:
        result: dict[Value, Value] = {}
        for key_node, value_node in node.pairs:
            value = self.evaluate(value_node, place)
            if key_node is None:
                if not isinstance(value, dict):
                    return Unknown(why_unknown(value))
                self.budget.spend(len(value))
                result |= value
            elif constants.is_key(key := self.evaluate(key_node, place)):
                result[key] = value
            else:
                return Unknown(why_unknown(key))
        return result

    def _operation(self, node: nodes.Operation, place: Site) -> Value:
        operands = [self.evaluate(operand, place) for operand in node.operands]
        if node.operator == "BitOr" and not any(
            isinstance(one, int | dict | set | frozenset) for one in operands
        ):
            return typeforms.union([typeforms.quoted(one, place) for one in operands], self.budget)
        return constants.operate(node.operator, operands, self.budget)

    def _subscript(self, base: Value, item: Value, place: Site) -> Value:
        if isinstance(base, External | AppClass | NamedAlias | Applied):
            if enums.is_enum(self, base):
                return self.attribute(base, item) if isinstance(item, str) else _COMPUTED
            return typeforms.subscript(base, item, place, self.budget)
        return constants.index(base, item)

    def _call(self, node: nodes.FunctionCall, place: Site) -> Value:
        function = self.evaluate(node.function, place)
        arguments = self._items(node.arguments, place)
        call = Called(function, () if isinstance(arguments, Unknown) else tuple(arguments), {}, place)
        call.open = isinstance(arguments, Unknown)
        for name, value_node in node.keywords:
            value = self.evaluate(value_node, place)
            if name is not None:
                call.keywords[name] = value
            elif isinstance(value, dict) and all(isinstance(key, str) for key in value):
                self.budget.spend(len(value))
                call.keywords |= value
            else:
                call.open = True
        if call.open:
            return call
        form = typeforms.construct(call)
        return constants.call(call, self.budget) if form is call else form
