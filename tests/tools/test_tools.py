"""An agent's tools: arguments in, results out, and everything that can go wrong between."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.apps import agent
from tests.support.model import Reply, calls, says
from tests.support.server import answer, messages, user

ROUTE = "/shop/[tenant]#agent"
TOOLS = {
    "shapes": """
        from datetime import date
        from typing import Annotated, TypedDict
        from pydantic import Field

        class Page(TypedDict):
            size: int

        def shapes(first: int, /, day: Annotated[date, Field(strict=True)], *, page: Page,
                   limit: int = Field(5, le=9, alias="max"), **rest: int) -> str:
            return f"{first} {day.year} {page['size']} {limit} {rest}"
    """,
    "hinted": """
        from __future__ import annotations
        from typing import TYPE_CHECKING
        from pydantic import BaseModel

        if TYPE_CHECKING:
            from decimal import Decimal
            from fractions import Fraction
            from b4run import ToolContext

        class Price(BaseModel):
            amount: Decimal

        async def hinted(price: Price, where: ToolContext | None = None) -> Fraction:
            return f"{price.amount * 2} {where.params['tenant']} {where.route_id} {where.tool_call_id}"
    """,
    "wrapped": """
        import functools
        from httpx import codes

        def loud(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs):
                return function(*args, **kwargs)
            return wrapper

        @loud
        async def wrapped(code: codes) -> str:
            return code.name
    """,
    "foreign": '''
        from httpx import codes

        def foreign(code: codes) -> str:
            """Name a status.

            Args:
                code: Its number.
            """
            return code.name
    ''',
    "injected": '''
        from typing import Annotated
        from langchain_core.runnables import RunnableConfig
        from langchain_core.tools import InjectedToolCallId, tool
        from langgraph.prebuilt import InjectedState, InjectedStore, ToolRuntime

        @tool
        def injected(word: str, config: RunnableConfig, runtime: ToolRuntime,
                     id: Annotated[str, InjectedToolCallId], state: Annotated[dict, InjectedState],
                     tenant: Annotated[str, InjectedState("tenant")],
                     store: Annotated[object, InjectedStore()]):
            """Show what is injected."""
            configured = config["configurable"]["tenant"]
            return [word, configured, runtime.tool_call_id, id, len(state["messages"]), tenant]
    ''',
    "declared": '''
        from langchain_core.tools import ToolException, tool
        from pydantic import BaseModel, Field
        from b4run import ToolContext

        class Arguments(BaseModel):
            count: int = Field(gt=0)

        @tool(args_schema=Arguments, response_format="content_and_artifact")
        def declared(count, ctx: ToolContext):
            """Count."""
            if count == 13:
                raise ToolException("unlucky")
            return f"{count} for {ctx.params['tenant']}", {"rows": count}

        declared.handle_tool_error = True
    ''',
    "classy": """
        from langchain_core.tools import BaseTool

        class Doubler(BaseTool):
            name: str = "another_name"
            description: str = "Double a number."

            def _run(self, number: int) -> dict:
                return {"double": number * 2}

        classy = Doubler()
    """,
    "final": '''
        from langchain_core.tools import tool

        @tool(return_direct=True)
        def final() -> str:
            """End the turn."""
            return "the end"
    ''',
    "give": """
        import asyncio, datetime, os, sys

        def give(what: str = "nothing"):
            if what == "exit":
                sys.exit(3)
            if what == "stop":
                next(iter(()))
            if what == "cancel":
                raise asyncio.CancelledError
            if what == "secret":
                raise ValueError("bad key " + os.environ["OPENAI_API_KEY"])
            cycle = []
            cycle.append(cycle)
            return {
                "nothing": None, "object": object(), "cycle": cycle, "half": "a\\ud83d",
                "data": {"name": "Zoë", "nan": float("nan"), 1: datetime.date(2030, 1, 2)},
                "blocks": [{"type": "text", "text": "hi"}], "records": [{"type": "file", "size": 3}],
            }[what]
    """,
    "square": "def square(number: int) -> int:\n    return number * number\n",
    "meet": """
        import threading

        everyone = threading.Barrier(48)

        def meet() -> int:
            return everyone.wait(30)
    """,
    "consult": """
        from langchain_openai import ChatOpenAI

        async def consult() -> str:
            return "".join([part.content async for part in ChatOpenAI(model="gpt-5-mini").astream("Psst")])
    """,
}
FILES = {
    "src/app/shop/[tenant]/index.py": agent(),
    **{f"src/app/shop/[tenant]/tools/{name}.py": source for name, source in TOOLS.items()},
}


@pytest.fixture
def result(server, model):
    def of(*call, **options):
        model.plays(Reply(calls=[call], **options))
        events = server.stream(ROUTE, user(tenant="acme"))
        assert answer(events.output) == "ok"
        return events.results[0]

    return of


@pytest.mark.parametrize(
    ("name", "arguments", "content"),
    [
        (
            "shapes",
            {"first": "1", "day": "2030-01-02", "page": {"size": 3}, "max": 7, "z": 4},
            "1 2030 3 7 {'z': 4}",
        ),
        ("shapes", {"first": 1, "day": "2030-01-02", "page": {"size": 3}}, "1 2030 3 5 {}"),
        ("hinted", {"price": {"amount": "1.10"}}, "2.20 acme /shop/[tenant] c1"),
        ("wrapped", {"code": 404}, "NOT_FOUND"),
        ("injected", {"word": "w"}, '["w", "acme", "c1", "c1", 2, "acme"]'),
        ("declared", {"count": 2}, "2 for acme"),
        ("classy", {"number": 4}, '{"double": 8}'),
        ("square", {"number": 10**30}, str(10**60)),
        ("give", "", "null"),
        ("give", {"what": "half"}, "a\ufffd"),
        ("give", {"what": "data"}, '{"name": "Zoë", "nan": null, "1": "2030-01-02"}'),
        ("give", {"what": "blocks"}, [{"type": "text", "text": "hi"}]),
        ("give", {"what": "records"}, '[{"type": "file", "size": 3}]'),
    ],
)
def test_a_good_call(result, name, arguments, content):
    message = result(name, arguments, "c1")
    assert (message["content"], message["status"]) == (content, "success")


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("square", {"number": "many"}, "number: Input should be a valid integer"),
        ("square", {"number": 1, "extra": 2}, "extra: Unexpected"),
        ("squaer", {}, "Did you mean `square`?"),
        ("no such!", {}, "there is no tool named 'no such!'"),
        ("injected", {"word": "w", "tenant": "other"}, "tenant: Unexpected"),
        ("declared", {"count": 0}, "count: Input should be greater than 0"),
        ("declared", {"count": 1, "ctx": 2}, "ctx: Unexpected"),
        ("declared", {"count": 13}, "unlucky"),
        ("classy", {}, "number: Field required"),
        ("give", '{"what": "da', "not whole, valid JSON"),
        ("give", '{"what": NaN}', "not whole, valid JSON"),
        ("give", "{}{}", "not whole, valid JSON"),
        ("give", '{"what": ' + "[" * 200 + "]" * 200 + "}", "nested more than 100"),
        ("give", "[]", "must be a JSON object"),
        ("give", {"what": "object"}, "no JSON form"),
        ("give", {"what": "cycle"}, "no JSON form"),
        ("give", {"what": "exit"}, "SystemExit"),
        ("give", {"what": "stop"}, "StopIteration"),
        ("give", {"what": "cancel"}, "CancelledError"),
        ("give", {"what": "secret"}, "bad key [redacted]"),
    ],
)
def test_a_bad_call_goes_back_to_the_model(result, name, arguments, words):
    message = result(name, arguments)
    assert message["status"] == "error"
    assert words in message["content"]


def test_a_call_cut_off_before_its_arguments_does_not_run(result):
    assert result("give", "", finish="length")["status"] == "error"


def test_a_failure_is_logged_at_the_original_path_without_the_key(result, server):
    result("give", {"what": "secret"})
    assert 'File "src/app/shop/[tenant]/tools/give.py"' in server.log
    assert "sk-scripted-model" not in server.log


def test_an_artifact_reaches_only_the_client(result, model):
    assert result("declared", {"count": 2})["artifact"] == {"rows": 2}
    assert "rows" not in json.dumps(model.requests[-1]["messages"])


def test_deferred_schemas_come_from_pydantic_with_the_docstrings_descriptions(server, model):
    server.wait(ROUTE, user(tenant="acme"))
    offered = {tool["function"]["name"]: tool["function"] for tool in model.requests[0]["tools"]}
    code = offered["foreign"]["parameters"]["properties"]["code"]
    assert 404 in code["enum"] == offered["wrapped"]["parameters"]["properties"]["code"]["enum"]
    assert (offered["foreign"]["description"], code["description"]) == ("Name a status.", "Its number.")
    assert offered["classy"]["description"] == "Double a number."
    assert list(offered["classy"]["parameters"]["properties"]) == ["number"]
    assert list(offered["injected"]["parameters"]["properties"]) == ["word"]


def test_events_of_a_turn(server, model):
    model.plays(Reply("Let me see", calls=[("square", {"number": 3}, "c1")]), says("Nine"))
    events = server.stream(ROUTE, user(tenant="acme"))
    first = ["chunk"] * 3 + ["tool_call_args"] * 2 + ["message_end", "usage", "tool_call", "tool_result"]
    assert [name for name, _ in events] == [*first, "chunk", "message_end", "usage", "done"]
    asked, answered = messages(events.output, "AIMessage")
    assert events.named("tool_call") == [
        {"id": "c1", "name": "square", "input": {"number": 3}, "messageId": asked["id"]}
    ]
    assert "".join(each["delta"] for each in events.named("tool_call_args")) == '{"number": 3}'
    assert events.named("message_end") == [{"messageId": asked["id"]}, {"messageId": answered["id"]}]
    usage = events.named("usage")[0]
    assert (usage["provider"], usage["model"], usage["usage_metadata"]["total_tokens"]) == (
        "openai",
        "gpt-5-mini",
        8,
    )


@pytest.mark.parametrize("id", ["", "same"])
def test_calls_without_ids_of_their_own_each_run(server, model, id):
    model.plays(Reply(calls=[("square", {"number": number}, id) for number in (2, 3)]))
    output = server.wait(ROUTE, user(tenant="acme"))
    assert [each["content"] for each in messages(output)[2:]] == ["4", "9", "ok"]


def test_return_direct_ends_the_turn(server, model):
    model.plays(calls("final"))
    assert answer(server.wait(ROUTE, user(tenant="acme"))) == "the end"
    assert len(model.requests) == 1


def test_a_model_inside_a_tool_is_not_streamed(server, model):
    model.plays(calls("consult"), says("a secret"))
    events = server.stream(ROUTE, user(tenant="acme"))
    assert (events.results[0]["content"], events.named("chunk")) == ("a secret", ["ok"])


def test_many_sync_tools_run_at_once(server, model):
    model.plays(*[Reply(calls=[("meet", {})] * 24)] * 2)
    with ThreadPoolExecutor() as pool:
        runs = list(pool.map(lambda _: server.stream(ROUTE, user(tenant="acme")), range(2)))
    assert sorted(int(each["content"]) for run in runs for each in run.results) == list(range(48))
