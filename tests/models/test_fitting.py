"""Requests as each provider takes them. Its real package calls a stand-in that applies its rules."""

import base64
import copy
import json
import random
from types import SimpleNamespace

import pytest
from google.oauth2.credentials import Credentials
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI

from b4run import Agent
from b4run.errors import B4Error
from b4run.models import Model, ask
from b4run.models.dialects import dialect_of
from b4run.models.files import show_files
from b4run.models.history import fit_history
from b4run.models.providers import effort_options
from b4run.models.schemas import fit_schema
from b4run.runs.files import ThreadFiles
from b4run.stores import Thread
from b4run.stores.files import EphemeralFiles
from tests.support.clouds import GOOGLE_TOKEN, Clouds
from tests.support.model import Reply, calls, says

pytestmark = pytest.mark.anyio

# The model, and the path of its API.
MODELS = {
    "chat": ("gpt-5-mini", "/v1"),
    "responses": ("gpt-5.6-terra", "/v1"),
    "compatible": ("openai:qwen3.5-27b", "/v1"),
    "sonnet": ("claude-sonnet-4-6", ""),
    "fable": ("claude-fable-5-1", ""),
    "gemini": ("gemini-3.5-flash", ""),
    "mistral": ("mistral-large-latest", "/v1"),
    "groq": ("groq:openai/gpt-oss-20b", ""),
    "ollama": ("ollama:gpt-oss:20b", ""),
    "xai": ("grok-4", "/v1"),
    "openrouter": ("openrouter:anthropic/claude-sonnet-4.6", "/v1"),
}
CLOUD_MODELS = {
    "azure": "azure_openai:gpt-5.6-terra",
    "vertex": "google_vertexai:gemini-3.5-flash",
    "bedrock": "bedrock:eu.anthropic.claude-fable-5-1",
    "nova": "bedrock:amazon.nova-pro-v1:0",
}
every_model = pytest.mark.parametrize("name", [*MODELS, *CLOUD_MODELS])
PAIR = {"type": "array", "prefixItems": [{"type": "string"}, {"type": "integer"}]}
SCHEMA = {"type": "object", "properties": {"pair": PAIR, "anything": {"type": "array"}}}
LOOK = {"type": "function", "function": {"name": "look", "description": "Look.", "parameters": SCHEMA}}
IMAGE = {"type": "image", "base64": "aW1hZ2Vz", "mime_type": "image/png"}
PDF = {"type": "file", "base64": "JVBERi0x", "mime_type": "application/pdf", "filename": "a"}
CSV = {"type": "file", "base64": base64.b64encode(b"city,rain").decode(), "mime_type": "text/csv"}
START = [SystemMessage("Help."), HumanMessage("Hello")]
PLAN = HumanMessage("The plan", additional_kwargs={"b4_context": True})


@pytest.fixture(scope="module")
def clouds():
    with Clouds() as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
async def talks(scripted, clouds):
    """Makes each model once. They share the event loop, which this fixture keeps open."""
    made = {}

    async def talk(name):
        if name not in made:
            if name in ("bedrock", "nova"):
                pytest.importorskip("langchain_aws")
            if name in MODELS:
                made[name] = await Talk.to(scripted, *MODELS[name])
            else:
                vertex = {"base_url": clouds.url, "project": "made-up-project", "location": "europe-west4"}
                options = {**vertex, "credentials": Credentials(GOOGLE_TOKEN)} if name == "vertex" else None
                made[name] = await Talk.of(clouds, Agent(model=CLOUD_MODELS[name], model_options=options))
        return made[name]

    yield talk


class Talk:
    @classmethod
    async def to(cls, server, model, path, tools=(LOOK,), options=None, **more):
        key = {} if model.startswith("ollama") else {"api_key": "key"}
        options = {"base_url": server.url + path, **key, **(options or {})}
        return await cls.of(server, Agent(model=model, model_options=options, **more), tools)

    @classmethod
    async def of(cls, server, agent, tools=(LOOK,)):
        self = cls()
        self.server, self.model = server, Model(agent)
        await self.model.prepare(tools)
        return self

    async def ask(self, messages, reply=None):
        self.server.plays(reply or says("ok"))
        self.events, before = [], copy.deepcopy(messages)
        answer, _ = await ask(
            self.model, messages, {}, lambda name, data, *_: bool(self.events.append((name, data)))
        )
        assert messages == before
        [self.sent] = self.server.requests
        self.text = json.dumps(self.sent)
        assert "b4_" not in self.text
        return answer


def results(answer, content="seen"):
    return [ToolMessage(content, tool_call_id=call["id"], name=call["name"]) for call in answer.tool_calls]


def round_of(content="seen", id="call_1"):
    answer = AIMessage("", tool_calls=[{"id": id, "name": "look", "args": {}}])
    return [answer, *results(answer, content)]


@every_model
async def test_a_thread_comes_from_every_provider_in_the_middle_of_a_tool_round(talks, name):
    target = await talks(name)
    for source in [*MODELS, "azure", "vertex", name]:
        reply = Reply("Looking", calls=[("look", {}), ("look", {"anything": [1]})], reasoning="Private")
        answer = await (await talks(source)).ask(START, reply)
        assert (await target.ask([*START, answer, *results(answer), PLAN])).text == "ok"
        assert target.text.count("seen") == 2 and "The plan" in target.text, source
        if source != name and {source, name} != {"sonnet", "fable"}:
            assert "Private" not in target.text and "sealed" not in target.text, source


@every_model
async def test_any_history_is_taken(talks, name):
    talk, dice = await talks(name), random.Random(name)
    ids = ["call_1", "functions.look:0", "x" * 80, "abcDEF123"]
    pieces = [
        lambda: [HumanMessage(dice.choice(["More", "", " ", [{"type": "text", "text": ""}], ["Hi", IMAGE]]))],
        lambda: [AIMessage(dice.choice(["Yes", "", "\n", [], [{"type": "thinking", "thinking": "Hm"}]]))],
        lambda: [SystemMessage(dice.choice(["Be brief.", ""]))],
        lambda: round_of(dice.choice(["seen", "", [], [IMAGE], [CSV, IMAGE]]), dice.choice(ids)),
    ]
    for _ in range(25):
        history = [each for _ in range(dice.randint(1, 6)) for each in dice.choice(pieces)()]
        history = [START[0], *history, *dice.choice([[], [PLAN]])]
        assert (await talk.ask(history)).text == "ok", history


@every_model
async def test_a_later_system_message_is_read_and_leaves_the_prompt_alone(talks, name):
    talk = await talks(name)
    await talk.ask([*START, AIMessage("Hi"), SystemMessage("Be brief."), HumanMessage("More")])
    turns = json.dumps([talk.sent.get(key) for key in ("messages", "input", "contents")])
    assert turns.index("Hello") < turns.index("Be brief.") < turns.index("More")


@every_model
async def test_what_a_tool_attaches_is_seen_or_noted(talks, name):
    talk = await talks(name)
    await talk.ask([*START, *round_of([IMAGE, CSV])])
    is_blind = name == "groq"
    assert ("aW1hZ2Vz" in talk.text, "could not take" in talk.text) == (not is_blind, is_blind)
    assert "city,rain" in talk.text


@pytest.mark.parametrize("name", ["chat", "responses", "sonnet", "gemini", "mistral", "ollama", "compatible"])
async def test_a_tools_pdf(talks, name):
    talk = await talks(name)
    await talk.ask([*START, *round_of([PDF])])
    assert ("could not take" if name in ("mistral", "ollama", "compatible") else "JVBERi0x") in talk.text


@every_model
async def test_a_threads_files_are_seen_or_noted(talks, name):
    talk, thread = await talks(name), Thread("t", {})
    files = ThreadFiles(SimpleNamespace(files=EphemeralFiles(lambda _: thread)), thread)
    for file, data in {"a.gif": b"GIF89a", "b.pdf": b"%PDF-1", "c.csv": b"city,rain"}.items():
        await files.write(file, data)
    parts = [{"type": "b4_file", "name": each.name} for each in await files.list()]
    request, *_ = await show_files([START[0], HumanMessage(parts), *round_of(parts)], files, talk.model)
    await talk.ask(request)
    assert ("R0lGODlh" in talk.text) == talk.model.takes("image")
    assert ("JVBERi0x" in talk.text) == talk.model.takes("pdf")
    assert all(each in talk.text for each in ("a.gif", "b.pdf", "city,rain"))


async def test_gemini_gets_each_result_of_calls_that_share_an_id(talks):
    talk = await talks("gemini")
    await talk.ask([*START, *round_of("first"), *round_of("second")])
    assert (talk.text.count("first"), talk.text.count("second")) == (1, 1)


@pytest.mark.parametrize(
    ("id", "effort", "tools", "api"),
    [
        ("gpt-5-mini", "none", [LOOK], "completions"),
        ("gpt-5.4", None, [LOOK], "completions"),
        ("gpt-5.4", "low", [], "completions"),
        ("gpt-5.4-2026-03-05", "minimal", [LOOK], "responses"),
        ("gpt-5.6-luna", "none", [LOOK], "completions"),
        ("gpt-5.6-luna", None, [LOOK], "responses"),
        ("gpt-6-sol", None, [LOOK], "responses"),
        ("o3-pro", None, [], "responses"),
    ],
)
async def test_responses_is_used_only_where_needed_and_stores_nothing(
    talks, scripted, id, effort, tools, api
):
    talk = await Talk.to(scripted, id, "/v1", tools, reasoning=effort and {"effort": effort})
    await talk.ask(START)
    assert talk.sent.protocol.path.endswith(api)
    assert talk.sent.get("store") is (False if api == "responses" else None)


async def test_responses_stores_when_asked(talks, scripted):
    talk = await Talk.to(scripted, "gpt-6-sol", "/v1", options={"store": True})
    await talk.ask(START)
    assert talk.sent["store"] is True


@pytest.mark.parametrize(
    ("name", "mark"), [("responses", "sealed"), ("fable", "signature"), ("gemini", "c2NyaXB0ZWQgdGhvdWdodA")]
)
async def test_reasoning_goes_back_to_its_own_provider(talks, name, mark):
    talk = await talks(name)
    answer = await talk.ask(START, Reply(calls=[("look", {})], reasoning="Hm"))
    await talk.ask([SystemMessage("A new deploy."), START[1], answer, *results(answer)])
    assert mark in talk.text


@pytest.mark.parametrize("name", ["responses", "fable"])
async def test_a_call_that_was_taken_out_of_an_answer_is_not_sent(talks, name):
    talk = await talks(name)
    answer = await talk.ask(START, Reply("Wait", calls=[("look", {}, "call_gone")], reasoning="Hm"))
    await talk.ask([*START, answer.model_copy(update={"tool_calls": []}), HumanMessage("More")])
    assert "call_gone" not in talk.text


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_a_compatible_servers_reasoning_and_running_totals(talks, field):
    talk = await talks("compatible")
    reply = Reply("One two", calls=[("look", {})], reasoning="Hm", reasoning_field=field, running_usage=True)
    answer = await talk.ask(START, reply)
    assert ("reasoning", "Hm") in talk.events
    assert (answer.usage_metadata["input_tokens"], answer.usage_metadata["output_tokens"]) == (5, 3)
    await talk.ask([*START, answer, *results(answer)])
    assert talk.sent["messages"][2][field] == "Hm"


@pytest.mark.parametrize(
    ("id", "native"), [("gpt-5-mini", True), ("openai:qwen3", False), ("gpt-4-turbo", False)]
)
def test_a_response_format_goes_only_to_a_model_that_takes_it_beside_tools(monkeypatch, id, native):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://model.test/v1")
    assert Model(Agent(model=id)).takes_json_schema is native


@pytest.mark.parametrize("name", ["chat", "responses"])
async def test_a_refusal_is_text(talks, name):
    talk = await talks(name)
    answer = await talk.ask(START, Reply(refusal="No."))
    assert (answer.text, answer.additional_kwargs["refusal"]) == ("No.", "No.")
    assert [data for event, data in talk.events if event == "chunk"] == ["No."]


@pytest.mark.parametrize("name", ["sonnet", "openrouter", "bedrock"])
async def test_claudes_cache_ends_before_what_changes(talks, name):
    talk, mark = await talks(name), "cachePoint" if name == "bedrock" else "cache_control"
    await talk.ask([*START, *round_of(), PLAN])
    turns = json.dumps(talk.sent["messages"])
    assert talk.text.count(mark) == 2
    assert turns.index("seen") < turns.rindex(mark) < turns.index("The plan")


async def test_an_apps_own_caching_is_left_alone(talks, scripted):
    talk = await Talk.to(scripted, *MODELS["sonnet"], options={"model_kwargs": {"cache_control": None}})
    await talk.ask(START)
    assert "cache_control" not in talk.text


@pytest.mark.parametrize("name", ["chat", "responses", "compatible", "sonnet", "gemini", "openrouter"])
async def test_cached_tokens_are_reported(talks, name):
    answer = await (await talks(name)).ask(START, says("ok", cached=40))
    assert answer.usage_metadata["input_token_details"]["cache_read"] == 40


@pytest.mark.parametrize(("options", "limit"), [({}, 32_000), ({"max_tokens": 99}, 99)])
async def test_claude_without_a_profile_has_room_to_answer(talks, scripted, options, limit):
    talk = await Talk.to(scripted, "claude-sonnet-4-5", "", options=options)
    await talk.ask(START)
    assert talk.sent["max_tokens"] == talk.model.max_output_tokens == limit


async def test_claude_on_bedrock_drops_thinking_whose_prefix_has_changed(talks):
    talk = await talks("bedrock")
    await talk.ask(START)
    assert "drop_block" in json.dumps(talk.sent["additionalModelRequestFields"]["thinking"])
    assert talk.sent["inferenceConfig"]["maxTokens"] == 32_000


async def test_an_apps_own_model_is_fitted_and_not_changed(talks, scripted):
    @tool
    def look(point: tuple[float, float] = (0, 0)) -> str:
        """Look."""

    for chat in (
        ChatOpenAI(model="gpt-5.6", base_url=f"{scripted.url}/v1", api_key="key"),
        ChatOpenAI(model="qwen3", base_url=f"{scripted.url}/v1", api_key="key").bind(seed=1),
        ChatAnthropic(model="claude-fable-5-1", base_url=scripted.url, api_key="key"),
    ):
        before, talk = repr(chat), await Talk.of(scripted, Agent(model=chat), [look])
        answer = await talk.ask(START, calls("look"))
        await talk.ask([*START, answer, *results(answer, [IMAGE]), SystemMessage("Be brief."), START[1]])
        assert repr(chat) == before and "prefixItems" not in talk.text
        # Or LangChain closes it when it is collected, on the event loop of some later test.
        await (chat._async_client if isinstance(chat, ChatAnthropic) else chat.root_async_client).close()


async def test_too_many_tools_get_a_clear_error(talks, scripted):
    with pytest.raises(B4Error, match="at most 128 tools, not 129"):
        await Talk.to(scripted, *MODELS["chat"], [LOOK] * 129)


def test_a_history_that_fits_is_not_copied():
    history = [*START, *round_of(), AIMessage("Done"), HumanMessage("More")]
    fitted = fit_history(history, dialect_of("openai", "gpt-5-mini", None, responses=False), {})
    assert list(map(id, fitted)) == list(map(id, history))


def test_schemas():
    assert fit_schema(SCHEMA)["properties"] == {
        "pair": {
            "type": "array",
            "items": {"anyOf": PAIR["prefixItems"]},
            "description": "In this order: string, integer.",
        },
        "anything": {"type": "array", "items": {}},
    }
    node = {"type": "object", "properties": {"prefixItems": {"$ref": "#/$defs/Node"}}}
    assert fit_schema({"$ref": "#/$defs/Node", "$defs": {"Node": node}}) == {**node, "$defs": {"Node": node}}
    either = [{"properties": {"id": {"type": "string"}, key: {}}, "required": ["id", key]} for key in "ab"]
    properties = {"id": {"type": "string"}, "a": {}, "b": {}}
    assert fit_schema({"oneOf": either}) == {"type": "object", "properties": properties, "required": ["id"]}


@pytest.mark.parametrize(
    ("provider", "id", "asked", "level"),
    [
        ("openai", "gpt-5-nano", "xhigh", "high"),
        ("openai", "gpt-5", "none", "minimal"),
        ("openai", "gpt-5-pro", "low", "high"),
        ("azure_openai", "gpt-5.1-2025-11-13", "xhigh", "high"),
        ("azure_openai", "gpt-35-turbo", "low", None),
        ("google_vertexai", "gemini-3-pro", "xhigh", "high"),
    ],
)
def test_the_nearest_effort(provider, id, asked, level):
    assert effort_options(provider, id, {}, asked).get("reasoning_effort") == level
