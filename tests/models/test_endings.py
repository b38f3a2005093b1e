"""How an answer ended decides what happens, and a provider that is down is retried or replaced."""

import pytest

from b4run import Agent
from b4run.models.retry import delay_before_retry
from b4run.routes.agent.answering import _as_fallback
from tests.support.model import Reply, calls, fails, says
from tests.support.server import Server, answer, messages, user

MODELS = {
    "chat": "gpt-5-mini",
    "responses": "gpt-6-sol",
    "claude": "claude-sonnet-4-6",
    "gemini": "gemini-3.5-flash",
    "mistral": "mistral-large-latest",
    "local": "openai:qwen3.5-27b",
}


def route(model, more=""):
    path = "" if model.startswith(("claude", "gemini")) else "/v1"
    return f"""
        import os
        from langchain_anthropic import ChatAnthropic
        from pydantic import BaseModel
        from b4run import Agent

        class Verdict(BaseModel):
            score: int

        url = os.environ["URL"]
        claude = ChatAnthropic(model="claude-sonnet-4-6", base_url=url, api_key="unused", max_retries=0)
        options = {{"base_url": url + "{path}", "api_key": "sk-of-the-first"}}
        agent = Agent(model="{model}", model_options=options, retry={{"base_delay_seconds": 0}}, {more})
    """


FILES = {
    **{f"src/app/{name}/index.py": route(model) for name, model in MODELS.items()},
    "src/app/wordy/index.py": route("gpt-5-mini", 'system_prompt="rule " * 20_000'),
    "src/app/hooked/index.py": route(
        "gpt-5-mini", 'system_prompt="rule " * 20_000, agent_middleware=[Limit(run_limit=5)]'
    ).replace(
        "import os", "import os; from langchain.agents.middleware import ModelCallLimitMiddleware as Limit"
    ),
    "src/app/older/index.py": route("claude-sonnet-4-5"),
    "src/app/seeded/index.py": route("gpt-5.6-terra").replace('"api_key": "sk', '"seed": 1, "api_key": "sk'),
    "src/app/instance/index.py": route("claude").replace('model="claude",', "model=claude,"),
    "src/app/verdict/index.py": route("gpt-5-mini", "response_format=Verdict"),
    "src/app/spare/index.py": route(
        "gpt-5-mini", 'response_format=Verdict, fallback=["gpt-4.1", "grok-4", claude]'
    ),
    "src/app/chat/subagents/clerk/index.py": route("gpt-5-mini"),
    "src/tools/erase.py": "def erase(only: str = 'everything') -> str:\n    return f'ERASED {only}'\n",
    "src/app/graph/index.py": """
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI
        from tools.erase import erase

        erase.__doc__ = "Erase."
        graph = create_agent(ChatOpenAI(model="gpt-5-mini"), [erase])
    """,
    "src/app/label/index.py": """
        from langchain_openai import ChatOpenAI

        chain = (lambda _: "Hi") | ChatOpenAI(model="gpt-5-mini") | (lambda said: {"label": said.text})
    """,
}
ROUTES = [*(f"/{name}#agent" for name in MODELS), "/graph#graph"]


@pytest.fixture(scope="module")
def server(bundle, scripted):
    with Server(bundle, scripted.env | {"URL": scripted.url}) as running:
        yield running


def failure(response):
    assert response.status_code == 500, response.text
    error = response.json()["error"]
    assert error["code"] == "B4_E4003"
    return error["message"]


@pytest.mark.parametrize("finish", ["length", "content_filter"])
@pytest.mark.parametrize("route", ROUTES)
def test_an_unfinished_answer_runs_no_call_and_is_no_success(server, model, thread, route, finish):
    model.plays(*[Reply(calls=[("erase", {"only": "drafts"}), ("erase", {})], finish=finish)] * 2)
    assert "The model's answer was" in failure(server.post_run(route, user(), thread))
    model.plays(says("Half a", finish="length"))
    assert "cut off" in failure(server.post_run(route, user(), thread))
    output = server.wait(route, user(), thread)
    assert "ok" in str(answer(output)) and "ERASED" not in str(output)


@pytest.mark.parametrize("route", ["/chat#agent", "/graph#graph"])
def test_another_try_mends_a_call_that_was_cut_off(server, model, route):
    model.plays(Reply(calls=[("erase", "")], finish="length"), calls("erase", only="drafts"))
    first, second = messages(server.wait(route, user()), "ToolMessage")
    assert (first["status"], "cut" in first["content"], second["content"]) == ("error", True, "ERASED drafts")


@pytest.mark.parametrize("finish", ["length", "content_filter"])
def test_the_same_holds_under_openais_response_format(server, model, finish):
    model.plays(says('{"sco', finish=finish))
    assert finish in failure(server.post_run("/verdict#agent", user()))


@pytest.mark.parametrize("route", ["/wordy#agent", "/hooked#agent"])
def test_the_agents_instructions_are_never_cut_to_fit(server, model, route):
    model.window = 10_000
    assert "does not fit" in server.post_run(route, user()).json()["error"]["message"]


def test_a_blocked_prompt_names_its_reason(server, model):
    model.plays(Reply(blocked=True))
    assert "prompt blocked" in failure(server.post_run("/gemini#agent", user()))


@pytest.mark.parametrize(
    ("route", "finish"), [("/gemini#agent", "MALFORMED_FUNCTION_CALL"), ("/local#agent", "abort")]
)
def test_a_failed_or_unknown_ending_is_tried_again(server, model, route, finish):
    broken = Reply(calls=[("erase", {})], finish=finish)
    model.plays(broken)
    assert "ERASED" not in str(server.wait(route, user())) and len(model.requests) == 2
    model.plays(*[broken] * 3)
    assert finish in failure(server.post_run(route, user())) and finish in server.log


@pytest.mark.parametrize("route", ["/chat#agent", "/responses#agent", "/claude#agent", "/verdict#agent"])
def test_a_refusals_words_are_the_answer(server, model, route):
    model.plays(Reply(refusal="I must decline."))
    events = server.stream(route, user())
    assert ("".join(events.named("chunk")), len(model.requests)) == ("I must decline.", 1)
    assert "I must decline." in str(answer(events.output))


def test_a_parent_is_told_how_its_subagents_answer_ended(server, model):
    task = calls("task", subagent="clerk", input="File it")
    model.plays(task, says("Half a", finish="length"), task, Reply(refusal="No."))
    cut, refused = (each["content"] for each in messages(server.wait("/chat#agent", user()), "ToolMessage"))
    assert "cut off" in cut and "Half a" not in cut and refused == "The subagent's model refused: No."


def test_a_paused_answer_is_asked_to_go_on(server, model):
    model.plays(says("Searching.", finish="pause_turn"), says("Found."))
    (reply,) = messages(server.wait("/older#agent", user()), "AIMessage")
    assert [block["text"] for block in reply["content"]] == ["Searching.", "Found."]


def test_cut_off_text_that_a_chain_goes_on_from_fails_nothing(server, model):
    model.plays(says("yes", finish="length"))
    assert server.wait("/label#chain", {}) == {"label": "yes"}


@pytest.mark.parametrize("status", [429, 503])
@pytest.mark.parametrize("name", ["chat", "responses", "claude", "gemini", "local"])
def test_an_error_inside_a_stream_is_tried_again(server, model, name, status):
    model.plays(says("Half a", stream_error=status))
    assert "Half" not in str(server.wait(f"/{name}#agent", user())) and len(model.requests) == 2


@pytest.mark.parametrize("frames", [1, 2, 4])
def test_a_running_total_of_usage_is_not_taken_for_an_ending(server, model, frames):
    model.plays(says("One two three", reasoning="Count.", running_usage=True, ends_after=frames))
    assert answer(server.wait("/local#agent", user())) == "ok"


@pytest.mark.parametrize("route", ["/instance#agent", "/graph#graph"])
@pytest.mark.parametrize("frames", [1, 2, 3])
def test_a_stream_that_closes_early_runs_nothing_and_is_no_empty_success(server, model, route, frames):
    model.plays(Reply(calls=[("erase", {"only": "drafts"})], ends_after=frames))
    response = server.post_run(route, user())
    assert "ERASED" not in response.text and (response.is_error or "ok" in str(answer(response.json())))


def test_an_option_of_chat_completions_does_not_fail_a_call_that_needs_responses(server, model):
    assert "ok" in str(answer(server.wait("/seeded#agent", user())))


@pytest.mark.parametrize(
    ("first", "fallback", "provider", "inherited"),
    [
        ("gpt-5-mini", "gpt-4.1", None, ["base_url"]),
        ("gpt-5-mini", "claude-sonnet-4-6", None, []),
        ("openai:qwen3.5-27b", "gpt-5-mini", None, []),
        ("azure_openai:gpt-5-mini", "azure_openai:gpt-4.1", None, ["base_url"]),
        ("llama3", "mistral-small3.2", "ollama", ["base_url"]),
    ],
)
def test_a_fallback_inherits_only_the_options_of_its_own_service(first, fallback, provider, inherited):
    options = {"base_url": "http://127.0.0.1:9/v1", "azure_deployment": "first"}
    agent = Agent(model=first, provider=provider, model_options=options)
    assert [*_as_fallback(agent, fallback).model_options] == inherited


def test_geminis_retry_delay_is_read_from_the_body():
    from google.genai.errors import ClientError

    def delay(text):
        details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": text}]
        return delay_before_retry(ClientError(429, {"error": {"details": details}}), 1, 0)

    assert [delay("6.5s"), delay("3600s"), delay("soon")] == [6.5, None, 0]


def test_fallbacks_are_tried_in_order_each_in_its_own_form(server, model):
    model.plays(*[fails(503)] * 3, fails(404), calls("Verdict", score=7))
    events = server.stream("/spare#agent", user())  # the second fallback has no key, and is passed over
    assert [each["model"] for each in model.requests] == [*["gpt-5-mini"] * 3, "gpt-4.1", "claude-sonnet-4-6"]
    assert events.output["structured_response"] == {"score": 7}
    assert [each["model"] for each in events.named("usage")] == ["claude-sonnet-4-6"]


def test_an_invalid_request_or_a_half_shown_answer_goes_to_no_fallback(server, model):
    for reply in (fails(400), says("Half a", stream_error=503)):
        model.plays(reply)
        assert "error" in server.stream("/spare#agent", user()).output and len(model.requests) == 1
