"""What the code behind a graph or a state spells out, even in a factory, a loop or a subgraph."""

import ast
from collections import defaultdict

from .bodies.body import Body, Definition
from .fingerprints import Cursor, Fingerprints


class Mentions:
    def __init__(self, prints: Fingerprints, cursor: Cursor) -> None:
        self._prints, self._cursor = prints, cursor
        self.nodes: set[str] = set()
        self.computed_nodes = 0
        # By option, the names of nodes, and the digests of what is computed.
        self.breakpoints: dict[str, set[str]] = defaultdict(set)
        self.computed_breakpoints: dict[str, set[str]] = defaultdict(set)
        self.approvals: set[str] = set()  # a digest for each of LangChain's declarations
        self.reducers: dict[str, set[str]] = defaultdict(set)  # digests by field; "" stands for none
        for body, node in {(body, node) for body, top in prints.used(cursor) for node in ast.walk(top)}:
            if isinstance(node, ast.Call):
                self._read_call(body, node)
            elif isinstance(node, ast.ClassDef):
                for each in node.body:
                    if isinstance(each, ast.AnnAssign) and isinstance(each.target, ast.Name):
                        self.reducers[each.target.id].add(self._reducer(body, each.annotation))

    def outermost_schemas(self) -> list[tuple[str, str] | None]:
        """The file and the name of the classes of the state and the input, in the nearest `StateGraph(...)`.

        Empty if that code makes several, since any of them may be a subgraph.
        """
        level = [*self._cursor.code]
        seen = set(level)
        while level:
            calls = [
                (body, node)
                for body, top in level
                for node in ast.walk(top)
                if isinstance(node, ast.Call) and self._name(body, node.func) == "StateGraph"
            ]
            if len(calls) > 1:
                return []
            for body, call in calls:
                keywords = {each.arg: each.value for each in call.keywords}
                state = call.args[0] if call.args else keywords.get("state_schema")
                return [self._class(body, each) for each in (state, keywords.get("input_schema", state))]
            level = [*{each for code in level for each in self._prints.uses(code)} - seen]
            seen.update(level)
        return []

    def _class(self, body: Body, node: ast.expr | None) -> tuple[str, str] | None:
        match self._prints.at(body, node).code if node else None:
            case [Definition(home, ast.ClassDef(name))]:
                return home.file, name
        return None

    def _read_call(self, body: Body, call: ast.Call) -> None:
        keywords = {each.arg: each.value for each in call.keywords}
        first = call.args[0] if call.args else None
        if self._name(body, call.func) == "add_node" and (given := first or keywords.get("node")):
            match self._value(self._prints.at(body, given)):
                case ast.Constant(str(name)) | ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                    self.nodes.add(name)
                case _:
                    self.computed_nodes += 1
        is_asking = self._name(body, call.func) == "HumanInTheLoopMiddleware"
        if asked := keywords.get("interrupt_on") or (first if is_asking else None):
            self.approvals.add(self._prints.digest_with_locals(self._prints.at(body, asked)))
        for key in ("interrupt_before", "interrupt_after"):
            if key in keywords:
                self._read_breakpoints(key, self._prints.at(body, keywords[key]))

    def _read_breakpoints(self, key: str, cursor: Cursor, is_item: bool = False) -> None:
        match self._value(cursor):
            case ast.Constant(name):
                self.breakpoints[key].update([name] if isinstance(name, str) else [])
            case ast.List(items) | ast.Tuple(items) if not is_item:
                for each in items:
                    self._read_breakpoints(key, self._prints.at(cursor.code[0].body, each), is_item=True)
            case _:
                self.computed_breakpoints[key].add(self._prints.digest_with_locals(cursor))

    def _reducer(self, body: Body, annotation: ast.expr) -> str:
        cursor = self._prints.at(body, annotation)
        match self._value(cursor):
            case ast.Subscript(head, ast.Tuple([_, *metadata])):
                body = cursor.code[0].body
                for each in reversed(metadata) if self._name(body, head) == "Annotated" else ():
                    given = self._prints.at(body, each)
                    # A call is a constraint, such as `Field(...)`.
                    if not isinstance(self._value(given), ast.Call | ast.Constant):
                        return self._prints.outside_name(body, each) or self._prints.digest(given)
        return ""

    def _name(self, body: Body, node: ast.expr) -> str:
        spelled = node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")
        return (self._prints.outside_name(body, node) or spelled).rpartition(".")[2]

    @staticmethod
    def _value(cursor: Cursor) -> ast.AST | None:
        return cursor.code[0].node if cursor.exact and not cursor.changers else None
