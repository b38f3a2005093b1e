"""What code asks of its context. `checks.fit` compares that with each route that runs the code."""

import ast
from collections.abc import Iterator

from b4c.analysis.report import Fact, KeyUse, ToolUse, Unit
from b4c.diagnostics import Diagnostic
from b4c.names import identifier, stem
from b4run.contract.codes import Code

from .awaits import Uses, never_awaited
from .body import Body, Definition, Function
from .contexts import Flow, caught_at, dict_items, follow_contexts, is_tested, parameters, tool_function

_TOOL_WORDS = ("ctx", "Ctx", "Context", "context", ".params", ".state", ".fs", "ToolResult", "Command")
_ATTRIBUTES = ("params", "state", "fs", "principal", "middleware", "thread_id", "route_id", "cancelled")
_VAGUE_TYPES = ("typing.Any", "builtins.object")
_ANY_ERROR = frozenset({"Exception", "BaseException"})
_KEY_ERRORS = _ANY_ERROR | {"KeyError", "LookupError"}


def read_context_uses(body: Body, unit: Unit) -> Iterator[Diagnostic | Fact]:
    if not _may_have_context(body.text, unit):
        return
    flows, uses = follow_contexts(body, unit), Uses(unit)
    for flow in flows:
        if flow.part in ("tool", "fs_method") and (call := _call_of(flow)) and uses.is_lost(flow.body, call):
            yield never_awaited(flow.body, call)
    if unit.role in ("tool", "entry"):
        guards = _Guards(flows)
        yield from _keys(unit, flows, guards)
        yield from _attributes(flows)
        yield from _tools(unit, flows, guards)
        if isinstance(tool := tool_function(body, unit), Definition) and isinstance(tool.node, Function):
            yield from _untyped(tool.body, tool.node)
            yield from _updates(unit, tool.body, tool.node, guards)


def _may_have_context(text: str, unit: Unit) -> bool:
    if unit.role == "tool":
        is_imported = f"def {identifier(stem(unit.file))}(" not in text
        return is_imported or any(each in text for each in _TOOL_WORDS)
    if unit.role == "entry":
        has_prompt_function = text.count("system_prompt") > text.count('system_prompt="')
        return has_prompt_function or "Agent(" not in text or "constrain" in text or "workflow" in text
    return "Context" in text and (".fs" in text or ".files" in text or ".tools" in text)


def _call_of(flow: Flow) -> ast.Call | None:
    parent = flow.body.parents[flow.node]
    return parent if isinstance(parent, ast.Call) and parent.func is flow.node else None


def _key_read(flow: Flow) -> tuple[ast.expr, bool] | None:
    """The key, and whether it is read with `get`."""
    match parent := flow.body.parents[flow.node]:
        case ast.Subscript(value, key, ast.Load()) if value is flow.node:
            return key, False
        case ast.Attribute(attr="get"):
            match flow.body.parents[parent]:
                case ast.Call(function, [key, *_]) if function is parent:
                    return key, True
    return None


class _Guards:
    """How the code finds out what its route has. A guard counts wherever it stands, as in a helper."""

    def __init__(self, flows: list[Flow]) -> None:
        self.tested: set[str | None] = set()  # with `in` or `hasattr`
        self.optional: set[str | None] = set()  # read with `get`
        self.adapts = False  # it does different things on different routes
        for flow in flows:
            if flow.part in ("params", "state", "tools", "route_id"):
                self._add(flow)

    def _add(self, flow: Flow) -> None:
        body, parent = flow.body, flow.body.parents[flow.node]
        if flow.part == "route_id":
            self.adapts |= not isinstance(parent, ast.FormattedValue | ast.Dict)
        elif flow.part == "tools":
            match parent:
                case ast.Call(function, [_, key, *rest]):
                    if body.resolve(function) == ("builtins.getattr" if rest else "builtins.hasattr"):
                        self.tested.add(body.text_of(key))
                        self.adapts = True
        elif read := _key_read(flow):
            if read[1]:
                self.optional.add(body.text_of(read[0]))
                self.adapts |= _decides(body, body.parents[parent])
        else:
            if getattr(parent, "attr", "") == "keys":
                parent = body.parents[body.parents[parent]]
            if isinstance(parent, ast.Compare):
                self.tested.add(body.text_of(parent.left))
            self.adapts |= isinstance(parent, ast.Compare) or is_tested(body, flow.node)


def _decides(body: Body, node: ast.AST) -> bool:
    match body.parents[node]:
        case ast.Assign([ast.Name() as target]) | ast.AnnAssign(ast.Name() as target):
            return any(is_tested(body, each) for each in body.reads(target)[:20])
    return is_tested(body, node)


def _keys(unit: Unit, flows: list[Flow], guards: _Guards) -> Iterator[KeyUse]:
    for flow in flows:
        if flow.part not in ("params", "state") or not (read := _key_read(flow)):
            continue
        key = flow.body.text_of(read[0])
        if key is None or not guards.tested.isdisjoint((key, None)):
            continue
        if read[1] or _KEY_ERRORS.isdisjoint(flow.caught | caught_at(flow.body, flow.node)):
            is_optional = guards.adapts or flow.is_conditional or key in guards.optional
            yield KeyUse(unit.file, flow.body.place(read[0]), flow.part, key, is_optional)


def _attributes(flows: list[Flow]) -> Iterator[Diagnostic]:
    for flow in flows:
        node = flow.body.parents[flow.node]
        if flow.part != "params" or not isinstance(node, ast.Attribute) or hasattr(dict, node.attr):
            continue
        if not (flow.is_conditional or flow.caught or caught_at(flow.body, node)):
            message = f"`ctx.params` is a mapping, so it has no attribute `{node.attr}`"
            yield flow.body.diagnostic(Code.UNKNOWN_KEY, node, message, f'Write `["{node.attr}"]`.')


def _updates(unit: Unit, body: Body, tool: Function, guards: _Guards) -> Iterator[KeyUse]:
    seen: set[ast.AST] = set()
    for call in [each for each in body.parents if isinstance(each, ast.Call)]:
        if not isinstance(name := body.resolve(call.func), str):
            continue
        options = {each.arg: each.value for each in call.keywords}
        if name.startswith("b4run.") and name.endswith(".ToolResult"):
            update, allowed = options.get("state") or next(iter(call.args[1:]), None), ""
        elif name == "langgraph.types.Command" and isinstance(body.parents[call], ast.Return):
            update, allowed = options.get("update") if body.scope_of(call) is tool else None, "messages"
        else:
            continue
        for key, _ in dict_items(body, update, seen) if update else ():
            if key.text != allowed and guards.tested.isdisjoint((key.text, None)):
                yield KeyUse(unit.file, key.body.place(key.node), "update", key.text, guards.adapts)


def _tools(unit: Unit, flows: list[Flow], guards: _Guards) -> Iterator[ToolUse]:
    for flow in flows:
        call = _call_of(flow) if flow.part == "tool" else None
        if flow.part != "tool" or (isinstance(flow.node, ast.Name) and not call):
            continue
        caught = flow.caught | caught_at(flow.body, flow.node)
        keywords = call.keywords if call else []
        yield ToolUse(
            unit.file,
            flow.body.place(flow.node),
            flow.name,
            keywords=tuple((each.arg, flow.body.place(each)) for each in keywords if each.arg),
            is_complete=call is not None and all(each.arg for each in keywords),
            has_positional=call is not None and any(not isinstance(each, ast.Starred) for each in call.args),
            # A variable's tool is looked for where the variable is given it.
            may_be_missing=isinstance(flow.node, ast.Name)
            or "AttributeError" in caught
            or not guards.tested.isdisjoint((flow.name, None)),
            is_optional=guards.adapts or flow.is_conditional or not _ANY_ERROR.isdisjoint(caught),
        )


def _untyped(body: Body, tool: Function) -> Iterator[Diagnostic]:
    for decorator in tool.decorator_list:  # any other may supply the parameter itself
        name = body.resolve(getattr(decorator, "func", decorator))
        is_langchains = isinstance(name, str) and name.startswith("langchain") and name.endswith(".tool")
        if not is_langchains or any(each.arg == "args_schema" for each in getattr(decorator, "keywords", ())):
            return
    for parameter in parameters(tool):
        # What a model sends is JSON, which has none of these attributes.
        attributes = (getattr(body.parents[each], "attr", "") for each in body.reads(parameter))
        is_used_as_one = any(one in _ATTRIBUTES for one in attributes)
        if parameter.annotation:
            is_meant = is_used_as_one and body.resolve(parameter.annotation) in _VAGUE_TYPES
        else:
            is_meant = is_used_as_one or parameter.arg == "ctx"
        if is_meant:
            fault = "is not a `ToolContext`" if parameter.annotation else "has no annotation"
            message = f"`{parameter.arg}` {fault}, so it is an argument for the model to supply"
            hint = f"Write `{parameter.arg}: ToolContext`, and import that from `b4run`."
            yield body.diagnostic(Code.UNTYPED_CONTEXT, parameter, message, hint)
