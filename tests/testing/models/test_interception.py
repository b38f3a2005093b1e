"""The providers' real classes, each pointed at the loopback model, which replay must never reach."""

import asyncio
import gc
import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.oauth2.credentials import Credentials
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import HumanMessage, SystemMessage, ToolMessage
from pydantic import BaseModel

from b4c.testing.models import ModelMiss, Models, ScriptedModelError, prepare, script, write_fixtures
from b4c.testing.models.session import _prepared
from b4run import Agent
from b4run.contract.providers import PROVIDERS
from b4run.errors import B4Error
from b4run.models import Model
from b4run.models.asking import ask
from b4run.models.providers import create_model
from b4run.routes.scope import run_config
from tests.support import clouds
from tests.support.model import calls, says

KEY = "key-given-in-code"
PATHS = {"openai": "/v1", "mistral": "/v1", "xai": "/v1", "openrouter": "/v1", "azure_openai": "/openai"}
IDS = {"bedrock": "anthropic.claude-haiku-4-5-m-1"}  # LangChain streams only the families that it knows
CLOUDS = {
    "bedrock": {
        "region_name": "eu-west-1",
        "aws_access_key_id": clouds.AWS_KEY_ID,
        "aws_secret_access_key": KEY,
    },
    "google_vertexai": {"project": "p", "location": "global", "credentials": Credentials(KEY)},
}
HELLO = script().user("hi").replies("Hello there")


class Verdict(BaseModel):
    """A score."""

    score: int


def make(provider, url, **options):
    key = CLOUDS.get(provider, {} if provider == "ollama" else {"api_key": KEY})
    return create_model(
        PROVIDERS[provider],
        IDS.get(provider, "m-1"),
        {"base_url": url + PATHS.get(provider, ""), **key, **options},
        None,
    )


@pytest.fixture(scope="module")
def scripted():
    with clouds.Clouds(checks_keys=False) as running:
        yield running


@pytest.fixture(scope="module", params=PROVIDERS)
def chat(request, scripted):
    """Made before the interception is, like a model at the top of a module."""
    return make(request.param, scripted.url)


@pytest.fixture
def replay(model, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    undo = prepare("replay")
    yield
    undo()
    assert not model.requests
    assert "OPENAI_API_KEY" not in os.environ


def ask_agent(url, name="gpt-5-mini"):
    async def answer():
        model = Model(Agent(model=name, model_options={"base_url": url}, retry={"base_delay_seconds": 0}))
        await model.prepare([])
        return (await ask(model, [HumanMessage("hi")], run_config("t", {}), lambda *event: True))[0].text

    return asyncio.run(answer())


def test_replay_in_every_way_of_calling(chat, replay):
    async def asynchronously():
        return (await chat.ainvoke("hi")).text, [each.text async for each in chat.astream("hi") if each.text]

    with Models(HELLO).active():
        assert chat.invoke("hi").text == "Hello there"
        assert [each.text for each in chat.stream("hi") if each.text] == ["Hello", " there"]
        assert asyncio.run(asynchronously()) == ("Hello there", ["Hello", " there"])
        assert chat.get_num_tokens_from_messages([HumanMessage("12345678")]) == 2
    with pytest.raises(ModelMiss, match="outside"):
        chat.invoke("hi")


def test_parallel_tool_calls_are_streamed(chat, replay):
    models = Models(script().user("hi").calls_tools(("Verdict", {"score": 1}), ("Verdict", {"score": 2})))
    with models.active():
        first, *rest = chat.bind_tools([Verdict]).stream([SystemMessage("Judge."), HumanMessage("hi")])
    assert first.tool_call_chunks[0]["args"] == '{"scor'
    assert [call["args"] for call in sum(rest, first).tool_calls] == [{"score": 1}, {"score": 2}]
    [request] = models.requests
    assert (request.system_prompt, request.tools) == ("Judge.", ["Verdict"])
    assert request.model.endswith("m-1")


@pytest.mark.parametrize("options", [{}, {"method": "json_schema"}])
def test_structured_output_from_text_or_a_call(chat, replay, options):
    start = script().user("hi")
    for fixtures in (start.replies(Verdict(score=3)), start.calls_tool("Verdict", {"score": 3})):
        with Models(fixtures).active():
            assert chat.with_structured_output(Verdict, **options).invoke("hi") == Verdict(score=3)


def test_a_recording_of_two_turns_replays_and_holds_no_key(chat, model, tmp_path, monkeypatch):
    monkeypatch.setattr("b4run.errors._secrets", set())  # or an earlier provider's test would hide the key

    async def converse():
        messages = []
        for message in (HumanMessage("hi"), HumanMessage(f"use {KEY}"), None):
            messages.append(message or ToolMessage("ok", tool_call_id=messages[-1].tool_calls[0]["id"]))
            first, *rest = [each async for each in chat.bind_tools([Verdict]).astream(messages)]
            messages.append(sum(rest, first))
        return [(each.text, each.tool_calls, each.usage_metadata["total_tokens"]) for each in messages[1::2]]

    model.plays(says("Hello there"), calls("Verdict", score=1), says("Done"))
    with Models(mode="record").active() as recorder:
        live = asyncio.run(converse())
    write_fixtures(tmp_path / "a.json", recorder.recorded)
    assert type(chat).__name__ == "ChatOllama" or KEY not in (tmp_path / "a.json").read_text()  # it has none
    with Models(tmp_path / "a.json").active():
        assert asyncio.run(converse()) == live
    assert len(model.requests) == len(recorder.recorded) == 3


def test_recording_tells_agents_apart_and_counts_each_call_once(model):
    chat = make("openai", model.url)
    model.plays(says("yes"), says("no"))
    with Models(mode="record").active() as recorder:
        chat.invoke([("system", "Agree."), ("user", "hi")])
        list(chat.stream([("system", "Object."), ("user", "hi")]))
    with Models(recorder.recorded).active():
        assert chat.invoke([("system", "Object."), ("user", "hi")]).text == "no"
    assert len(recorder.requests) == 2


def test_a_plain_thread_joins_the_only_run_and_is_refused_among_several(replay, model):
    chat = make("openai", model.url)
    with ThreadPoolExecutor(1) as pool, Models(HELLO).active():
        assert pool.submit(chat.invoke, "hi").result().text == "Hello there"
        with Models(HELLO).active(), pytest.raises(ModelMiss, match="outside"):
            pool.submit(chat.invoke, "hi").result()


def test_concurrent_runs_have_their_own_fixtures_despite_a_cache(replay, model):
    chat = make("openai", model.url, cache=InMemoryCache())

    async def run(text):
        with Models(script().user("hi").replies(text)).active():
            await asyncio.sleep(0)
            return [(await chat.ainvoke("hi")).text for _ in range(2)]

    async def both():
        return await asyncio.gather(run("a"), run("b"))

    assert asyncio.run(both()) == [["a", "a"], ["b", "b"]]


def test_an_agent_retries_a_scripted_500_but_not_a_400_or_a_miss(replay, model):
    with Models(script().user("hi").fails(status=500).replies("Back")).active():
        assert ask_agent(model.url) == "Back"
    for fixtures, error in ((None, ModelMiss), (script().user("hi").fails(status=400), ScriptedModelError)):
        with Models(fixtures).active() as models, pytest.raises(error):
            ask_agent(model.url)
        assert len(models.requests) == 1


def test_replay_needs_no_package_but_live_does(replay, model, monkeypatch):
    monkeypatch.setitem(PROVIDERS, "groq", PROVIDERS["groq"]._replace(module="not_installed"))
    with Models(HELLO).active():
        assert ask_agent(model.url, "groq:m") == "Hello there"
    with Models(mode="live").active(), pytest.raises(B4Error, match="pip install"):
        ask_agent(model.url, "groq:m")


def test_a_live_call_never_sends_the_placeholder_key(replay, model):
    with Models(mode="live").active(), pytest.raises(B4Error, match="OPENAI_API_KEY was not set"):
        ask_agent(model.url)


def test_embedders_and_completion_models_are_refused(replay, model):
    from langchain_openai import OpenAI, OpenAIEmbeddings

    embedder = OpenAIEmbeddings(base_url=model.url, api_key=KEY, check_embedding_ctx_length=False)
    with pytest.raises(ModelMiss, match="fake_embedder"):
        asyncio.run(embedder.aembed_query("x"))
    with pytest.raises(ModelMiss, match="a chat model"):
        OpenAI(base_url=model.url, api_key=KEY).invoke("x")


def test_langchains_fake_keeps_its_answers_until_it_is_scripted(replay):
    fake = FakeListChatModel(responses=["own"])
    for fixtures, expected in ((None, "own"), (HELLO, "Hello there")):
        with Models(fixtures).active():
            assert fake.invoke("hi").text == expected


def test_replay_stays_on_when_its_undo_is_dropped(model):
    chat, before = make("openai", model.url), set(_prepared)
    prepare("replay")
    gc.collect(0)
    try:
        with pytest.raises(ModelMiss):
            chat.invoke("hi")
    finally:
        for stack in _prepared - before:
            stack.close()
