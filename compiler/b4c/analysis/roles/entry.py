"""A route's `index.py`."""

import sys

from b4c import ir
from b4c.analysis import known
from b4c.analysis.docstrings import parse_docstring
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.options import fold
from b4c.analysis.schemas import documents
from b4c.analysis.schemas.annotations import parameter_type
from b4c.analysis.syntax import nodes
from b4c.analysis.values import AppFunction, AppModule, Called, External, Method, Missing, Value, described
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code
from b4run.contract.exports import check_client_context
from b4run.contract.hints import closest

from . import RoleResult, accepts, is_generator, own_names, plain_function, refuse, refuse_missing
from .agent import analyze_agent, is_agent
from .expose import read_expose

_EXAMPLES: dict[ir.Kind, str] = {
    "agent": 'agent = Agent(model="gpt-5-mini")',
    "workflow": "def workflow(state, ctx)",
    "graph": "graph = builder.compile()",
    "chain": "chain = prompt | model",
}
_FLAGS = {  # the kinds of route that can have each, and what the others lack
    "client_tools": (("agent", "graph"), "keeps no conversation"),
    "client_steering": (("graph",), "has no nodes of its own"),
}


def analyze_entry(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    entry, diagnostics = _entry(evaluator, module)
    if not isinstance(entry, ir.Entry):
        return RoleResult(entry, diagnostics)
    protocols, faults = read_expose(evaluator, module)
    entry, diagnostics = entry._replace(expose=protocols), [*diagnostics, *faults]
    takes_tools, faults = _read_flag(evaluator, module, "client_tools", entry.kind)
    entry, diagnostics = entry._replace(client_tools=takes_tools), [*diagnostics, *faults]
    is_steered, faults = _read_flag(evaluator, module, "client_steering", entry.kind)
    entry, diagnostics = entry._replace(client_steering=is_steered), [*diagnostics, *faults]
    if not evaluator.names.binds(module, "client_context"):
        return RoleResult(entry, diagnostics)
    keys = fold(evaluator.names.export(module, "client_context"), evaluator.budget)
    found = (
        Diagnostic(code, text, module.file, hint, at) for code, at, text, hint in check_client_context(keys)
    )
    return RoleResult(entry._replace(has_client_context=True), [*diagnostics, *found])


def _read_flag(
    evaluator: Evaluator, module: nodes.Module, name: str, kind: ir.Kind
) -> tuple[bool, list[Diagnostic]]:
    """Any other value may be the app's own, such as a list of tools, so it is never an error."""
    if not evaluator.names.binds(module, name):
        return False, []
    value = fold(evaluator.names.export(module, name), evaluator.budget)
    kinds, lack = _FLAGS[name]
    if value is False or (value is True and kind in kinds):
        return value, []
    if value is True:
        why, hint = f"this {kind} {lack}", f"Remove it, or export `{'` or `'.join(kinds)}` instead."
    else:
        why = "it is not a plain `True` or `False`"
        hint = f"Write it out as `{name} = True`. If the variable is your own, rename it."
    message = f"`{name}` has no effect, because {why}"
    return False, [Diagnostic(Code.NO_EFFECT, message, module.file, hint, (name,))]


def _entry(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    found = _entries(evaluator, module)
    if not found:
        return _no_entry(evaluator, module)
    if len(found) > 1:
        first, second, *_ = found
        message = f"the route exports several entries: {', '.join(f'`{kind}`' for kind in found)}"
        hint = f'Rename all but one, or say which one counts: `__all__ = ["{first}"]`.'
        return refuse(Code.SEVERAL_ENTRIES, module, message, hint, (second,))
    ((kind, value),) = found.items()
    if isinstance(value, Missing):
        return refuse_missing(Code.NO_ENTRY, module, value, kind, nodes.Function, _EXAMPLES[kind])
    if problem := _wrong_shape(evaluator, kind, value):
        return refuse(Code.ENTRY_SHAPE, module, f"`{kind}` {problem[0]}", problem[1], (kind,))
    if kind == "agent":
        return analyze_agent(evaluator, module, value)
    return _workflow(evaluator, module, value) if kind == "workflow" else RoleResult(ir.Entry(kind))


def _entries(evaluator: Evaluator, module: nodes.Module) -> dict[ir.Kind, Value]:
    listed = evaluator.names.listed(module)
    kinds = [kind for kind in ir.KINDS if not isinstance(listed, list | tuple) or kind in listed]
    bound = {
        kind: evaluator.names.export(module, kind) for kind in kinds if evaluator.names.binds(module, kind)
    }
    found = {kind: value for kind, value in bound.items() if not _is_library_name(value)}
    if "graph" in found:  # its builder, a subgraph, or the graph itself under the name it always had
        found = {
            kind: value
            for kind, value in found.items()
            if kind == "graph" or not _is_part_of(evaluator, found["graph"], kind, value)
        }
    # A function cannot be either of these, and `def agent(state)` is a usual name for a graph's node.
    helpers = {"agent", "chain"} & {kind for kind, value in found.items() if described(value) == "a function"}
    found = {kind: value for kind, value in found.items() if kind not in helpers} or found
    return {kind: value for kind, value in found.items() if not isinstance(value, External)} or found


def _is_part_of(evaluator: Evaluator, graph: Value, kind: ir.Kind, value: Value) -> bool:
    is_graph = _graph_stage(value) is not None or _is_entrypoint(evaluator, value)
    return (is_graph and kind != "chain") or (value is graph and isinstance(value, AppFunction | Called))


def _is_entrypoint(evaluator: Evaluator, value: Value) -> bool:
    if not (isinstance(value, AppFunction) and value.node.decorators):
        return False
    outermost = evaluator.evaluate(value.node.decorators[0], value.place)
    return isinstance(outermost, Called) and known.from_langchain(outermost.function, "entrypoint")


def _is_library_name(value: Value) -> bool:
    if isinstance(value, External):
        is_module = "." not in value.name
        return (
            is_module or value.package in (*sys.stdlib_module_names, "b4run") or known.from_langchain(value)
        )
    return isinstance(value, AppModule)


def _graph_stage(value: Value) -> str | None:
    """`builder` or `compiled`, if the value certainly is a LangGraph graph."""
    if not isinstance(value, Called):
        return None
    if isinstance(value.function, Method):
        name = value.function.name
        if _graph_stage(value.function.of) != "builder":
            return None
        return "compiled" if name == "compile" else "builder" if name.startswith(("add_", "set_")) else None
    if known.from_langchain(value.function, "create_agent", "create_react_agent"):
        return "compiled"
    return (
        "builder"
        if known.from_langchain(getattr(value.function, "origin", value.function), "StateGraph")
        else None
    )


def _no_entry(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    message = "the route exports none of `agent`, `workflow`, `graph`, `chain`"
    names = own_names(module)
    for name in names:
        if name in ir.KINDS and isinstance(evaluator.names.listed(module), list | tuple):
            return refuse(Code.NO_ENTRY, module, message, f'Add "{name}" to `__all__`.', ("__all__",))
    for name in names[:100]:
        value = evaluator.names.export(module, name)
        kind = (
            "agent"
            if is_agent(value)
            else "graph"
            if _graph_stage(value) == "compiled" or _is_entrypoint(evaluator, value)
            else closest(name, ir.KINDS)
        )
        if kind and kind != name:
            return refuse(Code.NO_ENTRY, module, message, f"Did you mean to name `{name}` `{kind}`?", (name,))
    return refuse(Code.NO_ENTRY, module, message, f"Add one, such as `{_EXAMPLES['agent']}`.")


def _wrong_shape(evaluator: Evaluator, kind: ir.Kind, value: Value) -> tuple[str, str] | None:
    """What is certainly wrong, and a hint."""
    if is_agent(value):
        return None if kind == "agent" else ("is an `Agent`", "Name it `agent`.")
    stage = "compiled" if _is_entrypoint(evaluator, value) else _graph_stage(value)
    if stage and kind != "graph" and (kind, stage) != ("chain", "compiled"):
        return "is a LangGraph graph", "Name it `graph`."
    what, function = described(value), plain_function(value)
    if what is None:
        return None
    if what != "a function" or kind in ("agent", "chain"):
        renaming = ", or name the function `workflow`" if what == "a function" else ""
        return f"is {what}", f"Write something like `{_EXAMPLES[kind]}`{renaming}."
    parameters = function.node.parameters if function else getattr(value, "parameters", ())
    if kind == "graph":
        needed = [one for one in parameters if one.default is None and one.kind in ("positional", "keyword")]
        taken = [_factory_argument(evaluator, function, one) for one in needed]
        if None in taken or len({*taken}) < len(taken):
            hint = (
                "A graph factory takes nothing, `config`, a `ServerRuntime`, or both. "
                "Name a function of `(state, ctx)` `workflow`."
            )
            return "is a function with parameters that a graph factory does not get", hint
    elif function and is_generator(function):
        return "is a generator", "Return the output instead of yielding it."
    elif not (accepts(parameters, 1) or accepts(parameters, 2)):
        return (
            "cannot be called with `(state)` or `(state, ctx)`",
            f"Write `{_EXAMPLES[kind]}`. `ctx` is optional.",
        )
    return None


def _factory_argument(
    evaluator: Evaluator, function: AppFunction | None, parameter: nodes.Parameter
) -> str | None:
    """LangGraph's server goes by annotations and position, so existing factories have any names."""
    annotated = parameter_type(evaluator, function, parameter) if function else None
    if known.from_langchain(annotated, "RunnableConfig"):
        return "config"
    for part in (annotated, *getattr(annotated, "arguments", ())):  # it may be in a union with None
        origin = getattr(part, "origin", part)
        if isinstance(origin, External) and (origin.package, origin.last) == (
            "langgraph_sdk",
            "ServerRuntime",
        ):
            return "runtime"
    if parameter.name == "runtime":
        return "runtime"
    return "config" if parameter.name.strip("_") in ("config", "cfg", "") else None


def _workflow(evaluator: Evaluator, module: nodes.Module, value: Value) -> RoleResult:
    if not isinstance(value, AppFunction):
        return RoleResult(ir.Entry("workflow"))
    entry = ir.Entry("workflow", parse_docstring(value.node.docstring).prose)
    # The context's annotation is evaluated too, for its late imports.
    types = [parameter_type(evaluator, value, parameter) for parameter in value.node.parameters]
    if not types or value.node.parameters[0].annotation is None:
        return RoleResult(entry)
    if value.node.decorators:
        document = documents.unknown_document(evaluator, "a decorator can change its parameters", types)
    else:
        document = documents.type_document(evaluator, types[0])
    anchor = ("workflow", value.node.parameters[0].name)
    return RoleResult(
        entry._replace(input=document.schema), documents.report(document, module.file, anchor, warn=False)
    )
