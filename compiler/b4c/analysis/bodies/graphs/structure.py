"""The nodes and edges that a builder's calls add up to."""

import ast
from typing import NamedTuple

from b4c import ir
from b4c.analysis.bodies.body import Definition

from .actions import Action, Mention, Results, action_of, results_of
from .builders import Builder, Step, subgraph
from .values import END, START, Expression, is_assigned


class Node(NamedTuple):
    at: Expression
    given: Expression  # what it runs
    action: Action | None
    results: Results
    is_irregular: bool  # it is deferred, or an error handler may take over from it


class Router(NamedTuple):
    results: Results
    labels: set[str] | None  # the keys of its path map, or None if it has none
    is_readable: bool  # False if it has, or may have, a path map whose keys are not known


class Structure:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.nodes: dict[str, Node] = {}
        self.edges: dict[ir.Edge, None] = {}
        self.certain: dict[str, list[str]] = {}  # the nodes that always run in the step after each
        self.routers: list[Router] = []
        self.validated: list[Mention] = []  # `compile` raises unless each is a node
        self.declared: list[Mention] = []  # those that it may not look at
        self.schemas: list[Expression | None] = []  # whose keys the state has; None for an unknown one
        self.has_all_nodes = self.has_all_edges = not builder.escapes
        self.has_entry = self.has_error_handler = False
        self.has_all_jumps = True  # no node has a `goto` that is computed and not declared
        self.repeated: list[Mention] = []  # names that an earlier node has
        creation = builder.creation
        self.schemas.append(None if creation.has_spread else creation.argument(0, "state_schema"))
        for names in (("input_schema", "input"), ("output_schema", "output")):
            if schema := creation.argument(None, *names):
                self.schemas.append(schema)
        for step in builder.steps:
            self._read(step)
        for option in ("interrupt_before", "interrupt_after") if builder.compilation else ():
            given = builder.compilation and builder.compilation.argument(None, option)
            for each in (given and given.items()) or ():
                self._name(each, is_certain=True)

    def to_ir(self) -> ir.Graph | None:
        names = {START, END, *self.nodes}
        edges = (each for each in self.edges if each.source in names and each.target in names)
        is_complete = self.has_all_edges and self.has_all_jumps
        return ir.Graph(tuple(self.nodes), tuple(edges), is_complete) if self.has_all_nodes else None

    def _read(self, step: Step) -> None:
        method, call, is_certain = step
        if method in ("add_node", "add_sequence"):
            self.has_all_nodes &= is_certain and not call.has_spread
        self.has_all_edges &= is_certain and not call.has_spread
        self.has_error_handler |= method == "set_node_defaults"
        if call.has_spread:
            self.schemas.append(None)
        elif method == "add_node":
            self._add_node(call.argument(0, "node"), call.argument(1, "action"), call)
        elif method == "add_sequence":
            self._add_sequence(call.argument(0, "nodes"), is_certain)
        elif method == "add_edge":
            first, target = call.argument(0, "start_key"), self._name(call.argument(1, "end_key"), is_certain)
            joined = first.items() if first else None
            sources: list[Expression | None] = [*joined] if joined else [first]
            for source in sources:
                self._connect(self._name(source, is_certain), target, is_certain and not joined)
        elif method == "set_entry_point":
            self._connect(START, self._name(call.argument(0, "key"), is_certain), is_certain)
        elif method == "set_finish_point":
            self._connect(self._name(call.argument(0, "key"), is_certain), END, is_certain)
        elif method == "add_conditional_edges":
            start = self._name(call.argument(0, "source"), is_certain)
            self._add_router(start, call.argument(1, "path"), call.argument(2, "path_map"), is_certain)
        elif method == "set_conditional_entry_point":
            self._add_router(START, call.argument(0, "path"), call.argument(1, "path_map"), is_certain)

    def _name(self, given: Expression | None, is_certain: bool) -> str | None:
        if given is None or (name := given.text) is None:
            return None
        (self.validated if is_certain else self.declared).append(Mention(name, given))
        return name

    def _connect(
        self, source: str | None, target: str | None, is_certain: bool = False, conditional: bool = False
    ) -> None:
        self.has_entry |= source == START
        if source is None or target is None:
            self.has_all_edges = False
            return
        self.edges[ir.Edge(source, target, conditional)] = None
        if is_certain:
            self.certain.setdefault(source, []).append(target)

    def _add_sequence(self, given: Expression | None, is_certain: bool) -> None:
        items = given.items() if given else None
        self.has_all_nodes &= items is not None
        previous = None
        for item in items or ():
            pair = item.items()
            name = self._add_node(pair[0], pair[-1], None) if pair else self._add_node(item, None, None)
            if previous:
                self._connect(previous, name, is_certain)
            previous = name

    def _add_node(
        self, at: Expression | None, given: Expression | None, call: Expression | None
    ) -> str | None:
        name = at and (at.text if given else _default_name(at))
        given = given or at
        if not (at and given and name):
            self.has_all_nodes = False
            return None
        action = action_of(given)
        results = results_of(action)
        is_irregular = bool(call and call.argument(None, "defer", "error_handler"))
        if name in self.nodes and self.nodes[name].at != at:
            self.repeated.append(Mention(name, at))
        self.nodes[name] = Node(at, given, action, results, is_irregular)
        if schema := call and call.argument(None, "input_schema", "input"):
            self.schemas.append(schema)
        else:
            self._add_input(given, action)
        if call and call.argument(None, "error_handler"):
            self.has_error_handler = True
        if destinations := call and call.argument(None, "destinations"):
            pairs = _pairs(destinations)
            self.has_all_edges &= pairs is not None
            ends = [self._name(key, self.has_all_nodes) for key, _ in pairs or ()]
        else:
            ends = [self._name(each, is_certain=False) for each in _command_ends(action)]
        self.has_all_jumps &= bool(ends) or not results.has_computed_goto
        for target in (*ends, *(each.name for each in results.jumps)):
            self._connect(name, target, conditional=True)
        return name

    def _add_input(self, given: Expression, action: Action | None) -> None:
        """LangGraph adds the keys of the first parameter's type to the state."""
        if action:
            self.schemas += [action.input_type] if action.input_type else []
        elif not (given.library_name or is_tool_node(given) or subgraph(given)):
            self.schemas.append(None)

    def _add_router(
        self, source: str | None, path: Expression | None, path_map: Expression | None, is_certain: bool
    ) -> None:
        if path is None:
            return
        action = action_of(path)
        results = results_of(action)
        self._add_input(path, action)
        if path.library_name == "tools_condition":
            results = Results(labels=[Mention("tools", path)])
            if path_map:
                results.labels.append(Mention(END, path_map))
            else:
                self._connect(source, END, conditional=True)
        written = path_map.value() if path_map else None
        if written and isinstance(written.node, ast.Tuple | ast.Set):
            path_map = None  # LangGraph ignores any map that is not a dict or a list
        pairs = _pairs(path_map) if path_map else None
        if not path_map and action and action.result_type and not action.hides_annotations:
            kind, arguments = action.result_type.annotation()
            pairs = [(each, each) for each in arguments] if kind == "Literal" else None
        if pairs:
            targets = [self._name(value, is_certain and path_map is not None) for _, value in pairs]
            keys = [key.text for key, _ in pairs]
            self.routers.append(Router(results, set(filter(None, keys)), None not in keys))
        else:
            targets = [] if path_map else [each.name for each in results.labels]
            self.routers.append(Router(results, None, path_map is None))
            self.has_all_edges &= path_map is None and results.is_complete and bool(targets or results.jumps)
        for target in (*targets, *(each.name for each in results.jumps)):
            self._connect(source, target, conditional=True)


def is_tool_node(given: Expression) -> bool:
    found = given.definition
    return found is not None and found.callee == "ToolNode"


def _pairs(given: Expression) -> list[tuple[Expression, Expression]] | None:
    """A dict's keys and values, or each item of a list as both."""
    match given.value():
        case Expression(body, ast.Dict(keys, values)) if None not in keys:
            return [
                (Expression(body, k), Expression(body, v)) for k, v in zip(keys, values, strict=True) if k
            ]
        case Expression(body, ast.Call(_, [], named)) as call if (
            call.callee == "dict" and not call.has_spread
        ):
            labels = [(ast.Constant(each.arg), each.value) for each in named]
            for label, target in labels:
                body.graft(label, target)
            return [(call.to(label), call.to(target)) for label, target in labels]
    items = given.items()
    return None if items is None else [(each, each) for each in items]


def _command_ends(action: Action | None) -> list[Expression]:
    """The names in a return annotation of `Command[Literal[...]]`."""
    if not (action and action.result_type) or action.hides_annotations:
        return []
    kind, arguments = action.result_type.annotation()
    options = [each.annotation() for each in arguments] if kind in ("Union", "Optional", "|") else []
    for generic, inside in options or [(kind, arguments)]:
        if generic == "Command" and inside and (literal := inside[0].annotation())[0] == "Literal":
            return literal[1]
    return []


def _default_name(given: Expression) -> str | None:
    if is_assigned(given.body, "name" if given.definition else "__name__"):
        return None
    match given.referent:
        case Definition(_, ast.Lambda()):
            return "<lambda>"
        case Definition(body, ast.FunctionDef(name) | ast.AsyncFunctionDef(name) as function):
            return None if Action(body, function).is_decorated else name
    call = given.definition
    if not (call and isinstance(call.node, ast.Call)) or call.has_spread:
        return None
    is_compiled = isinstance(call.node.func, ast.Attribute) and call.node.func.attr == "compile"
    if not (
        is_compiled or call.callee in ("ToolNode", "RunnableLambda", "create_agent", "create_react_agent")
    ):
        return None
    if named := call.argument(None, "name"):
        return named.text
    if call.callee == "RunnableLambda" and (inner := call.argument(0, "func")):
        return None if (own := _default_name(inner)) == "<lambda>" else own
    return "tools" if call.callee == "ToolNode" else "LangGraph" if is_compiled else None
