"""Entries, state, reducers and config."""

import json

import pytest

from b4c import ir

from .support import analyze, codes

IMPORTS = """\
import os
from b4run import Agent, Config
from langchain.agents import create_agent
from langchain.chat_models import init_chat_model
from langchain_anthropic import ChatAnthropic
from langgraph.graph import StateGraph
"""


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("from lib import support as graph", "graph"),
        ("from vendor import chain", "chain"),
        ("from langgraph.func import entrypoint\n@entrypoint()\ndef graph(a, *, previous): ...", "graph"),
        (
            "from langgraph.func import entrypoint\n@entrypoint()\ndef workflow(a): ...\ngraph = workflow",
            "graph",
        ),
        ("agent = create_agent('gpt-5')\ngraph = agent", "graph"),
        (
            "from langchain_core.runnables import RunnableConfig\ndef graph(given: RunnableConfig): ...",
            "graph",
        ),
        ("import contextlib\n@contextlib.asynccontextmanager\nasync def graph(config):\n    yield", "graph"),
        ("from itertools import chain\nfrom langgraph import graph\ndef workflow(state): ...", "workflow"),
        ("from vendor import agent\nasync def graph(config): ...", "graph"),
        ("workflow = StateGraph(dict).add_node('a')\ngraph = workflow.compile()", "graph"),
        ("__all__ = ['workflow']\nchain = os.x | os.y\ndef workflow(state, ctx, extra=1): ...", "workflow"),
        ("def workflow(state): ...\nif __name__ == '__main__':\n    graph = 1", "workflow"),
        ("from langchain_core.runnables import chain\n@chain\ndef chain(value): ...", "chain"),
    ],
)
def test_entry_kinds(entry, source, kind):
    report = entry(IMPORTS + source, {"src/lib.py": "import vendor\nsupport = vendor.make()"})
    assert (codes(report), report.value.kind) == ([], kind)


@pytest.mark.parametrize(
    ("source", "code", "hint"),
    [
        ("def worklfow(state): ...", "NO_ENTRY", "`workflow`"),
        ("bot = Agent(model='gpt-5')", "NO_ENTRY", "`agent`"),
        ("__all__ = []\ndef workflow(state): ...", "NO_ENTRY", "__all__"),
        ("agent = Agent(model='gpt-5')\ndef workflow(state): ...", "SEVERAL_ENTRIES", "__all__"),
        ("agent = 'text'", "ENTRY_SHAPE", "Agent("),
        ("agent = create_agent('gpt-5')", "ENTRY_SHAPE", "`graph`"),
        ("workflow = Agent(model='gpt-5')", "ENTRY_SHAPE", "`agent`"),
        ("def workflow(): ...", "ENTRY_SHAPE", "state"),
        ("def workflow(a, b, c): ...", "ENTRY_SHAPE", "state"),
        ("def workflow(state):\n    yield", "ENTRY_SHAPE", "Return"),
        ("def graph(state, ctx): ...", "ENTRY_SHAPE", "`workflow`"),
        ("def graph(state: dict): ...", "ENTRY_SHAPE", "`workflow`"),
        (
            "from langgraph.func import entrypoint\n@entrypoint()\ndef workflow(a): ...",
            "ENTRY_SHAPE",
            "`graph`",
        ),
        ("def chain(value): ...", "ENTRY_SHAPE", "`workflow`"),
        ("agent = Agent('gpt-5')", "AGENT_OPTION", "Name each"),
        ("agent = Agent()", "AGENT_OPTION", "model"),
        ("def workflow(state: Stat): ...", "TYPE", "import"),
    ],
)
def test_entry_mistakes(entry, source, code, hint):
    report = entry(IMPORTS + source)
    assert codes(report) == [code]
    assert hint in report.diagnostics[0].hint


@pytest.mark.parametrize(
    ("options", "provider", "expected"),
    [
        ("**{'model': 'gpt' + '-5'}", "openai", []),
        ("model=ChatAnthropic(model='x').with_retry()", "anthropic", []),
        ("model=init_chat_model('google_genai:x')", "google", []),
        ("model=os.environ['M'], provider='groq'", "groq", []),
        ("model=Fake()", None, []),
        ("model=os.environ['M']", None, ["HIDDEN_PROVIDER"]),
        ("model='gpt-5', provider=os.environ['P']", None, ["HIDDEN_PROVIDER"]),
        ("**os.options", None, ["HIDDEN_PROVIDER"]),
    ],
)
def test_providers(entry, options, provider, expected):
    report = entry(f"{IMPORTS}class Fake: ...\nagent = Agent({options})")
    assert (report.value.provider, codes(report)) == (provider, expected)


def test_option_errors_stand_where_the_call_does(entry):
    call = "bot = Agent(model='gpt-5', description='Hi', retry={'max_attempts': 0})"
    report = entry("from lib import bot as agent", {"src/lib.py": IMPORTS + call})
    assert report.value._replace(call=None, limits=()) == ir.Entry("agent", "Hi", "openai")
    assert [(one.file, one.anchor) for one in report.diagnostics] == [
        ("src/lib.py", ("bot", "retry", "max_attempts"))
    ]


def test_workflow_input(entry):
    known = entry("def workflow(state: dict[str, int]):\n    'Counts.'").value
    assert (known.description, json.loads(known.input.json)["type"]) == ("Counts.", "object")
    assert entry("def workflow(state): ...").value.input is None
    unknown = entry("import vendor\ndef workflow(state: vendor.State): ...")
    assert (unknown.value.input.deferred, codes(unknown)) == (True, [])


def state(make_app, source):
    return analyze(make_app({"src/app/a/state.py": source}), "state", "src/app/a/state.py")


def test_reducers_leave_a_state_static(make_app):
    report = state(
        make_app,
        """
        import operator
        from typing import Annotated, NotRequired, TypedDict
        from langgraph.graph.message import add_messages

        def merge(a, b): ...

        class State(TypedDict):
            total: Annotated[int, operator.add, "So far."]
            log: NotRequired[Annotated[list, add_messages]]
            seen: Annotated[list, merge, lambda a, b: b]
        """,
    )
    assert (codes(report), report.value.fields, report.value.required) == (
        [],
        ("total", "log", "seen"),
        ("total", "seen"),
    )
    assert json.loads(report.value.schema.json)["properties"]["total"] == {
        "description": "So far.",
        "type": "integer",
    }


def test_a_state_with_an_outside_base_has_unknown_fields(make_app):
    report = state(
        make_app, "from langgraph.graph import MessagesState\nclass State(MessagesState):\n    n: int"
    )
    assert (codes(report), report.value.fields, report.value.schema.deferred) == (["DEFERRED"], None, True)


def test_an_empty_state_has_no_fields(make_app):
    assert state(make_app, "import pydantic\nclass State(pydantic.BaseModel): ...").value.fields == ()


@pytest.mark.parametrize(
    "source", ["class Stat: ...", "class State:\n    n: int", "State = dict", "State = 1"]
)
def test_unusable_states(make_app, source):
    assert codes(state(make_app, source)) == ["STATE"]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("def n(current, incoming): ...", []),
        ("from operator import add as n", []),
        ("n = lambda a: a", ["REDUCER"]),
        ("async def n(a, b): ...", ["REDUCER"]),
        ("def n(a, b, *, c): ...", ["REDUCER"]),
        ("def reduce(a, b): ...", ["REDUCER"]),
    ],
)
def test_reducers(make_app, source, expected):
    file = "src/app/a/reducers/n.py"
    report = analyze(make_app({file: source}), "reducer", file)
    assert (codes(report), report.value) == (expected, None if expected else ir.Reducer("n", file))


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("T = ['server']\nconfig = Config(env='.e', build={'targets': T})", (("server",), ".e")),
        ("config = Config(server={'max_body_bytes': int(os.environ['N'])})", (None, None)),
        ("config = Config(env=os.environ['E'])", None),
        ("config = Config(build={'targets': [os.name]})", None),
        ("config = Config(biuld={})", None),
        ("config = {}", None),
        ("settings = Config()", None),
    ],
)
def test_config(make_app, source, value):
    report = analyze(make_app({"b4_config.py": IMPORTS + source}), "config", "b4_config.py")
    assert codes(report) == ([] if value else ["CONFIG"])
    assert value is None or (report.value.targets, report.value.env) == value


def test_a_node_named_agent_is_no_entry(entry):
    report = entry("""
        from langgraph.graph import StateGraph
        def agent(state): ...
        workflow = StateGraph(dict)
        graph = workflow.compile()
    """)
    assert (codes(report), report.value.kind) == ([], "graph")
