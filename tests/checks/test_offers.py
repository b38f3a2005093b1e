"""What the model is told: its prompt, its tools' docstrings, its options, and its provider's limits."""

import pytest

from b4c.analysis.model_options import misspelt_options, options_of
from b4run.contract.provider_limits import certain_tool_limit
from b4run.contract.providers import PROVIDERS, known_ids
from b4run.errors import B4Error
from b4run.models.fitting import Fitted
from b4run.models.providers import create_model, model_class
from tests.support.apps import agent
from tests.support.compiler import diagnostics, tool

INDEX, TOOL = "src/app/shop/index.py", "src/app/shop/tools/find_order.py"
BASE = {INDEX: agent(), TOOL: tool("find_order", "order_id: str, get_items: bool")}


@pytest.fixture
def found(make_app):
    return lambda files: diagnostics(make_app(BASE | files))


def pointed_at(diagnostic, files):
    line = files[diagnostic.file].split("\n")[diagnostic.line - 1]
    return diagnostic.code.name, line[diagnostic.column - 1 :][: diagnostic.width]


@pytest.mark.parametrize(
    "prompt",
    [
        '"Always call the `NAME` tool."',
        '"Be brief. Call NAME before you answer."',
        '"Be brief.\\nThe NAME tool knows."',
        '"Start with `NAME()`."',
        '"Available tools:\\n- find_order: finds\\n  - max_age: days\\n- NAME: looks"',
        '"Tools: find_order, NAME"',
        '"You have access to `find_order` and `NAME`."',
        '"Use NAME to see an order."',
        '"If you do not know, call NAME."',
        '"""Be brief.\n\n    Invoke **NAME** first."""',
        '"Be brief. " + "Call " + prompts.TOOL',
        'f"It is {prompts.now()}. Call {prompts.TOOL} first."',
        "prompts.WHOLE",
        'prompts.WHOLE.format(day="Monday").strip()',
        '"\\n".join(["Be brief.", "Call NAME."])',
        'lambda ctx: f"Help {ctx.params}. Call NAME."',
        "prompts.write",
    ],
)
def test_a_prompt_that_names_a_missing_tool(found, prompt):
    library = (
        'from textwrap import dedent\nTOOL = "NAME"\nWHOLE = dedent("On {day}, call NAME.")\n'
        "def now(): ...\ndef write(ctx):\n    return WHOLE\n"
    )
    files = {
        INDEX: agent(f"system_prompt={prompt}", "from lib import prompts"),
        "src/lib/prompts.py": library,
    }
    wrong, right = (
        {path: text.replace("NAME", name) for path, text in files.items()}
        for name in ("lookup_order", "find_order")
    )
    assert [pointed_at(each, wrong) for each in found(wrong)] == [("PROMPT_TOOL", "lookup_order")]
    assert found(right) == []


STATE = "import pydantic\nclass State(pydantic.BaseModel):\n    check_list: str = ''"
CHILD = {"src/app/shop/subagents/deep_search/index.py": agent('description="Searches."')}


@pytest.mark.parametrize(
    ("prompt", "files"),
    [
        ("Use the right tool. Call support, or call the customer. Use snake_case.", {}),
        ("Use `order_id` to find it, and use get_items to see more.", {}),
        ("Never call refund_order. The `old_search` tool is no longer here.", {}),
        ("Recommend these tools:\\n- pre_commit: hooks\\n- pip_audit: checks", {}),
        ("Tools:\\n- find_order: finds\\n\\nStatuses:\\n- in_transit: sent", {}),
        ("If available, call web_search.", {}),
        ("Call `plt.show()`. Set the `due_date` field. Call {tool_name}.", {}),
        ("You write Python. Call `reset_index()` after grouping.", {}),
        ("Answer like this: ```\\ncall do_thing()\\n```", {}),
        ("Call `readFile`, then the `rg` tool.", {"workspace/a.txt": ""}),
        ("Call deep_search.", CHILD),
        (
            "Have it call dig_up.",
            CHILD | {"src/app/shop/subagents/deep_search/tools/dig_up.py": tool("dig_up")},
        ),
        ("Call lookup_order.", {"src/toolsets/crm.py": "toolset = []"}),
        ("Call `pay_back`.", {"src/app/shop/skills/pay_back/SKILL.md": "---\ndescription: Pay.\n---\nPay."}),
        (
            "Use `check_list` to keep track.",
            {"src/app/shop/state.py": STATE},
        ),
    ],
)
def test_a_prompt_that_names_something_else(found, prompt, files):
    assert found({INDEX: agent(f'system_prompt="{prompt}"'), **files}) == []


def test_a_prompt_that_names_a_denied_tool(found):
    [warning] = found({INDEX: agent('system_prompt="Use `find_order`.", tools={"deny": ["find_order"]}')})
    assert warning.message == "the prompt names `find_order`, which is denied"


def test_a_prompt_that_doubles_at_each_step_is_not_spelled_out(found):
    steps = "".join(f"P{n + 1} = P{n} + P{n}\n" for n in range(60))
    assert found({INDEX: agent("system_prompt=P60", f'P0 = "Hello. "\n{steps}')}) == []


def documented(section, signature="order_id: str"):
    lines = "".join(f"    {line}\n" for line in section.split("\n"))
    imports = "from typing import Literal\nfrom b4run import ToolContext\n"
    return {TOOL: imports + tool("find_order", signature, f"Find it.\n\n{lines}    ")}


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    NAME: Its digits.",
        "Arguments:\n    NAME (str): Its digits.",
        "Args:\n- `NAME`: Its digits.",
        "Parameters\n----------\nNAME : str\n    Its digits.",
        ":param NAME: Its digits.",
        ":param str NAME: Its digits.",
    ],
)
def test_a_docstring_argument_that_is_gone(found, section):
    wrong = documented(section.replace("NAME", "number"))
    assert [pointed_at(each, wrong) for each in found(wrong)] == [("DOCSTRING_ARGUMENT", "number")]
    assert found(documented(section.replace("NAME", "order_id"))) == []


@pytest.mark.parametrize(
    ("section", "signature"),
    [
        ("Args:\n    colour: Any.", "**filters: str"),
        ("Args:\n    ctx: The context.", "ctx: ToolContext"),
        ("Args:\n    a: One.\n    Note: it is slow.\n    example: 12", "a: int"),
        ("Args:\n    a: One of\n        low: cheap", "a: str"),
        ("Args:\n    a: One of\n    low: cheap", "a: Literal['low', 'high']"),
        ("Args:\n    a: One of:\n    open: not paid\n    closed: paid", "a: str"),
        ("Args:\n    a: The status, one of\n    open: not paid\n    b: More.", "a: str | None, b: int"),
        ("Args:\n    a: The status.\n    Possible values:\n    - open: not paid", "a: str"),
        ("Args:\n    a: The status.\n    open: not paid\n    closed: paid", "a: str = 'closed'"),
        ("Args:\n    a: Either open or closed.\n    open: not paid\n    closed: paid", "a: str"),
        ("Args:\n    a: With the keys\n    colour: any", "a: dict"),
        ("Parameters\n----------\na : int\n    One.\nsee the manual for\n    more.", "a: int"),
    ],
)
def test_prose_that_looks_like_an_argument(found, section, signature):
    assert found(documented(section, signature)) == []


@pytest.mark.parametrize(
    "before",
    ["a: The text.", "a: One of low or high.", "a: One of:\n    open: not paid\n    b: More.", "b: One of:"],
)
def test_an_argument_that_is_gone_after_others(found, before):
    wrong = documented(f"Args:\n    {before}\n    limit: How many.", "a: str, b: int")
    assert [pointed_at(each, wrong) for each in found(wrong)] == [("DOCSTRING_ARGUMENT", "limit")]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_the_table_of_options_is_that_of_the_installed_class(provider):
    fields = model_class(PROVIDERS[provider]).model_fields
    assert options_of(provider) == {*fields, *(each.alias for each in fields.values() if each.alias)}


def test_only_near_misses_of_an_option_count():
    near = {
        "temprature": "temperature",
        "maxTokens": "max_tokens",
        "max_token": "max_tokens",
        "tpo_p": "top_p",
    }
    others = ["top_k", "min_p", "user", "stream", "parallel_tool_calls", "max_output_tokens", "min_tokens", 1]
    assert dict(misspelt_options("openai", [*near, *others])) == near


@pytest.mark.parametrize("options", ['{"NAME": 0}', "dict(NAME=0)", "OPTIONS", '{**OPTIONS, "seed": 1}'])
def test_a_misspelt_option(found, options):
    source = agent(f"model_options={options}", 'OPTIONS = {"NAME": 0}')
    assert [each.hint for each in found({INDEX: source.replace("NAME", "temprature")})] == [
        "Did you mean `temperature`?"
    ]
    assert found({INDEX: source.replace("NAME", "temperature")}) == []


def test_more_tools_than_a_provider_takes(found):
    options = {
        "plain": 'model="gpt-5-mini"',
        "groq": 'model="groq:llama"',
        "instance": 'model=ChatOpenAI(model="gpt-4o")',
        "fallback": 'model="claude-sonnet-4-5", fallback=["gpt-4o"]',
        "ok_denied": 'model="gpt-5-mini", tools={"deny": ["t0"]}',
        "ok_claude": 'model="claude-sonnet-4-5"',
        "ok_newer": 'model="gpt-5.6"',
        "ok_reasons": 'model="gpt-5.4", reasoning={"effort": "low"}',
        "ok_responses": 'model="gpt-5-mini", model_options={"use_responses_api": True}',
    }
    head = "from b4run import Agent\nfrom langchain_openai import ChatOpenAI\n"
    files = {f"src/app/{name}/index.py": f"{head}agent = Agent({each})" for name, each in options.items()}
    files |= {f"src/tools/t{n}.py": tool(f"t{n}") for n in range(129)}
    warned = {each.file.split("/")[2] for each in found(files) if each.code.name == "PROVIDER_LIMIT"}
    assert warned == {"shop", "plain", "groq", "instance", "fallback"}


@pytest.mark.parametrize("options", [{}, {"reasoning_effort": "low"}, {"use_responses_api": False}])
def test_a_limit_is_foreseen_for_the_models_whose_runs_fail(options):
    tools = [{"name": f"t{n}", "description": "Do it.", "parameters": {}} for n in range(129)]
    for id in known_ids("openai"):
        try:
            Fitted(
                create_model(PROVIDERS["openai"], id, {"api_key": "x", **options}), "openai", id, tools, {}
            )
            fails = False
        except B4Error:
            fails = True
        assert bool(certain_tool_limit("openai", id, options, False)) == fails, id


@pytest.mark.parametrize(("fallback", "count"), [("claude-sonnet-4-5", 1), ("gpt-4o", 0)])
def test_an_argument_name_that_a_provider_refuses(found, fallback, count):
    source = "from pydantic import Field\n" + tool("find_order", 'top: int = Field(alias="$top")')
    messages = [each.message for each in found({INDEX: agent(f'fallback=["{fallback}"]'), TOOL: source})]
    assert messages == ["the anthropic provider refuses an argument named `$top`"] * count
