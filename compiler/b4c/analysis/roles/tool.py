"""A file in `tools/` or `toolsets/`."""

import contextlib
import inspect

from b4c import ir, names
from b4c.analysis import known, typeforms
from b4c.analysis.annotation_text import annotation_text
from b4c.analysis.docstrings import Docstring, encodable, parse_docstring
from b4c.analysis.evaluator import Evaluator
from b4c.analysis.options import check_options, fold_options
from b4c.analysis.schemas import documents, fields
from b4c.analysis.schemas.annotations import parameter_type
from b4c.analysis.syntax import nodes
from b4c.analysis.values import (
    AppClass,
    AppFunction,
    Called,
    External,
    Missing,
    TooComplex,
    Value,
    described,
    origin_of,
    why_unknown,
)
from b4c.diagnostics import Diagnostic
from b4c.names import stem
from b4run.contract.capabilities import TOOL_NAME
from b4run.contract.codes import Code
from b4run.contract.exports import check_mcp_server
from b4run.contract.shapes import UNKNOWN

from . import RoleResult, accepts, is_generator, plain_function, refuse, refuse_missing
from .stale_arguments import stale_arguments

_INJECTED = ("InjectedState", "InjectedStore", "InjectedToolCallId")
_NEUTRAL_TOOL_OPTIONS = frozenset({"description", "parse_docstring", "response_format", "return_direct"})


def analyze_tool(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    name = names.stem(module.file)
    attribute = names.identifier(name)
    if not TOOL_NAME.fullmatch(name):
        hint = "Rename the file and its function. Use up to 64 ASCII letters, digits, `_` and `-`."
        return refuse(
            Code.TOOL_NAME, module, f"model providers refuse the tool name `{name}`", hint, (attribute,)
        )
    value = evaluator.names.export(module, attribute)
    if isinstance(value, Missing):
        return refuse_missing(
            Code.TOOL_SHAPE, module, value, attribute, nodes.Function, f"def {attribute}(...)"
        )
    what = "a class" if isinstance(value, AppClass) else described(value)
    if what not in (None, "a function"):
        hint = f"Make `{attribute}` a function, or an instance of a LangChain tool."
        return refuse(Code.TOOL_SHAPE, module, f"the tool `{attribute}` is {what}", hint, (attribute,))

    docstring = _docstring(evaluator, value) if isinstance(value, AppFunction) else Docstring("", {})
    signature, is_plain = ir.Signature(), False
    if not isinstance(value, AppFunction):
        wrapped = [one for one in getattr(value, "arguments", ()) if isinstance(one, AppFunction)]
        types = [parameter_type(evaluator, one, p) for one in wrapped for p in one.node.parameters]
        document = documents.unknown_document(evaluator, why_unknown(value), types)
    else:
        types = [parameter_type(evaluator, value, parameter) for parameter in value.node.parameters]
        offered = [
            (parameter, annotation)
            for parameter, annotation in zip(value.node.parameters, types, strict=True)
            if parameter.kind in ("*", "**") or not _is_filled(evaluator, annotation)
        ]
        if not all(_keeps_signature(evaluator.evaluate(one, value.place)) for one in value.node.decorators):
            named = {parameter.name for parameter, _ in offered}
            notes = {name: text for name, text in docstring.parameters.items() if name in named}
            document = documents.unknown_document(
                evaluator, "a decorator can change its parameters", types, notes
            )
        elif problems := _shape_problems(value, offered, module, attribute):
            return RoleResult(None, problems)
        else:
            is_plain = True
            read = [_field(evaluator, value, *each) for each in offered if each[0].kind != "**"]
            rest = [
                fields.SchemaField(one.name, annotation) for one, annotation in offered if one.kind == "**"
            ]
            document = documents.parameters_document(
                evaluator, read, rest[0] if rest else None, docstring.parameters
            )
            # Only now: a return type's TYPE_CHECKING imports must not count among the schema's.
            with contextlib.suppress(TooComplex):  # the schema has used up the budget, and is deferred
                signature = _signature(evaluator, value, read)
    description = docstring.prose or _exported_description(evaluator, module)
    tool = ir.Tool(name, module.file, attribute, description, document.schema, signature)
    found = list(documents.report(document, module.file, (attribute,)))
    if is_plain and isinstance(value, AppFunction):
        source = evaluator.modules.source(value.place.module.file).text
        found += stale_arguments(value, docstring.parameters, tool, source)
    return RoleResult(None if document.failed else tool, found)


def _docstring(evaluator: Evaluator, function: AppFunction) -> Docstring:
    """`@tool(description=...)` takes the place of the prose."""
    docstring = parse_docstring(function.node.docstring, [one.name for one in function.node.parameters])
    for node in function.node.decorators:
        decorator = evaluator.evaluate(node, function.place)
        if isinstance(decorator, Called) and known.from_langchain(decorator.function, "tool"):
            description = decorator.keywords.get("description")
            if description and isinstance(description, str):
                return docstring._replace(prose=encodable(description).strip())
    return docstring


def _exported_description(evaluator: Evaluator, module: nodes.Module) -> str:
    value = evaluator.names.export(module, "description")
    return encodable(value).strip() if isinstance(value, str) else ""


def _keeps_signature(decorator: Value) -> bool:
    if isinstance(decorator, Called):
        if decorator.open or decorator.arguments or not decorator.keywords.keys() <= _NEUTRAL_TOOL_OPTIONS:
            return False
        if not isinstance(decorator.keywords.get("description"), str | None):
            return False
        decorator = decorator.function
    return known.from_langchain(decorator, "tool")


def _shape_problems(
    function: AppFunction, offered: list[tuple[nodes.Parameter, Value]], module: nodes.Module, name: str
) -> list[Diagnostic]:
    problems: list[tuple[str, str, tuple[str, ...]]] = []
    if is_generator(function):
        problems.append((f"the tool `{name}` is a generator", "Return one result instead of yielding.", ()))
    for parameter, annotation in offered:
        if parameter.kind == "*":
            message = f"a model passes arguments by name, so it cannot fill `*{parameter.name}`"
            problems.append((message, f"Take a list: `{parameter.name}: list[...]`.", (parameter.name,)))
        elif _has_marker(annotation, "InjectedToolArg"):
            hint = (
                "Take `ctx: ToolContext` instead, and read the value from `ctx.middleware` or `ctx.params`."
            )
            problems.append(
                (f"nothing can fill the injected parameter `{parameter.name}`", hint, (parameter.name,))
            )
    return [
        Diagnostic(Code.TOOL_SHAPE, text, module.file, hint, (name, *inside))
        for text, hint, inside in problems
    ]


def _signature(evaluator: Evaluator, function: AppFunction, named: list[fields.SchemaField]) -> ir.Signature:
    node, place = function.node, function.place
    required = {one.name: one.required for one in named}
    arguments, rest = [], None
    for parameter in node.parameters:
        if parameter.kind == "**":
            rest = annotation_text(evaluator, parameter.annotation, place)
        elif parameter.name in required:
            text = annotation_text(evaluator, parameter.annotation, place)
            arguments.append(ir.Argument(parameter.name, text, required[parameter.name]))
    # `@tool(response_format=...)` takes the result apart.
    reshaped = any(
        isinstance(one, nodes.FunctionCall) and "response_format" in dict(one.keywords)
        for one in node.decorators
    )
    result = ir.ANY if reshaped else annotation_text(evaluator, node.returns, place)
    return ir.Signature(tuple(arguments), rest, result, inspect.cleandoc(encodable(node.docstring or "")))


def _field(
    evaluator: Evaluator, function: AppFunction, parameter: nodes.Parameter, annotation: Value
) -> fields.SchemaField:
    default = evaluator.evaluate(parameter.default, function.place) if parameter.default else fields.ABSENT
    return fields.read(evaluator, parameter.name, annotation, default)


def _options(annotation: Value) -> list[Value]:
    """The annotation itself and, if it is a union, its members."""
    return [
        annotation,
        *(typeforms.arguments_of(typeforms.split_annotated(annotation)[0], typeforms.UNION) or ()),
    ]


def _has_marker(annotation: Value, *markers: str) -> bool:
    return any(
        known.from_langchain(item.function if isinstance(item, Called) else item, *markers)
        for option in _options(annotation)
        for item in typeforms.split_annotated(option)[1]
    )


def _is_filled(evaluator: Evaluator, annotation: Value) -> bool:
    """Whether the runtime supplies the parameter, so that the model never sees it."""
    if isinstance(annotation, External) and annotation.package == "builtins":
        return False
    origins = [origin_of(typeforms.split_annotated(option)[0]) for option in _options(annotation)]
    for cls in [origin for origin in origins if isinstance(origin, AppClass)]:
        origins += [
            External(name) for name in evaluator.classes.lineage(cls).outside if name.startswith("b4run.")
        ]
    return _has_marker(annotation, *_INJECTED) or any(
        known.from_b4run(origin, "ToolContext")
        or known.from_langchain(origin, "RunnableConfig", "ToolRuntime")
        for origin in origins
    )


def analyze_toolset(evaluator: Evaluator, module: nodes.Module) -> RoleResult:
    """`toolsets/<name>.py`. The names of its tools are known only at start-up."""
    value = evaluator.names.export(module, "toolset")
    if isinstance(value, Missing):
        return refuse_missing(Code.TOOLSET, module, value, "toolset", nodes.FunctionCall, "toolset = [...]")
    toolset = ir.Toolset(stem(module.file), module.file)
    if isinstance(value, Called) and known.from_b4run(value.function, "McpServer"):
        options = fold_options(value, evaluator.budget)
        by_command = options.get("command") is not None and options.get("url") is None
        if value.open:
            options = dict.fromkeys(("command", "url"), UNKNOWN) | options
        found = check_options(value, options, check_mcp_server, Code.TOOLSET)
        return RoleResult(toolset._replace(mcp="command" if by_command else "url"), found)
    function = plain_function(value)
    if function and not accepts(function.node.parameters, 0):
        problem = "cannot take parameters"
    elif (what := described(value)) not in (None, "a function", "a list", "a tuple"):
        problem = f"is {what}"
    else:
        return RoleResult(toolset)
    hint = "It must be a list of LangChain tools, an async function that returns one, or an `McpServer`."
    return refuse(Code.TOOLSET, module, f"`toolset` {problem}", hint, ("toolset",))
