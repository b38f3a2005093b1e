"""The mistakes in one graph."""

import ast
from collections.abc import Iterator
from functools import cached_property

from b4c.analysis.bodies.body import Body
from b4c.analysis.report import GraphFindings, Place
from b4c.diagnostics import Diagnostic
from b4run.contract.codes import Code
from b4run.contract.hints import suggest

from .actions import Mention, action_of
from .builders import subgraph
from .schemas import Keys, state_keys
from .structure import Node, Structure, is_tool_node
from .values import END, START

_MAX_HINTS = 20  # finding the closest name takes time in proportion to the graph
_MAX_STEPS = 8  # for which parallel branches are followed


class Faults:
    def __init__(self, structure: Structure, body: Body, compiles_at_start: bool) -> None:
        self.graph, self.body = structure, body
        self.refusal = Code.GRAPH if compiles_at_start else Code.UNKNOWN_NODE
        self.found: list[Diagnostic] = []
        self.suspected: list[Diagnostic] = []  # in functions, which another graph may share
        self.sound: set[Place] = set()

    def findings(self) -> GraphFindings:
        self._check_names()
        if not (self.found or self.suspected):  # a misspelt name also leaves its node unreached
            self.found += self._unreached()
        keys = state_keys(self.graph.schemas) if self.graph.has_all_nodes else None
        self._check_keys(keys)
        self.found += self._parallel_writes(keys or {})
        self.found += self._mapped_writes(keys or {})
        return GraphFindings(tuple(self.found), tuple(self.suspected), tuple(sorted(self.sound)))

    def _check_names(self) -> None:
        graph = self.graph
        for code, mentions in ((self.refusal, graph.validated), (Code.UNKNOWN_NODE, graph.declared)):
            self.found += (self._no_node(code, each) for each in mentions if self._is_missing(each.name))
        for name, at, _ in graph.repeated if graph.has_all_nodes else ():
            message = f"the graph already has a node `{name}`"
            self.found.append(at.place.diagnostic(self.refusal, message, "Give each node its own name."))
        jumps = [each for node in graph.nodes.values() for each in node.results.jumps]
        jumps += (each for router in graph.routers for each in router.results.jumps)
        for results, labels, is_readable in graph.routers:
            if is_readable and labels is None:
                jumps += results.labels
                continue
            for label in results.labels:
                if not is_readable or labels is None or label.name in labels:
                    self.sound.add(label.at.place)
                elif label.is_direct:
                    message = f"the router returns `{label.name}`, which is not one of its declared paths"
                    fix = "Add it to the path map, or to the router's `Literal` if there is no map."
                    self._suspect(Code.UNKNOWN_NODE, label, message, self._hint(label.name, labels, fix))
        for jump in jumps:
            if not self._is_missing(jump.name):
                self.sound.add(jump.at.place)
            elif jump.is_direct:
                self.suspected.append(self._no_node(Code.UNKNOWN_NODE, jump))

    def _is_missing(self, name: str) -> bool:
        return self.graph.has_all_nodes and name not in self.graph.nodes and name not in (START, END)

    def _no_node(self, code: Code, mention: Mention) -> Diagnostic:
        hint = self._hint(mention.name, self.graph.nodes, "Add it with `add_node`, or name another node.")
        if mention.name.strip("_").upper() in ("END", "START"):
            hint = f"Use the constant `{mention.name.strip('_').upper()}` of `langgraph.graph`."
        return mention.at.place.diagnostic(code, f"the graph has no node `{mention.name}`", hint)

    def _hint(self, name: str, choices: "set[str] | Keys | dict[str, Node]", otherwise: str) -> str:
        is_early = len(self.found) + len(self.suspected) < _MAX_HINTS
        return suggest(name, choices, otherwise) if is_early else otherwise

    def _suspect(self, code: Code, mention: Mention, message: str, hint: str) -> None:
        self.suspected.append(mention.at.place.diagnostic(code, message, hint))

    @cached_property
    def _reached(self) -> set[str]:
        targets: dict[str, list[str]] = {}
        for edge in self.graph.edges:
            targets.setdefault(edge.source, []).append(edge.target)
        reached, pending = {START}, [START]
        while pending:
            new = set(targets.get(pending.pop(), ())) - reached
            reached |= new
            pending += new
        return reached

    def _unreached(self) -> Iterator[Diagnostic]:
        graph = self.graph
        missed = [name for name in graph.nodes if name not in self._reached]
        if not (missed and graph.has_all_nodes and graph.has_all_edges) or graph.has_error_handler:
            return
        if not graph.has_entry:
            code = Code.GRAPH if self.refusal is Code.GRAPH else Code.UNREACHABLE_NODE
            hint = f'Add one, such as `add_edge(START, "{missed[0]}")`.'
            yield graph.builder.creation.place.diagnostic(code, "the graph has no edge from `START`", hint)
            return
        # A subgraph, or an agent's tool, can jump to a node of the graph around it.
        if self._mentions("PARENT", "__parent__", "handoff"):
            return
        if any(not each.results.is_complete for each in graph.routers) and self._mentions("Send"):
            return  # a `Send` is not bound by the path map
        if all(self._shows_its_jumps(node) for name, node in graph.nodes.items() if name in self._reached):
            for name in missed:
                message = f"no path from `START` leads to the node `{name}`, so it never runs"
                hint = "Add an edge to it, or remove it."
                yield graph.nodes[name].at.place.diagnostic(Code.UNREACHABLE_NODE, message, hint)

    def _shows_its_jumps(self, node: Node) -> bool:
        if node.results.is_complete or subgraph(node.given):
            return True
        call = node.given.definition
        if not (call and isinstance(call.node, ast.Call) and is_tool_node(call)):
            return False
        given = call.argument(0, "tools")
        tools = given.items() if given else None
        return tools is not None and all(map(action_of, tools)) and not self._mentions("goto")

    def _mentions(self, *words: str) -> bool:
        return any(word in text for text in self._texts for word in words)

    @cached_property
    def _texts(self) -> list[str]:
        bodies = self.body.bodies
        return [bodies.open(module.file).text for module in bodies.modules.imported()]

    def _check_keys(self, keys: Keys | None) -> None:
        for name, node in self.graph.nodes.items():
            for key in node.results.keys:
                if keys is None or key.name in keys:
                    self.sound.add(key.at.place)
                elif key.is_direct:
                    message = (
                        f"the state has no key `{key.name}`, so LangGraph drops what `{name}` returns for it"
                    )
                    hint = self._hint(
                        key.name, keys, "Add the key to the state's class, or do not return it."
                    )
                    self._suspect(Code.NODE_RESULT, key, message, hint)

    def _parallel_writes(self, keys: Keys) -> Iterator[Diagnostic]:
        reported: set[tuple[str, str]] = set()
        for step in self._parallel_steps():
            writers: dict[str, str] = {}
            for name in step:
                results = self.graph.nodes[name].results
                for key in results.keys:
                    if not (keys.get(key.name) and key.name in results.always_written):
                        continue
                    first = writers.setdefault(key.name, name)
                    if first != name and (name, key.name) not in reported:
                        reported.add((name, key.name))
                        message = f"`{first}` and `{name}` run in one step and both write `{key.name}`"
                        message += ", which has no reducer, so the run fails"
                        hint = "Give it a reducer, as in `Annotated[list, operator.add]`, or use two keys."
                        yield key.at.place.diagnostic(Code.PARALLEL_WRITE, message, hint)

    def _mapped_writes(self, keys: Keys) -> Iterator[Diagnostic]:
        graph = self.graph
        senders = [each.results for each in graph.routers] + [each.results for each in graph.nodes.values()]
        for name in sorted({name for each in senders for name in each.mapped} & graph.nodes.keys()):
            results = graph.nodes[name].results
            for key in {each.name: each for each in results.keys}.values():
                if keys.get(key.name) and key.name in results.always_written:
                    message = f"`{name}` runs once for each `Send` and writes `{key.name}`"
                    message += ", which has no reducer, so the run fails when there are two"
                    hint = "Give it a reducer, as in `Annotated[list, operator.add]`."
                    yield key.at.place.diagnostic(Code.PARALLEL_WRITE, message, hint)

    def _parallel_steps(self) -> Iterator[list[str]]:
        """Groups of nodes that certainly run in one step, after a node with several plain edges."""
        graph = self.graph
        budget = _MAX_STEPS * (len(graph.edges) + _MAX_STEPS)
        for source in graph.certain:
            step = [source] if source in self._reached else []
            for _ in range(_MAX_STEPS):
                targets = [target for name in step for target in graph.certain.get(name, ())]
                budget -= len(targets)
                known = (name for name in dict.fromkeys(targets) if name in graph.nodes)
                step = [name for name in known if not graph.nodes[name].is_irregular]
                if len(step) < 2 or budget < 0:
                    break
                yield step
