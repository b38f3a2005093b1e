"""What code asks of its context, against what its route has. `[[wrong|right]]` marks each mistake."""

import pytest

from tests.support.twins import assert_silent, assert_twins, findings

INDEX, STATE = "src/app/shop/[tenant]/index.py", "src/app/shop/[tenant]/state.py"
OWN, SHARED, LIB = "src/app/shop/[tenant]/tools/find.py", "src/tools/find.py", "src/lib/util.py"
FLOW, OTHER = "src/app/bill/[account]/index.py", "src/app/other/index.py"
CODES = ("B4_W1110", "B4_W1111", "B4_W1112", "B4_W1114")


def agent(options="", head=""):
    return f'from b4run import Agent\n{head}\nagent = Agent(model="gpt-5-mini", {options})\n'


def find(*lines, signature="ctx: ToolContext", head=""):
    body = "".join(f"    {line}\n" for line in lines)
    return (
        f'from b4run import ToolContext, ToolResult\n{head}\ndef find({signature}):\n    """Find."""\n{body}'
    )


def flow(*lines, signature="state, ctx", head=""):
    return f"{head}\nasync def workflow({signature}):\n" + "".join(f"    {line}\n" for line in lines)


BASE = {
    INDEX: agent(),
    STATE: "from pydantic import BaseModel, Field\nclass State(BaseModel):\n"
    '    orders: list[str] = []\n    user_name: str = Field("", alias="userName")\n',
    "src/tools/price.py": 'def price(item: str, count: int = 1) -> int:\n    """Price."""\n    return 5\n',
}
READ = 'return ctx.params["[[tenant_id|tenant]]"]'
TENANT = 'return ctx.params["tenant"]'

KEYS = {
    "subscript": {OWN: find(READ)},
    "attribute": {OWN: find('return ctx.params[[.tenant|.get("tenant")]]')},
    "or empty": {OWN: find('return (ctx.params or {})["[[tenat|tenant]]"]')},
    "get": {OWN: find('return ctx.params.get("[[tenat|tenant]]", "")')},
    "state": {OWN: find('return ctx.state["[[order|orders]]"]')},
    "a field's alias": {OWN: find('return ctx.state["[[userName|user_name]]"]')},
    "a parameter in the state": {OWN: find('return ctx.state["[[tenat|tenant]]"]')},
    "messages": {OWN: find('return ctx.state["[[message|messages]]"]')},
    "todos": {OWN: find('return ctx.state["[[todo|todos]]"]'), "src/app/shop/[tenant]/plan.md": "- [ ] Go\n"},
    "variable": {OWN: find("state = ctx.state", 'return state.get("[[order|orders]]")')},
    "unpacked": {OWN: find("p, s = ctx.params, ctx.state", 'return s["[[order|orders]]"]')},
    "constant": {OWN: find("return ctx.params[[[WRONG|KEY]]]", head='KEY = "tenant"\nWRONG = "id"')},
    "closure": {OWN: find('return (lambda: ctx.params["[[id|tenant]]"])()')},
    "other name": {OWN: find('return run.params["[[id|tenant]]"]', signature="*, run: ToolContext")},
    "string": {OWN: find(READ, signature='ctx: "ToolContext | None" = None')},
    "renamed": {OWN: find(READ, signature="ctx: b.ToolContext", head="import b4run as b")},
    "stub": {OWN: find(READ, signature="ctx: C", head="from .._route import ToolContext as C")},
    "alias elsewhere": {
        OWN: find(READ, signature="ctx: Ctx", head="from lib.util import Ctx"),
        LIB: "import b4run, typing\nCtx = typing.Optional[b4run.ToolContext]\n",
    },
    "langchain tool": {OWN: find(READ, head="from langchain_core.tools import tool\n@tool")},
    "helper": {
        OWN: find("return who(1, ctx)", head="from lib.util import who"),
        LIB: f"def who(n, ctx):\n {READ}",
    },
    "helper's keyword": {
        OWN: find("return who(p=ctx.params)", head='def who(p):\n    return p["[[id|tenant]]"]')
    },
    "imported tool": {OWN: "from lib.util import find\n", LIB: find(READ)},
    "another key is guarded": {OWN: find('if "x" in ctx.params:', "    return 1", READ)},
    "another error is caught": {OWN: find("try:", f"    {READ}", "except ValueError:", "    pass")},
    "update": {OWN: find('return ToolResult(1, state={"[[order|orders]]": []})', signature="")},
    "update by position": {OWN: find("return ToolResult(1, dict([[tenant|orders]]=[]))")},
    "update filled": {OWN: find("new = {}", 'new["[[messages|orders]]"] = []', "return ToolResult(1, new)")},
    "command": {
        OWN: find(
            'return Command(update={"messages": [], "[[order|orders]]": []})',
            head="from langgraph.types import Command",
        )
    },
    "prompt": {INDEX: agent("system_prompt=prompt", f"def prompt(ctx):\n    {READ}")},
    "prompt lambda": {INDEX: agent('system_prompt=lambda c: c.state["[[order|orders]]"]')},
    "prompt elsewhere": {
        INDEX: agent("system_prompt=util.prompt", "from lib import util"),
        LIB: f"async def prompt(ctx):\n    {READ}",
    },
    "predicate": {
        INDEX: agent('tools={"constrain": {"price": lambda args, c: c.params["[[id|tenant]]"] == "a"}}')
    },
    "workflow": {FLOW: flow('return run.params["[[id|account]]"]', signature="state, run")},
    "shared": {SHARED: find(READ)},
    "shared, called by a workflow": {
        INDEX: agent('tools={"deny": ["find"]}'),
        SHARED: find('return ctx.params["[[tenant|account]]"]'),
        FLOW: flow("return await ctx.tools.find()"),
    },
}
CALLS = {
    "tool": {FLOW: flow('return await ctx.tools.[[prize|price]](item="a")')},
    "argument": {FLOW: flow('return await ctx.tools.price(item="a", [[quantity|count]]=2)')},
    "misspelt required argument": {FLOW: flow('return await ctx.tools.price([[iten|item]]="a")')},
    "missing": {FLOW: flow('return await ctx.tools.price([[|item="a", ]]count=2)')},
    "positional": {FLOW: flow('return await ctx.tools.price([[|item=]]"a")')},
    "beside a spread": {FLOW: flow("return await ctx.tools.price(**state, [[n|count]]=1)")},
    "variable": {FLOW: flow("tools = ctx.tools", 'return await tools.[[prize|price]](item="a")')},
    "tool in a variable": {FLOW: flow("f = ctx.tools.price", 'return await f([[iten|item]]="a")')},
    "unknown tool in a variable": {FLOW: flow("f = ctx.tools.[[prize|price]]", 'return await f(item="a")')},
    "getattr": {FLOW: flow('return await getattr(ctx.tools, "[[prize|price]]")(item="a")')},
    "any error is caught": {
        FLOW: flow("try:", '    await ctx.tools.[[prize|price]](item="a")', "except Exception:", "    pass")
    },
    "helper": {
        FLOW: flow("return await total(ctx)", head="from lib.util import total"),
        LIB: 'async def total(c):\n    return await c.tools.[[prize|price]](item="a")',
    },
    "shadowed": {
        FLOW: flow('return await ctx.tools.price([[item|sku]]="a")'),
        "src/app/bill/[account]/tools/price.py": 'def price(sku: str):\n    """Price."""\n',
    },
}
UNTYPED = {
    "ctx": {OWN: find("return 1", signature="id: str, ctx[[|: ToolContext]]")},
    "default": {OWN: find("return 1", signature="ctx[[|: ToolContext]] = None")},
    "any": {OWN: find("return c.fs", signature="c: [[Any|ToolContext]]", head="from typing import Any")},
    "by its use": {OWN: find("return context.thread_id", signature="context[[|: ToolContext]]")},
}
UNAWAITED = {
    "statement": {FLOW: flow('[[|await ]]ctx.tools.price(item="a")')},
    "in the result": {FLOW: flow('total = [[|await ]]ctx.tools.price(item="a")', 'return {"total": total}')},
    "returned": {FLOW: flow('return [[|await ]]ctx.tools.price(item="a")')},
    "comprehension": {FLOW: flow('return {i: [[|await ]]ctx.tools.price(item=i) for i in "ab"}')},
    "sum": {FLOW: flow('return 1 + [[|await ]]ctx.tools.price(item="a")')},
    "files": {OWN: find('[[|await ]]ctx.fs.write_file("a", "b")').replace("def ", "async def ")},
    "helper, reported once": {
        FLOW: flow("await save(ctx)", head="from lib.util import save"),
        LIB: "from b4run import RuntimeContext\nasync def save(c: RuntimeContext):\n"
        '    [[|await ]]c.fs.write_file("a", "b")',
    },
}
MISTAKES = {
    f"{code} {name}": (code, files)
    for code, table in zip(CODES, (KEYS, CALLS, UNTYPED, UNAWAITED), strict=True)
    for name, files in table.items()
}

WITH_OTHER = {OTHER: agent()}
SOUND = {
    "in": {OWN: find('return ctx.params["x"] if "x" in ctx.params else 0')},
    "not in": {OWN: find('if "x" not in ctx.state.keys():', "    return 0", 'return ctx.state["x"]')},
    "try": {OWN: find("try:", '    return ctx.state["x"]', "except (KeyError, OSError):", "    pass")},
    "suppress": {
        OWN: find("with suppress(KeyError):", '    ctx.state["x"]', head="from contextlib import suppress")
    },
    "try around a helper": {
        OWN: find(
            "try:", "    x(ctx)", "except KeyError:", "    pass", head='def x(c: ToolContext):\n c.state["x"]'
        )
    },
    "computed key": {OWN: find("return ctx.params[key]", signature="key: str, ctx: ToolContext")},
    "rebound": {OWN: find("state = ctx.state", 'state = {"x": 1}', 'return state["x"]')},
    "not a context": {OWN: find('return ctx.params["x"]', signature="ctx: dict")},
    "a decorator supplies it": {
        OWN: find("return 1", signature="ctx", head="import lib.util\n@lib.util.inject"),
        LIB: "def inject(f):\n    return lambda: f(1)\n",
    },
    "a plain argument": {OWN: find("return context.upper()", signature="context")},
    "shared get": {**WITH_OTHER, SHARED: find('return ctx.params.get("tenant")')},
    "shared, after get": {
        **WITH_OTHER,
        SHARED: find('tenant = ctx.params.get("tenant")', "if tenant:", '    return ctx.state["orders"]'),
    },
    "shared, by route": {**WITH_OTHER, SHARED: find('if ctx.route_id != "/other":', f"    {TENANT}")},
    "shared, if any": {**WITH_OTHER, SHARED: find("if ctx.params:", f"    {TENANT}")},
    "denied": {OTHER: agent('tools={"deny": ["find"]}'), SHARED: find(TENANT)},
    "perhaps denied": {
        OTHER: agent('tools={"deny": os.environ["A"].split()}', "import os"),
        SHARED: find(TENANT),
    },
    "shadowed": {**WITH_OTHER, SHARED: find(TENANT), "src/app/other/tools/find.py": find("return 1")},
    "a workflow never calls it": {SHARED: find(TENANT), FLOW: flow("return 1")},
    "a workflow's state is its input": {
        FLOW: flow("return await ctx.tools.find()"),
        SHARED: find('return ctx.state["orders"]'),
    },
    "subagent": {
        SHARED: find(TENANT),
        "src/app/shop/[tenant]/subagents/aide/index.py": agent('description="A"'),
    },
    "middleware": {
        INDEX: agent("agent_middleware=[Mine()]", "from lib.util import Mine"),
        LIB: "class Mine: ...\n",
        OWN: find('return ToolResult(ctx.state["x"], {"x": 1})'),
    },
    "the helper's caller chooses": {
        OWN: find("return who(ctx, False)", head="from lib.util import who"),
        LIB: 'def who(ctx, by_user):\n    return ctx.params["user"] if by_user else ""\n',
    },
    "toolset": {FLOW: flow("await ctx.tools.add(a=1)"), "src/toolsets/math.py": "toolset = []\n"},
    "hasattr": {FLOW: flow('if hasattr(ctx.tools, "tax"):', "    await ctx.tools.tax()")},
    "spread": {FLOW: flow("await ctx.tools.price(**state)")},
    "spelt as an attribute": {
        FLOW: flow("await ctx.tools.get_it(any=1)"),
        "src/tools/get-it.py": 'def get_it(**rest: int):\n    """Get."""\n',
    },
    "an argument's alias": {
        FLOW: flow("await ctx.tools.find(orderId=1)", "await ctx.tools.find(id=1)"),
        SHARED: find(
            "return 1", signature='id: int = Field(alias="orderId")', head="from pydantic import Field"
        ),
    },
    "gathered": {
        FLOW: flow(
            "return await gather(*[ctx.tools.price(item=x) for x in state])",
            head="from asyncio import gather",
        )
    },
}


@pytest.mark.parametrize(("code", "files"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_found_and_its_twin_is_not(make_app, code, files):
    assert_twins(make_app, BASE | files, code, CODES)


@pytest.mark.parametrize("files", SOUND.values(), ids=SOUND)
def test_sound_code_gets_no_finding(make_app, files):
    assert_silent(make_app, BASE | files, CODES)


def test_a_shared_tool_gets_one_finding_that_names_the_routes_without_the_key(make_app):
    files = {**BASE, SHARED: find(TENANT), OTHER: agent(), "src/app/third/index.py": agent()}
    (found,) = findings(make_app, files, CODES)
    assert found.message == "`/other` has no parameter `tenant`, nor has `/third`"
