"""A route's `memory.py`."""

from dataclasses import fields, replace

from b4c import ir
from b4c.analysis import known
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.options import check_options, fold_options
from b4c.analysis.schemas import documents
from b4c.analysis.syntax import nodes
from b4c.analysis.values import AppClass, Called, Missing, described
from b4c.diagnostics import Diagnostic
from b4run import Memory
from b4run.contract.codes import Code
from b4run.contract.memory import DIMENSIONS, check_memory
from b4run.contract.shapes import UNKNOWN

from . import RoleResult, refuse, refuse_missing
from .state import not_a_record

_OPTIONS = [field.name for field in fields(Memory)]
_EXAMPLE = 'memory = Memory(kind="semantic", scope=["route"], schema=Fact)'


def analyze_memory(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    call = evaluator.names.export(module, "memory")
    if isinstance(call, Missing):
        return refuse_missing(Code.MEMORY_CONFIG, module, call, "memory", nodes.FunctionCall, _EXAMPLE)
    if what := described(call):
        return refuse(Code.MEMORY_CONFIG, module, f"`memory` is {what}", f"Write `{_EXAMPLE}`.", ("memory",))
    if not (isinstance(call, Called) and known.from_b4run(call.function, "Memory")):
        return RoleResult(ir.Memory(module.file))  # start-up checks it

    call = _by_name(call)
    options = (dict.fromkeys(_OPTIONS, UNKNOWN) if call.open else {}) | fold_options(call, evaluator.budget)
    memory, names = ir.Memory(module.file), None
    diagnostics: list[Diagnostic] = []
    if options.get("schema") is UNKNOWN and (schema := call.keywords.get("schema")):
        if what := not_a_record(evaluator, schema):
            hint = "Make it a pydantic model, a dataclass or a TypedDict."
            return refuse(Code.MEMORY_CONFIG, module, f"`schema` is {what}", hint, ("memory", "schema"))
        document = documents.type_document(evaluator, schema)
        diagnostics += documents.report(document, module.file, ("memory", "schema"), warn=False)
        names = None if document.fields is None else [field.name for field in document.fields]
        memory = memory._replace(schema=document.schema)
        if isinstance(schema, AppClass):
            memory = memory._replace(data=(ir.TypeName(schema.place.module.file, schema.node.name),))
    diagnostics += check_options(call, options, lambda given: check_memory(given, names), Code.MEMORY_CONFIG)
    scope = options.get("scope")
    listed = tuple(name for name in DIMENSIONS if name in scope) if isinstance(scope, list | tuple) else ()
    return RoleResult(memory._replace(scope=listed), diagnostics)


def _by_name(call: Called) -> Called:
    if call.open or len(call.arguments) > len(_OPTIONS):
        return call
    return replace(
        call, arguments=(), keywords={**dict(zip(_OPTIONS, call.arguments, strict=False)), **call.keywords}
    )
