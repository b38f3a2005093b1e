"""Reading a `StateGraph`: what the IR holds, and the mistakes that are reported."""

import re
import sys
import textwrap
import time
import types

import pytest
from langgraph.errors import InvalidUpdateError

from b4c.cli.mermaid import flowchart
from tests.support.apps import agent
from tests.support.compiler import diagnostics, ir_of, tool

ROUTE = "src/app/g/index.py"
HEAD = """
import enum, functools, operator, os
from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired, TypedDict, Union
import langgraph.graph as lg
from langchain_core.runnables import RunnableLambda
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Send
from pydantic import BaseModel

class S(TypedDict, total=False):
    x: str
    log: Annotated[list, operator.add]

def a(state): return {}
def b(state): return {}
def look(word: str):
    "Look."
    return word
"""
NEW = "graph = StateGraph(S)\n"
AB = NEW + "graph.add_node(a).add_node(b).add_edge(START, 'a')\n"
MADE = (
    "def make():\n    g = StateGraph(S).add_node(a)\n    g.add_edge(START, '«c|a»')\n    return g.compile()\n"
)


def app_with(make_app, source):
    files = source if isinstance(source, dict) else {ROUTE: source}
    return make_app({name: HEAD + text + "\n" for name, text in files.items()})


def run(source, monkeypatch):
    module = types.ModuleType("graph_under_test")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(HEAD + source, vars(module))
    graph = module.graph() if isinstance(module.graph, types.FunctionType) else module.graph
    return graph.compile() if hasattr(graph, "compile") else graph


READABLE = {
    "statements": AB + "graph.add_edge(start_key='a', end_key='b')\ngraph.set_finish_point('b')",
    "chained": "graph = lg.StateGraph(S).add_node('n', a).set_entry_point('n')"
    ".add_edge('n', lg.END).compile()",
    "rebound": AB + "graph = graph.add_edge('a', 'b')\ngraph = graph.compile().with_config(tags=[])",
    "name_reused": "g = StateGraph(S)\ng.add_node(a).add_edge(START, 'a')\ninner = g.compile(name='in')\n"
    "g = StateGraph(S)\ng.add_node(inner).add_edge(START, 'in')\ngraph = g.compile()",
    "factory": "def graph():\n    g = StateGraph[S](S)\n    g.add_sequence([a, ('c', b)])\n"
    "    g.add_edge(START, 'a')\n    return g",
    "extended": "def base():\n    return StateGraph(S).add_node(a)\ngraph = base()\n"
    "graph.set_entry_point('a')",
    "constants": "N = 'n'\n" + NEW + "graph.add_node(node=N, action=a).add_edge(START, N)",
    "runnables": NEW + "graph.add_node(RunnableLambda(a)).add_node(ToolNode([look]))\n"
    "graph.add_edge(START, 'a').add_conditional_edges('a', tools_condition).add_edge('tools', 'a')",
    "join": AB + "graph.add_node('c', a).add_edge(START, 'b').add_edge(['a', 'b'], 'c')",
    "dict_map": AB + "MAP = {True: 'b', False: END}\ngraph.add_conditional_edges('a', b, path_map=MAP)",
    "list_map": NEW
    + "graph.add_node(a).add_node(b).set_conditional_entry_point(lambda s: s['x'], ['a', 'b'])",
    "literal": AB + "def r(s) -> \"Literal['a', 'b', '__end__']\": return s['x']\n"
    "graph.add_conditional_edges('a', r)",
    "command": "def c(s) -> Union[Command[Literal['a', 'b']], dict]: return s['x']\n"
    + AB
    + "graph.add_node(c).add_edge('a', 'c')",
    "destinations": AB + "graph.add_node('c', a, destinations={'b': 'label'}).add_edge('a', 'c')",
}


@pytest.mark.parametrize("source", READABLE.values(), ids=READABLE)
def test_the_graph_is_the_one_that_langgraph_builds(make_app, monkeypatch, source):
    ours = ir_of(app_with(make_app, source)).routes[0].entry.graph
    theirs = run(source, monkeypatch).get_graph()
    assert set(ours.nodes) == theirs.nodes.keys() - {"__start__", "__end__"}
    # LangGraph also draws an edge to the end from a node that has none.
    implied = {(name, "__end__", False) for name in set(ours.nodes) - {edge.source for edge in ours.edges}}
    assert set(ours.edges) | implied == {(e.source, e.target, e.conditional) for e in theirs.edges}


UNREADABLE = {
    "loop": AB + "for name in 'cd':\n    graph.add_node(name, a)",
    "branch": AB + "if os.environ.get('C'):\n    graph.add_node('c', a)",
    "expression": AB + "os.environ.get('C') and graph.add_node('c', a)",
    "handed_over": AB + "def more(g): g.add_node('c', a)\nmore(graph)",
    "closure": AB + "def more(): graph.add_node('c', a)\nmore()",
    "alias": AB + "other = graph\nother.add_node('c', a)",
    "old_name": "g = StateGraph(S).add_node(a)\ngraph = g\nif os.sep: g.add_node('c', a)",
    "bound_method": AB + "add = graph.add_node\nadd('c', a)",
    "computed": AB + "graph.add_node('C'.lower(), a)",
    "spread": AB + "graph.add_node(*('c', a))",
    "grown_list": AB + "steps = [('d', a)]\nsteps.append(('c', a))\ngraph.add_sequence(steps)",
    "renamed": AB + "def rename(f): return f\n@rename\ndef d(s): return {}\ngraph.add_node(d)",
    "name_assigned": "a.__name__ = 'c'\n" + NEW + "graph.add_node(a).add_node('a', b)",
    "subgraph_named": AB + "inner = StateGraph(S).add_node(a).set_entry_point('a').compile()\n"
    "inner.name = 'c'\ngraph.add_node(inner)",
    "constant_replaced": "class N: C = 'd'\nN.C = 'c'\n" + AB + "graph.add_node(N.C, a)",
    "cached": "@functools.cache\ndef base(): return StateGraph(S)\nbase().add_node('c', a)\ngraph = base()",
    "getter": "g = StateGraph(S)\ndef base(): return g\nbase().add_node('c', a)\ngraph = base()",
    "two_builders": AB + "if os.sep:\n    graph = StateGraph(S).add_node('c', a)",
}


@pytest.mark.parametrize("source", UNREADABLE.values(), ids=UNREADABLE)
def test_nothing_is_said_of_a_graph_whose_nodes_are_unknown(make_app, source):
    app = app_with(make_app, source + "\ngraph.add_edge('a', 'c')")
    assert ir_of(app).routes[0].entry.graph is None
    assert found_in(app) == []


UNDRAWN = {
    "loop": "for name in 'b':\n    graph.add_edge('a', name)",
    "branch": "if os.sep: graph.add_edge('a', 'b')\nelse: graph.add_edge('a', END)",
    "router": "graph.add_conditional_edges('a', lambda s: s['x'])",
    "map": "graph.add_conditional_edges('a', b, {n: n for n in 'ab'})",
    "goto": "graph.add_node('c', lambda s: Command(goto=s['x'])).add_edge('a', 'c')",
}


@pytest.mark.parametrize("source", UNDRAWN.values(), ids=UNDRAWN)
def test_a_graph_with_unknown_edges_is_not_drawn(make_app, source):
    app = ir_of(app_with(make_app, AB + source))
    assert app.routes[0].entry.graph.to_json() is None
    assert "subgraph" not in "".join(flowchart(app))


def found_in(app):
    codes = {"E1128", "W1119", "W1120", "W1121", "W1122", "W1123"}
    return [each.code.value[3:] for each in diagnostics(app) if each.code.value[3:] in codes]


def node(text, state="S", more=""):
    """A graph that runs the function `n`, and then `a`."""
    return f"{text}\ngraph = StateGraph({state}).add_sequence([n, a]).add_edge(START, 'n')\n{more}"


def router(text, path_map=None):
    return f"{AB}graph.add_edge('a', 'b')\n{text}\ngraph.add_conditional_edges('b', r, {path_map})"


def pair(second="return {'x': ''}", edges="graph.add_edge(START, 'q')", state="S", options=""):
    return (
        f"def p(s): return {{'x': '', 'log': []}}\ndef q(s):\n{textwrap.indent(second, '    ')}\n"
        f"graph = StateGraph({state}).add_node(p).add_node(q, {options}).add_edge(START, 'p')\n{edges}"
    )


# `«wrong|right»` marks where a mistake and its mended twin differ.
MISTAKES = {
    "edge": ("E1128", AB + "graph.add_edge('a', '«c|b»')"),
    "source": ("E1128", AB + "graph.add_edge(['a', '«c|a»'], 'b')"),
    "constants": ("E1128", "class N: B = '«c|b»'\n" + AB + "graph.add_edge('a', N.B)"),
    "enum_value": ("E1128", "class N(enum.Enum): B = '«c|b»'\n" + AB + "graph.add_edge('a', N.B.value)"),
    "enum_auto": ("E1128", "class N(enum.StrEnum): B = enum.auto(); C = enum.auto()\n"
                  + AB + "graph.add_edge('a', N.«C|B»)"),
    "dict_call_map": ("E1128", router("r = lambda s: 'go'", "dict(go='«c|a»')")),
    "repeated": ("W1119", "def graph():\n    return StateGraph(S).add_sequence([a, b«, ('a', b)|»])"
                 ".set_entry_point('a')"),
    "added_twice": ("E1128", "graph = StateGraph(S).add_node(a)«.add_node('a', b)|».set_entry_point('a')"),
    "table": ("W1119", router("r = lambda s: {1: '«c|a»', 2: END}[s['x']]")),
    "table_default": ("W1119", router("r = lambda s: {1: END}.get(s['x'], '«c|a»')")),
    "fallback": ("W1119", router("r = lambda s: s['x'] or '«c|a»'")),
    "appended": ("W1119",
        router("def r(s):\n    to = []\n    for x in s: to.append(Send('«c|a»', x))\n    return to")),
    "merged": ("W1121", node("def n(s): return s | {'«y|x»': 1}")),
    "state_changed": ("W1121", node("def n(s):\n    s['«y|x»'] = s['log']\n    return s")),
    "constructed": ("W1121", node("def n(s): return S(«y|x»=1)")),
    "agent_state": ("W1121", node("from langchain.agents import AgentState\nclass M(AgentState): x: int\n"
                                  "def n(s): return {'«y|x»': 1, 'messages': []}", "M")),
    "described": ("W1122", "class M(S): x: Annotated[str, «'Text.'|operator.add»]\n" + pair(state="M")),
    "mapped": ("W1122", "def n(s): return {'«x|log»': []}\n" + NEW + "graph.add_node(n)\n"
               "graph.add_conditional_edges(START, lambda s: [Send('n', x) for x in 'ab'])"),
    "end_in_quotes": ("E1128", AB + "graph.add_edge('a', 'b').add_edge('b', «'END'|END»)"),
    "map": ("E1128", router("r = lambda s: s[0]", "{1: '«c|a»'}")),
    "destinations": ("E1128", node("def n(s): pass", more="graph.add_node('d', a, destinations=('«c|a»',))\n"
                                   "graph.add_edge('a', 'd')")),
    "interrupt": ("E1128", node("def n(s): pass", more="graph = graph.compile(interrupt_before=['«c|a»'])")),
    "no_entry": ("E1128", NEW + "graph.add_node(a)«|.set_entry_point('a')»"),
    "called_factory": ("E1128", MADE + "graph = make()"),
    "imported": ("E1128", {"src/lib/g.py": MADE + "made = make()", ROUTE: "from lib.g import made as graph"}),
    "imported_builder": ("E1128", {
        "src/lib/g.py": "built = StateGraph(S).add_node(a)",
        ROUTE: "from lib.g import built\nbuilt.add_edge(START, '«c|a»')\ngraph = built.compile()",
    }),
    "subgraph": ("E1128", {
        "src/lib/g.py": MADE,
        ROUTE: "import lib.g\n" + NEW + "graph.add_node('s', lib.g.make()).add_edge(START, 's')",
    }),
    "late_factory": ("W1119", MADE + "graph = make"),
    "unused_module": ("W1119", {"src/lib/g.py": MADE + "made = make()", ROUTE: node("def n(s): pass")}),
    "guarded": ("W1119",
        "try:\n    made = StateGraph(S).add_node(a).set_entry_point('«c|a»').compile()\n"
        "except ValueError:\n    pass\n"
                + node("def n(s): pass")),
    "edge_in_a_branch": ("W1119", AB + "if os.sep:\n    graph.add_edge('a', '«c|b»')"),
    "router": ("W1119", router("def r(s):\n    if s: return '«c|a»'\n    return END")),
    "lambda": ("W1119", router("r = lambda s: END if s else '«c|a»'")),
    "label": ("W1119", router("def r(s): return '«a|again»'", "{'again': 'a'}")),
    "outside_literal": ("W1119", router("def r(s) -> Literal['a']: return '«b|a»'")),
    "send": ("W1119", router("def r(s): return [Send('«c|a»', x) for x in s]", "['a']")),
    "no_tools": ("W1119", router("r = tools_condition", "«None|{'tools': 'a', END: END}»")),
    "no_end": ("W1119", router("r = tools_condition", "{'tools': 'a', «'end'|END»: END}")),
    "goto": ("W1119", node("async def n(s): return Command(goto='«c|a»')")),
    "goto_variable": ("W1119",
        node("def n(s):\n    to = END\n    if s: to = '«c|a»'\n    return Command(goto=to)")),
    "goto_arm": ("W1119",
        node("def n(s):\n    if s: to = '«c|a»'\n    else: to = END\n    return Command(goto=to)")),
    "goto_annotation": ("W1119", node("def n(s) -> Command[Literal['«c|a»']]: return s['x']")),
    "not_the_parent": ("W1119", node("def n(s): return Command(goto='c'«|, graph=Command.PARENT»)")),
    "unreached": ("W1120", AB + "graph.add_edge(«'b', 'a'|'a', 'b'»)"),
    "unreached_by_router": ("W1120",
        AB + "graph.add_conditional_edges('a', lambda s: '«a|b»' if s else END)"),
    "unreached_tools": ("W1120", NEW + "graph.add_node(ToolNode([look])).add_node(a).set_entry_point('tools')"
                        "«|.add_edge('tools', 'a')»"),
    "key": ("W1121", node("def n(s): return {**s, '«y|x»': 1}")),
    "dict_call": ("W1121", node("def n(s): return dict(«y|x»=1)")),
    "update": ("W1121", node("def n(s): return Command(update={'«y|x»': 1})")),
    "filled": ("W1121", node("def n(s):\n    out = {}\n    out['«y|x»'] = 1\n    return out")),
    "helper": ("W1121", node("def h(): return {'«y|x»': 1}\ndef n(s): return h()")),
    "messages": ("W1121", node("class M(MessagesState): x: int\ndef n(s): return {'message«|s»': []}", "M")),
    "pydantic": ("W1121", node("class M(BaseModel): x: int\ndef n(s: 'M'): return {'«y|x»': 1}", "M")),
    "dataclass": ("W1121", node("@dataclass\nclass M: x: int\ndef n(s: dict): return {'«y|x»': 1}", "M")),
    "output": ("W1121",
        node("O = TypedDict('O', {'y': int})\ndef n(s): return {'y': 1}", "S«|, output_schema=O»")),
    "private": ("W1121", node("class P(TypedDict): y: int\ndef a(s«|: P»): pass\ndef n(s): return {'y': 1}")
                .replace("def a(", "def p(").replace("[n, a]", "[n, p]")),
    "parallel": ("W1122", pair("return {'«x|log»': []}")),
    "every_branch": ("W1122", pair("if not os.sep: return {'x': ''}\n«return Command(update={'x': ''})|»")),
    "second_step": ("W1122", pair(edges="graph.add_node(a).add_node(b).add_node('r', p).add_edge('p', 'a')\n"
                                  "graph.add_edge('p', 'b').add_edge('a', 'q').add_edge('«b|q»', 'r')")),
    "not_deferred": ("W1122", pair(options="«|defer=True»")),
}  # fmt: skip


def spelt(source, side):
    if isinstance(source, dict):
        return {name: spelt(text, side) for name, text in source.items()}
    return re.sub(r"«(.*?)\|(.*?)»", rf"\{side}", source)


@pytest.mark.parametrize(("code", "source"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_reported_once_and_its_twin_is_not(make_app, monkeypatch, code, source):
    assert found_in(app_with(make_app, spelt(source, 1))) == [code]
    assert found_in(app_with(make_app, spelt(source, 2))) == []
    if code == "E1128" and isinstance(source, str):
        run(spelt(source, 2), monkeypatch)
        with pytest.raises(ValueError, match=r"[Nn]ode|target|entrypoint"):
            run(spelt(source, 1), monkeypatch)
    if code == "W1122":
        run(spelt(source, 2), monkeypatch).invoke({})
        with pytest.raises(InvalidUpdateError):
            run(spelt(source, 1), monkeypatch).invoke({})


ORPHAN = "graph.add_node(b)"
SOUND = {
    "unknown_router": AB + "graph.add_conditional_edges('a', lambda s: s['x'])",
    "router_parameter": AB + "def to(n): return lambda s: n if s else END\n"
    "graph.add_conditional_edges('a', to('b'))",
    "changed_map": AB + "m = {1: END}\nm[2] = 'b'\ngraph.add_conditional_edges('a', lambda s: 2, m)",
    "edges_in_a_loop": AB + "for n in ['b']:\n    graph.add_edge('a', n)",
    "unknown_goto": node("def n(s): return Command(goto=s['x'])", more=ORPHAN),
    "unknown_result": node("def n(s): return s['x']()", more=ORPHAN),
    "collected_sends": node("def n(s):\n    to = []\n    to.append(Send('b', s))\n"
    "    return Command(goto=to)", more=ORPHAN),
    "decorated": node("def n(s): pass", more=ORPHAN + "\n@functools.singledispatch\n"
    "def d(s): return {'y': 1}\n"
                      "graph.add_node('d', d).add_edge('a', 'd')"),
    "jump_from_a_subgraph": "def up(s): return Command(goto='b', graph=Command.PARENT, update={'y': 1})\n"
    "inner = StateGraph(S).add_node(up).add_edge(START, 'up').compile()\n"
    + AB + "graph.add_node('inner', inner).add_edge('a', 'inner')",
    "shared_function": node("def n(s): return Command(goto='a') if s else Command(goto='b', update={'y': 1})",
        more="class T(S): y: int\nStateGraph(T).add_sequence([n, b]).add_edge(START, 'n').compile()"),
    "branching_helper": node("def h(k):\n    if k: return {'y': 1}\n    return {}\ndef n(s): return h(0)"),
    "key_removed": node("def n(s):\n    out = dict(y=1)\n    out.pop('y')\n    return out"),
    "label_replaced": router("def r(s):\n    to = 'A'\n    to = to.lower()\n    return to"),
    "label_tested": router("def r(s):\n    to = ''\n    if s: to = 'a'\n    if not to: to = END\n"
    "    return to"),
    "label_default": router("def r(s):\n    to = ''\n    if s: to = 'a'\n    else: to = END\n    return to"),
    "map_changed_elsewhere": {
        "src/lib/paths.py": "PATHS = [END]",
        "src/lib/more.py": "from lib.paths import PATHS\nPATHS.append('a')",
        ROUTE: "import lib.more\nfrom lib.paths import PATHS\n" + router("r = lambda s: 'a'", "PATHS"),
    },
    "scratch_key": node("def n(s):\n    s['y'] = 1\n    s['x'] = s['y']\n    return s"),
    "one_send": "def n(s): return {'x': ''}\n" + NEW + "graph.add_node(n)\n"
    "graph.add_conditional_edges(START, lambda s: [Send('n', x) for x in 'ab' if x == 'a'])",
    "dict_state": node("def n(s): return {'y': 1}", "dict"),
    "unknown_base": node("from other import Base\nclass M(Base): x: int\ndef n(s): return {'y': 1}", "M"),
    "reducer_in_an_alias": "from other import Log\nclass M(TypedDict):\n    x: NotRequired[Log]\n"
    "    log: Log\n"
    + pair(state="M"),
    "either_or": pair(edges="graph.add_conditional_edges(START, lambda s: 'q' if s else END)"),
}  # fmt: skip


@pytest.mark.parametrize("source", SOUND.values(), ids=SOUND)
def test_what_may_be_sound_is_passed_over(make_app, source):
    assert found_in(app_with(make_app, source)) == []


@pytest.mark.parametrize(
    ("one", "more"),
    [
        ("['a']", "['a', 'b']"),
        ("(s,)", "(*s,)"),
        ("ONE", "GROWN"),
        ("enumerate(ONE)", "enumerate(s)"),
        ("{'a': 1}.items()", "{**s}.items()"),
        ("range(1)", "range(2)"),
        ("s['log'][:1]", "s['log'][:-1]"),
        ("s['log'][-1:]", "s['log'][1:]"),
        ("ONE for y in 'a'", "ONE for y in s"),
    ],
)
def test_a_single_send_is_no_parallel_write(make_app, one, more):
    source = "ONE = ['a']\nGROWN = ['a']\nGROWN.append('b')\ndef n(s): return {'x': ''}\n" + NEW
    source += "graph.add_node(n).add_conditional_edges(START, lambda s: [Send('n', x) for x in ITEMS])"
    counts = [len(found_in(app_with(make_app, source.replace("ITEMS", each)))) for each in (one, more)]
    assert counts == [0, 1]


def test_a_third_module_may_add_to_a_builder(make_app):
    files = {
        "src/lib/g.py": "built = StateGraph(S)",
        "src/lib/more.py": "from lib.g import built\nbuilt.add_node(a)",
        ROUTE: "import lib.more\nfrom lib.g import built\ngraph = built.add_edge(START, 'a').compile()",
    }
    assert found_in(app_with(make_app, files)) == []


def test_a_large_graph_is_read_quickly(make_app):
    lines = (f"graph.add_node('n{n}', a).add_edge('n{n}', 'm{n}')\n" for n in range(1500))
    app, started = app_with(make_app, AB + "".join(lines)), time.process_time()
    assert len(found_in(app)) == 1500
    assert time.process_time() - started < 10


def test_mermaid_has_routes_tools_subagents_and_graphs_with_names_as_text(make_app):
    name = 'end"] <b>\n`x` #1; %%'
    app = make_app(
        {
            ROUTE: f"{HEAD}{NEW}graph.add_node({name!r}, a).set_conditional_entry_point(a, [{name!r}, END])",
            "src/app/desk/index.py": agent(),
            "src/app/desk/tools/look_up.py": tool("look_up"),
            "src/app/desk/subagents/clerk/index.py": agent('description="Files."'),
        }
    )
    assert app.b4c("routes", "--mermaid").stdout.splitlines() == [
        "flowchart LR",
        '  r0["/desk (agent)"]',
        '  t0(["look_up"])',
        "  r0 --- t0",
        '  r0 ==>|"clerk"| r1',
        '  r1["/desk/subagents/clerk (agent)"]',
        '  r2["/g (graph)"]',
        '  subgraph r2g ["/g"]',
        "    r2n0((START))",
        '    r2n1("end#34;] #60;b#62;#10;#96;x#96; #35;1#59; #37;#37;")',
        "    r2n2((END))",
        "    r2n0 -.-> r2n1",
        "    r2n0 -.-> r2n2",
        "  end",
        "  r2 --- r2g",
    ]
