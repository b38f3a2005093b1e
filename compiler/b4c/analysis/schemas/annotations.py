"""Evaluates an annotation to a type with no forward references left in it."""

from collections.abc import Iterator

from b4c.analysis import typeforms
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.syntax import nodes
from b4c.analysis.values import (
    END,
    AppClass,
    AppFunction,
    Applied,
    Called,
    Forward,
    Missing,
    NamedAlias,
    Site,
    TooComplex,
    TypeVariable,
    Unknown,
    Value,
    external_name,
    identity,
)

_MAX_DEPTH = 30


def parameter_type(evaluator: Evaluator, function: AppFunction, parameter: nodes.Parameter) -> Value:
    if parameter.annotation is None:
        return typeforms.ANY
    module, _, anchor, _, lazy, type_parameters = function.place
    later = Site(module, END, anchor, None, lazy, type_parameters)
    value = evaluator.evaluate(parameter.annotation, later if later.module.postponed else function.place)
    try:
        return resolve(evaluator, typeforms.quoted(value, later), later)
    except TooComplex as error:
        return Unknown(str(error))


def field_type(
    evaluator: Evaluator, cls: AppClass, declaration: nodes.Declaration, heir: AppClass | None = None
) -> Value:
    """`heir` is a subclass in whose module pydantic evaluates the names that are quoted inside the type."""
    # In `name: annotation = value`, Python assigns before it evaluates the annotation.
    module, _, anchor, _, _, type_parameters = cls.place
    place = Site(module, declaration.order + 1, anchor, cls, module.postponed, type_parameters)
    annotation = declaration.annotation
    if isinstance(annotation, nodes.Subscript):
        base = evaluator.evaluate(annotation.base, place)
        if external_name(base) == "typing.ClassVar":
            return base  # what is inside is never needed, so it must not be imported
    value = typeforms.quoted(evaluator.evaluate(annotation, place), place)
    moved = (
        heir and heir.place.module is not place.module and not isinstance(value, Forward) and not place.lazy
    )
    return resolve(evaluator, value, heir.place if heir and moved else place)


def resolve(evaluator: Evaluator, value: Value, user: Site, depth: int = 0) -> Value:
    """Pydantic evaluates quoted names where a type is used, which may not be where it was written."""
    evaluator.budget.spend()
    if not isinstance(value, Applied | Forward):
        return value
    if depth > _MAX_DEPTH:
        return Unknown("a type alias is recursive or very deep")
    if isinstance(value, Applied):
        before = typeforms.type_arguments(value)
        after = tuple(resolve(evaluator, argument, user, depth + 1) for argument in before)
        unchanged = all(old is new for old, new in zip(before, after, strict=True))
        return value if unchanged else typeforms.rebuild(value, after, evaluator.budget)
    if value.expression is None:
        return Missing("a quoted annotation is not an expression", "", ())
    found = evaluator.evaluate(value.expression, user._replace(lazy=True))
    if value.place.module is not user.module:
        meant = evaluator.evaluate(value.expression, value.place._replace(lazy=True))
        if identity(found, evaluator.budget) != identity(meant, evaluator.budget):
            return Unknown(f"a name quoted in {value.place.module.file} is used in {user.module.file}")
    return resolve(evaluator, typeforms.quoted(found, user), user, depth + 1)


def visit_reachable(evaluator: Evaluator, roots: list[Value]) -> None:
    """Evaluates every annotation that `roots` lead to, so that their late imports are noted."""
    seen: set[Value] = set()
    while roots:
        value = roots.pop()
        evaluator.budget.spend()
        if isinstance(value, Applied):
            roots += [value.origin, *typeforms.type_arguments(value)]
        elif isinstance(value, AppClass | NamedAlias | TypeVariable | Called) and value not in seen:
            seen.add(value)
            roots += _parts(evaluator, value)


def _parts(evaluator: Evaluator, value: AppClass | NamedAlias | TypeVariable | Called) -> Iterator[Value]:
    if isinstance(value, AppClass):
        for base in evaluator.classes.lineage(value).bases:
            yield resolve(evaluator, base, value.place)
        for declaration in value.node.body.declarations:
            if not declaration.name.startswith("_"):
                yield field_type(evaluator, value, declaration)
    elif isinstance(value, Called):
        yield from value.arguments
    else:
        yield resolve(
            evaluator, value.value if isinstance(value, NamedAlias) else value.fallback, value.place
        )
