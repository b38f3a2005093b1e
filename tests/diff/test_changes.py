"""How `b4c diff` grades each kind of change."""

import pytest

from b4c.diff import diff
from tests.support.apps import App, agent
from tests.support.compiler import WORKFLOW, ir_of, tool

A, CHILD, CONFIG = "src/app/a/index.py", "src/app/a/subagents/c/index.py", "b4_config.py"
PAY = {A: agent(), "src/app/a/tools/pay.py": tool("pay", "cents: int")}
UNKNOWN = "cannot be compared"
STEERED = "from langgraph.graph import StateGraph\n\ngraph = StateGraph(dict)\n"


@pytest.fixture
def changes(tmp_path):
    def compare(before, after):
        """The lines that are not `compatible`. A file that is None in `after` is removed."""
        old = App(tmp_path / "old", before)
        new = App(
            tmp_path / "new", {name: text for name, text in (before | after).items() if text is not None}
        )
        found = diff(str(new.root), ir_of(new), str(old.build()), ".")
        return [f"{each.severity}: {each.message}" for each in found if each.severity != "compatible"]

    return compare


def assert_only(found, severity, text):
    if text is None:
        assert found == []
    else:
        assert len(found) == 1 and found[0].startswith(severity) and text in found[0], found


def approve(**terms):
    return repr({"approve": [{"tool": "pay", **terms}]})


PLAIN, SMALL = '{"approve": ["pay"]}', '"constrain": {"pay": lambda a, c: a["cents"] < 5}'
SCOPES = [
    (PLAIN, "None", "`/a` can now reach `pay` without approval"),
    ("None", PLAIN, None),
    (PLAIN, approve(), None),
    (PLAIN, approve(by=["boss"]), None),
    (PLAIN, '{"deny": ["pay"]}', "no longer has `pay`"),
    (approve(by=["boss"]), approve(by=["boss", "clerk"]), "`clerk` can now approve `pay`"),
    (approve(by=["boss", "clerk"]), approve(by=["boss"]), None),
    (approve(by=["boss"]), approve(always=False), "the requester can now approve"),
    (approve(always=False), PLAIN, "with `always`"),
    ('{"deny": ["pay"]}', PLAIN, "can now reach `pay`, with approval"),
    (f"{{{SMALL}}}", "None", "without its constraint"),
    (f"{{{SMALL}}}", f"{{{SMALL}}}".replace("5", "50"), UNKNOWN),
    (f"{{{SMALL}}}", f'{{{SMALL}, "approve": [{{"tool": "pay"}}]}}', None),
    (PLAIN, f'{{{SMALL}, "approve": ["pay"]}}', "if its constraint allows"),
    ('{"approve": os.environ["A"].split()}', '{"approve": os.environ["A"].split()}', None),
    ('{"approve": os.environ["A"].split()}', '{"approve": os.environ["B"].split()}', UNKNOWN),
    ("None", '{"deny": os.environ["A"].split()}', None),
    (PLAIN, '{"approve": os.environ["A"].split()}', UNKNOWN),
    (PLAIN, "os.scope()", UNKNOWN),
    ("os.scope()", "os.scope()", None),
]


@pytest.mark.parametrize(("old", "new", "text"), SCOPES)
def test_a_tool_scope(changes, old, new, text):
    before = agent(f"tools={old}", "import os")
    after = agent(f'system_prompt="Be kind.", tools={new}', "import os")
    assert_only(changes(PAY | {A: before}, {A: after}), "", text)


RULES = "LIMITS = {'pay': 5}\nOTHER = 1\n\ndef small(a, c):\n    return a['cents'] < LIMITS['pay']\n"
GUARDED = PAY | {
    A: agent('tools={"constrain": {"pay": rules.small}}', "from lib import rules"),
    "src/lib/rules.py": RULES,
}
FILLED = agent("tools=SCOPE", "SCOPE = {}")


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        ({}, {"src/lib/rules.py": RULES.replace("5", "6")}, UNKNOWN),
        ({}, {"src/lib/rules.py": RULES.replace("= 1", "= 2").replace(":\n", ':  # so\n    "Doc."\n')}, None),
        ({}, {"src/lib/more.py": "from .rules import LIMITS as L\nL['pay'] = 9\n"}, UNKNOWN),
        ({}, {"src/lib/rules.py": RULES + "same = LIMITS\nsame.update(pay=9)\n"}, UNKNOWN),
        ({}, {A: agent('tools={"constrain": {"pay": small}}', "from lib.rules import small")}, None),
        (
            {"src/lib/rules.py": RULES.replace("5", "len(open('caps.txt').read())"), "src/lib/caps.txt": "5"},
            {"src/lib/caps.txt": "55"},
            UNKNOWN,
        ),
        ({A: FILLED + 'SCOPE["approve"] = ["pay"]\n'}, {A: FILLED + 'SCOPE["approve"] = []\n'}, UNKNOWN),
        ({A: agent(f"tools={PLAIN}")}, {A: agent(f"tools={PLAIN}") + "agent.tools.clear()\n"}, UNKNOWN),
    ],
)
def test_a_computed_guard_is_compared_by_all_the_code_that_it_uses(changes, before, after, text):
    found = changes(GUARDED | before, after)
    assert bool(found) == bool(text) and all(text in each for each in found), found


FAMILY = {A: agent(), CHILD: agent(), "src/app/a/subagents/c/tools/pay.py": tool("pay")}
OTHER = {"src/app/b/index.py": agent(), "src/app/b/tools/pay.py": tool("pay")}
TOOLSET = 'from b4run import McpServer\ntoolset = McpServer(url="https://tools.example/a")\n'
GATE = "from b4run import allow\ndef middleware(req):\n    return allow()\n"
POLICY = (
    "from b4run import ThreadAccess, permit\nthread_access = ThreadAccess(fallback=lambda req: permit())\n"
)


MEMORY, SCHEDULE = "src/app/a/memory.py", "src/app/a/schedule.py"
TICK = """
from b4run import Principal, Schedule
schedule = Schedule(cron="0 * * * *", principal=Principal("bot", roles=["clerk"]))
"""


def memory(*scope):
    fact = "from pydantic import BaseModel\nclass Fact(BaseModel):\n    text: str\n"
    return (
        f"{fact}from b4run import Memory\nmemory = Memory(kind='episodic', scope={[*scope]}, schema=Fact)\n"
    )


def delegating(action):
    rule = f'{{"rules": {{"b": {{"action": "{action}"}}}}}}'
    return {A: agent(f'subagents={{"b": b}}, delegation={rule}', "from app.b.index import agent as b")}


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        ({A: agent()}, {"src/tools/erase.py": tool("erase")}, "`/a` can now reach `erase` without approval"),
        ({A: WORKFLOW}, {"src/tools/erase.py": tool("erase")}, "`/a` can now reach `erase`"),
        ({A: agent()}, OTHER, None),
        ({A: agent()}, FAMILY, "`/a` can now reach `pay` through `/a/subagents/c` without approval"),
        ({A: agent(), "src/tools/pay.py": tool("pay")}, {CHILD: agent()}, None),
        ({A: agent(f"tools={PLAIN}"), "src/tools/pay.py": tool("pay")}, {CHILD: agent()}, "through"),
        ({A: agent()} | OTHER, delegating("allow"), "`pay` through `/b` without approval"),
        ({A: agent()} | OTHER, delegating("deny"), None),
        (delegating("allow") | OTHER, delegating("approve"), None),
        (delegating("approve") | {"src/app/b/index.py": agent()}, delegating("allow"), "start `b` without"),
        ({A: agent('tools={"deny": ["runBash"]}'), "workspace/a.md": ""}, {A: agent()}, "`runBash`"),
        ({A: agent(), "src/app/a/plan.md": "- [ ] Go\n", "workspace/.keep": ""}, {}, None),
        ({A: agent()}, {"src/toolsets/web.py": TOOLSET}, "can now reach the toolset `web`"),
        (
            {A: agent(), "src/toolsets/web.py": TOOLSET},
            {"src/toolsets/web.py": TOOLSET.replace("/a", "/b")},
            UNKNOWN,
        ),
        (
            {A: agent(f"tools={PLAIN}"), "src/toolsets/web.py": TOOLSET},
            {A: agent()},
            "`pay` without approval",
        ),
        ({A: agent()}, {A: agent() + 'expose = ["mcp"]\n'}, "newly exposed by `mcp`"),
        ({A: agent()}, {A: agent() + "client_tools = True\n"}, "the tools that clients send"),
        ({A: STEERED}, {A: STEERED + "client_steering = True\n"}, "skip its nodes"),
        ({A: agent(), "src/middleware.py": GATE}, {"src/middleware.py": None}, "the middleware is gone"),
        ({A: agent(), "src/middleware.py": GATE}, {"src/middleware.py": GATE.replace("()", "({})")}, UNKNOWN),
        ({A: agent()}, {"src/middleware.py": GATE}, None),
        (
            {A: agent(), "src/toolsets/web.py": "import os\n" + TOOLSET},
            {"src/toolsets/web.py": TOOLSET},
            None,
        ),
        (
            {A: agent(), MEMORY: memory("route", "workspace")},
            {MEMORY: memory("workspace")},
            "apart by `route`",
        ),
        ({A: agent(), MEMORY: memory("route", "workspace")}, {MEMORY: memory("workspace", "route")}, None),
        (
            {A: agent(), MEMORY: memory("route")},
            {CONFIG: 'from b4run import Config\nconfig = Config(memory={"resolve_scope": lambda c: {}})\n'},
            "`memory.resolve_scope` is new",
        ),
        ({A: WORKFLOW, SCHEDULE: TICK}, {SCHEDULE: TICK.replace("clerk", "boss")}, "changed principal"),
        ({A: WORKFLOW, SCHEDULE: TICK}, {SCHEDULE: TICK.replace("0 *", "5 *")}, None),
        ({A: agent(), "src/middleware.py": GATE}, {"src/thread_access.py": POLICY}, "replaces the rule"),
    ],
)
def test_reach_and_gates(changes, before, after, text):
    assert_only(changes(before, after), "authority", text)


def sandbox(more=""):
    return f'sandbox={{"provider": DockerSandbox(), {more}}}'


CORS = 'server={"cors": {"origins": ["https://a.example"], "credentials": %s}}'
JWT = 'auth=Jwt(secret=os.environ["S"], issuer="me")'


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (JWT, "", "`auth` is gone"),
        ("", JWT, None),
        (JWT, JWT.replace(', issuer="me"', ""), "`auth.issuer` is gone"),
        (JWT, JWT.replace('"me"', '"me", audience="shop"'), None),
        (JWT, JWT.replace('"S"', '"T"'), UNKNOWN),
        ("auth=lambda r: None", "auth=lambda r: r.who", UNKNOWN),
        ("", 'permissions={"mode": "bypass"}', "was `interactive`, and is now `bypass`"),
        ("", 'permissions={"mode": "non-interactive"}', None),
        ("", 'permissions={"allow": {"bash": ["rm"]}}', "`permissions.allow.bash` now has `rm`"),
        (
            'permissions={"allow": {"readFile": ["/a"]}}',
            'permissions={"allow": {"readFile": ["/a/b"]}}',
            None,
        ),
        (
            'permissions={"allow": {"readFile": ["/a"]}}',
            'permissions={"allow": {"readFile": ["/ab"]}}',
            "/ab",
        ),
        ('permissions={"deny": {"tool": ["pay"]}}', "", "no longer has `pay`"),
        ("permissions=os.rules(1)", "permissions=os.rules(1), telemetry=False", None),
        ("permissions=os.rules(1)", "permissions=os.rules(2)", UNKNOWN),
        (sandbox(), "", "the sandbox is gone"),
        (sandbox(), sandbox('"network": {"mode": "allow"}'), "`sandbox.network.mode` was `deny`"),
        (sandbox('"network": {"mode": "allow"}'), sandbox('"resources": {"cpus": 1}'), None),
        (sandbox(), sandbox('"security": {"run_as_non_root": False}'), "is now off"),
        (sandbox('"resources": {"cpus": 1}'), sandbox(), "is now unlimited"),
        ("", 'workspace={"shared": True}', "`workspace.shared`"),
        (sandbox('"env": {"A": "1"}'), sandbox('"env": {"A": os.environ["KEY"]}'), "`sandbox.env.A`"),
        (sandbox('"env": {"A": "1"}'), sandbox('"env": {"A": "2"}'), None),
        ("auth=os.gate(a=1, b=2)", "auth=os.gate(b=2, a=1)", None),
        (CORS % False, CORS % True, "`server.cors.credentials`"),
        ("", f'permissions={{"allow": {{"bash": ["curl -u sk-{"aB3dE6gH" * 5}"]}}}}', "`curl -u ...`"),
    ],
)
def test_settings(changes, old, new, text):
    imports = "import os\nfrom b4run import Config, Jwt\nfrom b4run.sandbox import DockerSandbox\n"
    before, after = ({CONFIG: f"{imports}config = Config({each})\n"} for each in (old, new))
    assert_only(changes({A: WORKFLOW} | before, after), "authority", text)


def state(field, item="id: str"):
    return f"""
        from typing import Annotated, Literal
        from pydantic import BaseModel, Field
        import vendor

        class Item(BaseModel):
            {item}
            parts: list["Item"] = []

        class State(BaseModel):
            x: {field} = None
    """


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (["int"], ["float | str"], None),
        (["float"], ["int"], "`x` in the state of `/a` takes integer, and no longer number"),
        (["str | None"], ["str"], "no longer null"),
        (['Literal["a", "b"]'], ['Literal["a"]'], 'no longer takes `"b"`'),
        (['Literal["a"]'], ["str"], None),
        (["str"], ['Literal["a"]'], "takes only"),
        (["list[int | str]"], ["list[int]"], "`x[]`"),
        (["dict[str, float]"], ["dict[str, int]"], "`x[*]`"),
        (["tuple[int, int]"], ["list[int]"], None),
        (["tuple[int, float]"], ["tuple[int, int]"], "`x[1]`"),
        (["int"], ["Annotated[int, Field(le=5)]"], "`maximum: 5`"),
        (["Annotated[int, Field(gt=0)]"], ["Annotated[int, Field(ge=1)]"], None),
        (["Annotated[float, Field(ge=0)]"], ["Annotated[float, Field(gt=0)]"], "exclusiveMinimum"),
        (["Annotated[str, Field(max_length=5)]"], ["Annotated[str, Field(max_length=9)]"], None),
        (["Annotated[str, Field(max_length=9)]"], ["Annotated[str, Field(max_length=5)]"], "maxLength"),
        (
            ["list[Item]"],
            ["list[Item]", "id: str; n: int"],
            "`x[].n` in the state of `/a` is new and required",
        ),
        (["list[Item]"], ["list[Item] | None", "id: str; n: int = 0"], None),
        (["vendor.A"], ["vendor.A = None; y: int"], None),
        (["vendor.A"], ["vendor.B"], UNKNOWN),
        (["list[Item]", "id: str; n: int"], ["list[Item]"], "`x[].n` in the state of `/a` is gone"),
        (["Annotated[int, max]"], ["int"], "the reducer of `x`"),
        (["Annotated[int, max]"], ["Annotated[int, min]"], "the reducer of `x`"),
        (["Annotated[int, max]"], ["Annotated[float, max, Field(description='Top.')]"], None),
        (["int = 0; y: int"], ["int"], "`y` in the state of `/a` is gone"),
    ],
)
def test_a_type_in_the_state(changes, old, new, text):
    file = "src/app/a/state.py"
    assert_only(changes({A: agent(), file: state(*old)}, {file: state(*new)}), "breaking", text)


TYPED = "from pydantic import BaseModel\nclass In(BaseModel):\n    a: int\ndef workflow(state: In): ...\n"
GRAPH = """
from typing import TypedDict
from pydantic import BaseModel
from langgraph.graph import START, StateGraph
class S(TypedDict):
    a: float
def review(state): ...
graph = StateGraph(S).add_node(review).add_edge(START, "review").compile()
"""
MODEL_GRAPH = GRAPH.replace("(TypedDict)", "(BaseModel)")
BUILT = MODEL_GRAPH.replace("graph = ", "def build(): return ") + "def graph(): return build()\n"
APPROVED = PAY | {A: agent(f"tools={PLAIN}")}
TOOL, REDUCER = "src/app/a/tools/pay.py", "src/app/a/reducers/x.py"
REDUCED = {A: agent(), "src/app/a/state.py": state("int"), REDUCER: "def x(a, b): return a + b\n"}
SUMMED = "import operator\nfrom typing import Annotated" + GRAPH.replace(
    "float", "Annotated[float, operator.add]"
)
NESTED = (
    GRAPH.replace("graph = ", "inner = ")
    + 'graph = StateGraph(S).add_node("in", inner).add_edge(START, "in")\n'
)


def config(options):
    return {CONFIG: f"from b4run import Config\nconfig = Config({options})\n"}


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        (PAY | OTHER, {A: None, TOOL: None}, "`/a` is gone"),
        ({A: agent()}, {A: WORKFLOW}, "is now `workflow`"),
        ({A: agent()}, {A: None, "src/app/a/[id]/index.py": agent()}, "with the new parameter `id`"),
        ({A: agent()}, {A: None, "src/app/(g)/a/index.py": agent()}, None),
        ({A: TYPED}, {A: TYPED.replace("a: int", "a: int; b: str")}, "`b` in the input of `/a` is new and"),
        ({A: TYPED}, {A: TYPED.replace("a: int", "b: str = ''")}, None),
        ({A: GRAPH}, {A: GRAPH.replace("review", "check")}, "no longer has the node `review`"),
        ({A: GRAPH}, {A: GRAPH.replace("a: float", "a: float; b: str")}, None),
        ({A: GRAPH}, {A: GRAPH.replace("a: float", "a: int")}, "`a` in the state"),
        ({A: BUILT}, {A: BUILT.replace("a: float", "a: int")}, "`a` in the state"),
        ({A: BUILT}, {A: BUILT.replace("a: float", "a: float; b: str")}, "`b` in the input"),
        ({A: BUILT}, {A: BUILT.replace("a: float", "a: float; b: str = ''")}, None),
        ({A: MODEL_GRAPH}, {A: MODEL_GRAPH.replace("a: float", "a: float; b: str")}, "`b` in the input"),
        (APPROVED, {TOOL: tool("pay", "euros: int")}, "`pay`, which needs approval in `/a`, has changed"),
        (APPROVED, {TOOL: tool("pay", "cents: int", "Pay.\n\n    Args:\n        cents: How much.\n")}, None),
        (PAY, {TOOL: tool("pay", "euros: int")}, None),
        (
            APPROVED | {TOOL: tool("pay", "a: int, b: int | str")},
            {TOOL: tool("pay", "b: str | int, a: int")},
            None,
        ),
        (REDUCED, {REDUCER: "def x(a, b): return b\n"}, "the reducer of `x`"),
        (REDUCED, {REDUCER: "def x(a, b):\n    return a + b  # a sum\n"}, None),
        ({A: SUMMED}, {A: GRAPH}, "the reducer of `a`"),
        (
            {A: SUMMED},
            {A: SUMMED.replace("import operator", "from operator import add").replace("operator.", "")},
            None,
        ),
        ({A: NESTED}, {A: NESTED.replace("review", "check")}, "no longer has the node `review`"),
        ({A: GRAPH}, {A: "import os\n" + GRAPH.replace("(review)", "(os.name, review)")}, UNKNOWN),
        ({A: agent() + 'expose = ["mcp"]\n'}, {A: agent()}, "no longer exposed by `mcp`"),
        (
            PAY | {"src/api.py": "from fastapi import FastAPI\napp = FastAPI()\n"},
            {"src/api.py": None},
            "endpoints",
        ),
        (PAY, config('database={"schema": "x"}'), "`database.schema` has changed"),
        (PAY, config('database={"table_prefix": "b4_", "pool_size": 3}'), None),
        (PAY, config("store=lambda: None"), "`store` has changed"),
        (PAY, config('server={"thread_ttl_seconds": 60}'), "will be deleted"),
        (
            PAY | config('server={"thread_ttl_seconds": 60}'),
            config('server={"thread_ttl_seconds": 90}'),
            None,
        ),
    ],
)
def test_what_callers_rely_on(changes, before, after, text):
    assert_only(changes(before, after), "breaking", text)


HOOK = config('webhooks=[{"url": "https://a.example/token", "secret": "whsec_" + "k" * 32}]')


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        (PAY, HOOK, "`webhooks` is new"),
        (PAY | HOOK, {k: v.replace("a.example", "b.example") for k, v in HOOK.items()}, "`webhooks`"),
        (PAY | HOOK, config(""), "`webhooks` is gone"),
        (PAY | HOOK, HOOK, None),
    ],
)
def test_a_webhook_is_authority(changes, before, after, text):
    found = changes(before, after)
    assert_only(found, "authority", text)
    assert "token" not in "".join(found)


def test_a_breakpoint_is_an_approval(changes):
    stops = GRAPH.replace("compile()", 'compile(interrupt_before=["review"])')
    assert changes({A: stops}, {A: GRAPH}) == ["authority: `/a` no longer pauses before `review`"]


def factory(options, first="pass"):
    head, _, built = GRAPH.partition("graph = ")
    return f"{head}def graph():\n    {first}\n    return {built.replace('compile()', f'compile({options})')}"


STOPS = 'interrupt_before=["review"]'
ASKING = """
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware as Ask
graph = create_agent("openai:gpt-5", system_prompt="Help.", middleware=[Ask({"pay": True})])
"""


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        (factory(STOPS), factory(""), "no longer pauses before `review`"),
        (GRAPH.replace("compile()", f"compile({STOPS})"), factory(STOPS), None),
        (factory(STOPS), factory('interrupt_before="*"'), None),
        (factory("interrupt_after=at", "at = ['review']"), factory("interrupt_after=at", "at = []"), UNKNOWN),
        (ASKING, ASKING.replace("True", "False"), "`interrupt_on`"),
        (ASKING, ASKING.replace("Help.", "Be kind."), None),
    ],
)
def test_a_pause_counts_wherever_it_is_declared(changes, old, new, text):
    assert_only(changes({A: old}, {A: new}), "authority", text)


REVIEWED = """
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
LIMIT = 100
def review(state):
    if state["cents"] > LIMIT:
        return {"ok": interrupt("Pay?")}
def pay(state): ...
builder = StateGraph(dict).add_node("check", review).add_node(pay)
graph = builder.add_edge(START, "check").add_edge("check", "pay").compile()
"""
LOST = "has lost an `interrupt()` in"


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ('interrupt("Pay?")', "True", f"{LOST} `review`"),
        ("100", "9000", "when `/a` calls `interrupt()` in `review`"),
        ("    if state", "    if state['vip']: return\n    if state", UNKNOWN),
        ('add_edge("check", "pay")', 'add_edge(START, "pay")', "can now reach `pay` without passing"),
        ("    if state", "    for x in state:\n        if x: return\n    if state", UNKNOWN),
        ("    if state", "    match state['vip']:\n        case True: return\n    if state", UNKNOWN),
        ("    if state", "    for x in state:\n        if x: continue\n    if state", None),
        ("    if state", "    if state:\n        def key(x): return x\n    if state", None),
        ("Pay?", "May I pay?", None),
        ("review", "approve", None),
        ('if state["cents"] > LIMIT', "with open('log')", None),
        ('interrupt("Pay?")}', 'ask()}\ndef ask(): return interrupt("Pay?")', None),
        ("def pay(state): ...", "def pay(state): interrupt('Sure?')", None),
    ],
)
def test_an_interrupt_in_a_graph_is_an_approval(changes, old, new, text):
    assert_only(changes({A: REVIEWED}, {A: REVIEWED.replace(old, new)}), "authority", text)


ASKS = """
import functools
from langgraph import types
def confirm(): return types.interrupt("Sure?")
def confirmed(function):
    @functools.wraps(function)
    def asking(**values): return confirm() and function(**values)
    return asking
"""


@pytest.mark.parametrize(
    ("file", "source", "asking"),
    [
        (TOOL, 'def pay() -> None:\n    "Pay."\n    asks.confirm(); asks.confirm()', "; asks.confirm()"),
        (TOOL, '@asks.confirmed\ndef pay() -> None:\n    "Pay."\n    asks.confirm()', "@asks.confirmed"),
        (A, "def workflow(state: dict):\n    return 1 and asks.confirm()", " and asks.confirm()"),
    ],
)
def test_an_interrupt_counts_in_tools_and_workflows_and_through_helpers(changes, file, source, asking):
    source = f"from lib import asks\n{source}\n"
    found = changes(PAY | {"src/lib/asks.py": ASKS, file: source}, {file: source.replace(asking, "")})
    assert found and all(each.startswith("authority") and LOST in each for each in found), found


def test_the_line_ends_of_a_data_file_do_not_count(changes):
    rules = {"src/lib/rules.py": RULES.replace("5", "len(open('caps.txt').read())")}
    assert changes(GUARDED | rules | {"src/lib/caps.txt": "5\n"}, {"src/lib/caps.txt": "5\r\n"}) == []


@pytest.mark.parametrize(
    ("before", "after", "text"),
    [
        ('{"daily_cost_usd": 5}', "None", "`limits.daily_cost_usd` was 5, and is now unlimited"),
        ('{"run_seconds": 5}', '{"run_seconds": 4, "runs_per_minute": 9}', None),
        ("None", '{"concurrent_runs": 2000}', "was 1000, and is now 2000"),
        ('{"run_seconds": len(__name__)}', "None", "`limits.run_seconds` is gone"),
    ],
)
def test_limits(changes, before, after, text):
    assert_only(changes(PAY | config(f"limits={before}"), config(f"limits={after}")), "authority", text)
