"""Type arguments of the app's generic classes and aliases."""

from dataclasses import replace

from b4c.analysis import typeforms
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.values import AppClass, Applied, TypeVariable, Value

from .fields import SchemaField
from .metadata import is_field, spelled_out
from .shape import Deferred


def bind(
    name: str, parameters: tuple[Value, ...], arguments: tuple[Value, ...] | None
) -> typeforms.Substitution:
    """`arguments` is None where the type is not subscripted."""
    if not all(isinstance(parameter, TypeVariable) for parameter in parameters):
        raise Deferred(f"`{name}` has unusual type parameters")
    if arguments is None:
        return {}
    if len(parameters) != len(arguments):
        raise Deferred(f"`{name}` is not given one argument for each type parameter")
    return dict(zip(parameters, arguments, strict=True))


def specialize(evaluator: Evaluator, field: SchemaField, variables: typeforms.Substitution) -> SchemaField:
    if not variables:
        return field
    concrete = substitute(evaluator, field.type, variables)
    metadata = typeforms.split_annotated(spelled_out(concrete))[1]
    if isinstance(field.type, TypeVariable) and metadata and (field.steps or any(map(is_field, metadata))):
        # Pydantic merges it with the field's own in some kinds of class, and not in others.
        return replace(field, unknown="a type argument carries a `Field` or a constraint")
    return replace(field, type=concrete)


def substitute(evaluator: Evaluator, value: Value, variables: typeforms.Substitution) -> Value:
    """Also inside a generic model that is not subscripted, if it has the same variables: pydantic does."""
    evaluator.budget.spend()
    if isinstance(value, Applied):
        arguments = tuple(substitute(evaluator, one, variables) for one in typeforms.type_arguments(value))
        if all(old is new for old, new in zip(value.arguments, arguments, strict=False)):
            return value
        if value.origin == typeforms.UNION and typeforms.ANY in arguments:
            return typeforms.ANY
        return typeforms.rebuild(value, arguments, evaluator.budget)
    if isinstance(value, AppClass):
        lineage = evaluator.classes.lineage(value)
        is_model = not lineage.outside.isdisjoint(("pydantic.BaseModel", "pydantic.RootModel"))
        if is_model and any(parameter in variables for parameter in lineage.parameters):
            return Applied(value, tuple(variables.get(one, one) for one in lineage.parameters))
    return variables.get(value, value) if isinstance(value, TypeVariable) else value
