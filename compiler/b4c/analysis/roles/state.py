"""A route's `state.py` and its `reducers/`."""

from b4c import ir, names
from b4c.analysis import enums
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.schemas import documents
from b4c.analysis.schemas.class_body import is_plain_class
from b4c.analysis.syntax import nodes
from b4c.analysis.typeforms import UNION
from b4c.analysis.values import AppClass, External, Missing, Value, described, origin_of
from b4run.contract.codes import Code

from . import RoleResult, accepts, is_generator, plain_function, refuse, refuse_missing


def analyze_state(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    value = evaluator.names.export(module, "State")
    if isinstance(value, Missing):
        return refuse_missing(Code.STATE, module, value, "State", nodes.Class, "class State(BaseModel)")
    if what := not_a_record(evaluator, value):
        hint = "Make it a pydantic model, a dataclass or a TypedDict."
        return refuse(Code.STATE, module, f"`State` is {what}", hint, ("State",))
    document = documents.type_document(evaluator, value)
    if document.schema.json == "{}":
        document = document._replace(schema=document.schema._replace(json='{\n  "type": "object"\n}'))
    found = document.fields
    state = ir.State(
        module.file,
        document.schema,
        None if found is None else tuple(one.name for one in found),
        tuple(one.name for one in found or () if one.required and not one.unknown),
    )
    return RoleResult(None if document.failed else state, documents.report(document, module.file, ("State",)))


def not_a_record(evaluator: Evaluator, value: Value) -> str | None:
    origin = origin_of(value)
    if isinstance(origin, External) and (origin.package == "builtins" or origin == UNION):
        return "a union" if origin == UNION else f"the built-in `{origin.last}`"
    if not isinstance(origin, AppClass):
        return described(value)
    outside = evaluator.classes.lineage(origin).outside
    if enums.is_enum(evaluator, origin):
        return "an enum"
    if not outside.isdisjoint(("typing.NamedTuple", "pydantic.RootModel")):
        return "a class whose JSON form has no named fields"
    return "a plain class" if is_plain_class(origin, evaluator) else None


def analyze_reducer(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    field = names.stem(module.file)
    name = names.identifier(field)
    example = f"def {name}(current, incoming)"
    value = evaluator.names.export(module, name)
    if isinstance(value, Missing):
        return refuse_missing(Code.REDUCER, module, value, name, nodes.Function, example)
    function = plain_function(value)
    parameters = function.node.parameters if function else getattr(value, "parameters", None)
    problem = None
    if function and (function.node.is_async or is_generator(function)):
        problem = "is async" if function.node.is_async else "is a generator"
    elif (function or isinstance(value, nodes.Lambda)) and not accepts(parameters or (), 2):
        problem = "cannot be called with two arguments"
    elif (what := described(value)) not in (None, "a function"):
        problem = f"is {what}"
    if problem:
        hint = f"Write `{example}`, and return the field's new value."
        return refuse(Code.REDUCER, module, f"the reducer `{name}` {problem}", hint, (name,))
    return RoleResult(ir.Reducer(field, module.file))
