"""Checks that nothing in a class but its fields and config can bear on its schema."""

import inspect

from b4c.analysis.docstrings import encodable
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.syntax import nodes
from b4c.analysis.values import AppClass, Called, Value, callee_name, described, external_name

from .shape import Deferred, Json

_HOOKS = (
    "__get_",
    "__pydantic",
    "__init_subclass__",
    "__class_getitem__",
    "__modify_schema__",
    "__is_annotated",
)
_HARMLESS_DUNDERS = frozenset({"__hash__", "__match_args__", "__pydantic_config__", "__slots__", "__test__"})
_HARMLESS_DECORATORS = frozenset(
    {"abc.abstractmethod", "builtins.classmethod", "builtins.property", "builtins.staticmethod"}
    | {
        "contextlib.asynccontextmanager",
        "contextlib.contextmanager",
        "functools.cache",
        "functools.cached_property",
    }
    | {"functools.lru_cache", "typing.deprecated", "typing.final", "typing.overload", "typing.override"}
    | {"pydantic.computed_field", "pydantic.field_serializer", "pydantic.model_serializer"}
    | {"pydantic.model_validator", "pydantic.root_validator", "pydantic.validator"}
)


def description_of(cls: AppClass) -> Json:
    text = cls.node.docstring
    return {"description": inspect.cleandoc(encodable(text))} if text else {}


def is_plain_class(cls: AppClass, evaluator: Evaluator) -> bool:
    """Whether pydantic certainly knows nothing about the class, or about its instances."""
    lineage = evaluator.classes.lineage(cls)
    if lineage.unknown or lineage.outside:
        return False
    return not any(
        ancestor.node.decorators
        or ancestor.node.keywords
        or any(name.startswith((*_HOOKS, "__getattr", "__new__")) for name in ancestor.node.body.bindings)
        for ancestor in lineage.order
    )


def check_body(cls: AppClass, evaluator: Evaluator) -> None:
    body, label = cls.node.body, f"`{cls.node.name}`"
    if body.irregular:
        raise Deferred(f"the body of {label} has conditions, loops or calls")
    fields = {declaration.name for declaration in body.declarations}
    if len(fields) < len(body.declarations):
        raise Deferred(f"{label} declares a field twice")
    if dunder := next((name for name in sorted(fields) if name.startswith(_HOOKS)), None):
        raise Deferred(f"{label} declares `{dunder}`")
    orders = {declaration.order for declaration in body.declarations}
    for name, bindings in body.bindings.items():
        for binding in bindings:
            if binding.when == "type_checking" or binding.order in orders:
                continue
            if name in fields or (name.startswith(_HOOKS) and name not in _HARMLESS_DUNDERS):
                raise Deferred(f"{label} defines `{name}` in a way that can change its schema")
            if not _is_harmless(cls, binding, evaluator):
                raise Deferred(f"`{cls.node.name}.{name}` can change the schema")


def _is_harmless(cls: AppClass, binding: nodes.Binding, evaluator: Evaluator) -> bool:
    definition, name = binding.definition, binding.name
    if isinstance(definition, nodes.Function):
        place = evaluator.body_of(cls)._replace(order=binding.order)
        return all(
            (isinstance(one, nodes.Attribute) and one.base == nodes.Identifier(name))  # `@name.setter`
            or _is_harmless_decorator(evaluator.evaluate(one, place))
            for one in definition.decorators
        )
    if name in ("model_config", "Config", "__pydantic_config__"):
        return binding.when == "always"
    if isinstance(definition, nodes.Class | nodes.TypeStatement) or name in _HARMLESS_DUNDERS:
        return True
    value = evaluator.names.class_member(cls, name)
    return not name.endswith("__") and (
        described(value) is not None or callee_name(value) == "pydantic.PrivateAttr"
    )


def _is_harmless_decorator(decorator: Value) -> bool:
    if isinstance(decorator, Called) and callee_name(decorator) == "pydantic.field_validator":
        keywords = decorator.keywords
        known = not decorator.open and "json_schema_input_type" not in keywords
        return known and keywords.get("mode", "after") in ("before", "after", "wrap")
    return (callee_name(decorator) or external_name(decorator)) in _HARMLESS_DECORATORS
