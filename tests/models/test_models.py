"""Providers, retries, reasoning and structured output. Each provider's real package calls a stand-in."""

import json

import pytest

from tests.support.apps import agent
from tests.support.model import Reply, calls, fails, says
from tests.support.server import Server, answer, messages, user

# The model, the path of its API, and where a request holds the effort.
PROVIDERS = {
    "openai": ("gpt-5-mini", "/v1", '"reasoning_effort": "high"'),
    "anthropic": ("claude-opus-4-6", "", '"effort": "high"'),
    "google": ("gemini-3-flash-preview", "", 'evel": "HIGH"'),
    "mistral": ("mistral-large-latest", "/v1", None),
    "groq": ("groq:openai/gpt-oss-20b", "", '"reasoning_effort": "high"'),
    "ollama": ("ollama:gpt-oss:20b", "", '"think": "high"'),
    "xai": ("grok-3-mini", "/v1", '"reasoning_effort": "high"'),
    "openrouter": ("openrouter:meta/llama", "/v1", '"effort": "high"'),
}
VERDICT = "from pydantic import BaseModel\n\nclass Verdict(BaseModel):\n    score: int\n"


def provider_route(name, extra=""):
    model, path, _ = PROVIDERS[name]
    key = {} if name == "ollama" else {"api_key": "key-in-options"}
    return f"""import os
from b4run import Agent
{VERDICT}
agent = Agent(
    model={model!r}, system_prompt="Help.", reasoning={{"effort": "high"}},
    retry={{"max_attempts": 2, "base_delay_seconds": 0}},
    model_options={{"base_url": os.environ["MODEL_URL"] + {path!r}, **{key!r}}}, {extra}
)
"""


FILES = {
    **{f"src/app/{name}/index.py": provider_route(name) for name in PROVIDERS},
    **{
        f"src/app/{name}/json/index.py": provider_route(name, "response_format=Verdict") for name in PROVIDERS
    },
    "src/tools/pick.py": '''
        from typing import Annotated, Any, Literal
        from pydantic import BaseModel, Field

        class Node(BaseModel):
            kind: Literal["node"] = "node"
            children: list["Node"] = []

        class Leaf(BaseModel):
            kind: Literal["leaf"]

        def pick(size: Literal[1, 2],
                 tree: Annotated[Node | Leaf, Field(discriminator="kind")] | None = None,
                 span: tuple[int, int] = (0, 1), mixed: Literal[1, "a"] | None = None, extra: Any = None,
                 counts: dict[str, int] = {}) -> str:
            """Pick a size."""
            return f"size {size}"
    ''',
    "src/app/retry/index.py": agent('retry={"base_delay_seconds": 0}, recursion_limit=5'),
    "src/app/plain/index.py": agent('reasoning={"effort": "low"}').replace("gpt-5-mini", "gpt-4o"),
    "src/app/keyless/index.py": 'from b4run import Agent\nagent = Agent(model="claude-opus-4-6")\n',
    "src/app/own/index.py": """
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage
        from langchain_core.outputs import ChatGeneration, ChatResult
        from b4run import Agent

        class Simple(BaseChatModel):
            @property
            def _llm_type(self):
                return "simple"

            def bind_tools(self, tools):
                return self

            def _generate(self, messages, stop=None, run_manager=None):
                good = {"id": None, "name": "pick", "args": {"size": 2}}
                broken = {"id": "c2", "name": "pick", "args": '{"size": 1', "error": None}
                first = AIMessage("", id="same", tool_calls=[good], invalid_tool_calls=[broken])
                message = first if len(messages) == 1 else AIMessage("All done", id="same")
                return ChatResult(generations=[ChatGeneration(message=message)])

        agent = Agent(model=Simple())
    """,
}
RETRY = "/retry#agent"
every_provider = pytest.mark.parametrize("provider", PROVIDERS)


@pytest.fixture(scope="module")
def server(bundle, scripted):
    with Server(bundle, {**scripted.env, "MODEL_URL": scripted.url}) as running:
        yield running


@every_provider
def test_a_turn_with_a_tool(server, model, provider):
    model.plays(Reply(calls=[("pick", {"size": 1}), ("pick", {"size": 2})]), says("Two sizes"))
    events = server.stream(f"/{provider}#agent", user())
    assert events.named("chunk") == ["Two", " sizes"], events.output
    assert sorted(each["content"] for each in events.results) == ["size 1", "size 2"]
    assert [(each["provider"], each["usage_metadata"]["input_tokens"]) for each in events.named("usage")] == [
        (provider, 5)
    ] * 2
    assert "size 2" in json.dumps(model.requests[1])
    effort, sent = PROVIDERS[provider][2], json.dumps(model.requests[0])
    assert effort in sent if effort else "effort" not in sent


@every_provider
@pytest.mark.parametrize(("status", "attempts"), [(503, 2), (429, 2), (401, 1), (400, 1)])
def test_only_the_agent_retries_and_only_what_is_transient(server, model, provider, status, attempts):
    model.plays(*[fails(status, error="no: key-in-options")] * 3)
    response = server.post_run(f"/{provider}#agent", user())
    assert (response.status_code, len(model.requests)) == (500, attempts)
    assert provider == "ollama" or "key-in-options" not in response.text + server.log


@every_provider
def test_structured_output(server, model, provider):
    if provider == "openai":
        model.plays(calls("pick", size=1), says('{"score": "high"}'), says('{"score": 3}'))
    else:
        model.plays(calls("pick", size=1), calls("Verdict", score="high"), calls("Verdict", score=3))
    assert server.wait(f"/{provider}/json#agent", user())["structured_response"] == {"score": 3}
    assert ["score" in json.dumps(each) for each in model.requests] == [True] * 3
    assert "valid integer" in json.dumps(model.requests[2])


def test_an_answer_that_never_fits_fails_the_run(server, model):
    assert "does not fit `Verdict`" in server.stream("/openai/json#agent", user()).output["error"]


@pytest.mark.parametrize("provider", ["anthropic", "xai"])
def test_reasoning_is_streamed_apart_from_text(server, model, provider):
    model.plays(says("Yes", reasoning="Hmm"))
    events = server.stream(f"/{provider}#agent", user())
    assert (events.named("reasoning"), events.named("chunk")) == (["Hmm"], ["Yes"])


def test_anthropic_gets_back_a_valid_history_after_broken_arguments(server, model):
    model.plays(Reply(calls=[("pick", '{"size": 1')]))
    assert server.stream("/anthropic#agent", user()).results[0]["status"] == "error"
    assert model.requests[1]["messages"][1]["content"][0]["input"] == {}


def test_effort_is_not_sent_to_a_model_that_refuses_it(server, model):
    server.wait("/plain#agent", user())
    assert "reasoning_effort" not in model.requests[0]


def test_a_retry_does_not_repeat_tools(server, model):
    model.plays(calls("pick", size=1), fails(500), fails(429, headers={"retry-after": "0.2"}))
    events = server.stream(RETRY, user())
    assert (len(events.results), answer(events.output), len(model.requests)) == (1, "ok", 4)
    assert "tried again in 0.2 s" in server.log


def test_a_retry_after_too_long_to_wait_for_fails_at_once(server, model):
    model.plays(fails(429, headers={"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}))
    assert (server.post_run(RETRY, user()).status_code, len(model.requests)) == (500, 1)


def test_a_cut_stream_is_retried_only_if_no_client_saw_it(server, model):
    model.plays(says("one two three", hang_up_after=2))
    events = server.stream(RETRY, user())
    assert (events.named("chunk"), "error" in events.output, len(model.requests)) == (["one"], True, 1)
    model.plays(says("one two three", hang_up_after=2))
    assert answer(server.wait(RETRY, user())) == "ok"
    model.plays(says("one", hang_up_after=1))
    assert server.stream(RETRY, user()).named("chunk") == ["ok"]


def test_the_step_limit_ends_a_loop_and_the_thread_goes_on(server, model, thread):
    model.plays(*[calls("pick", size=1)] * 9)
    assert "`recursion_limit` of 5" in server.stream(RETRY, user(), thread).output["error"]
    model.plays()
    assert answer(server.wait(RETRY, user(), thread)) == "ok"


def test_a_missing_key_fails_only_that_route(server):
    response = server.post_run("/keyless#agent", user())
    assert (response.status_code, response.json()["error"]["code"]) == (500, "B4_E1116")
    assert "ANTHROPIC_API_KEY" in server.stream("/keyless#agent", user()).output["error"]


def test_a_minimal_model_instance(server):
    events = server.stream("/own#agent", user())
    assert [each["status"] for each in messages(events.output, "ToolMessage")] == ["success", "error"]
    assert (events.named("chunk"), len(events.output["messages"])) == (["All done"], 5)
