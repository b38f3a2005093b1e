"""A long history that b4c writes itself reaches OpenAI as the one that LangChain writes."""

import random

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from openai.resources.chat import AsyncCompletions

from b4run import Agent
from b4run.models import Model, fitting
from b4run.models.asking import ask

pytestmark = pytest.mark.anyio

TOOL = {"name": "find", "description": "Finds.", "parameters": {"type": "object", "properties": {}}}
TEXTS = ["Hello", "", 'é "😀"\n', " "]
UNUSUAL = [
    HumanMessage([{"type": "text", "text": "In parts"}]),
    HumanMessage("Named", additional_kwargs={"name": "ada"}),
    SystemMessage("Later", additional_kwargs={"__openai_role__": "developer"}),
]


class Tracer(BaseCallbackHandler):
    def on_chat_model_start(self, serialized, messages, **_):
        (self.seen,) = messages


def history(dice):
    messages = [SystemMessage("Help.")]
    for turn in range(16):
        messages.append(HumanMessage(dice.choice(TEXTS), name=dice.choice([None, "", "ada"])))
        arguments = {"text": dice.choice(TEXTS), "more": [1e-7, None, {"n": turn}]}
        calls = [{"id": f"c{turn}_{n}", "name": "find", "args": arguments} for n in range(dice.randrange(3))]
        if calls:
            messages.append(AIMessage(dice.choice(TEXTS), tool_calls=calls))
        messages += [ToolMessage(dice.choice(TEXTS), tool_call_id=each["id"], name="find") for each in calls]
        messages.append(
            AIMessage("Done.", name=dice.choice([None, "desk"]), additional_kwargs={"refusal": None})
        )
    return [*messages, HumanMessage("And now?")]


@pytest.fixture
async def send(model):
    """Gives the body of the request."""

    async def send(messages, name="gpt-5-mini", callbacks=(), **options):
        options = {"base_url": model.url + "/v1", "api_key": "sk-unused", **options}
        asked = Model(Agent(model=name, model_options=options, retry={"max_attempts": 1}))
        await asked.prepare([{"type": "function", "function": TOOL}])
        async with asked.chat.root_async_client:
            await ask(asked, messages, {"callbacks": [*callbacks]}, lambda *event: True)
        return model.requests[-1]

    return send


@pytest.fixture
def written(monkeypatch):
    results, write = [], fitting.write_history
    monkeypatch.setattr(fitting, "write_history", lambda *given: results.append(write(*given)) or results[-1])
    return results


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"name": "o3"},
        {"include_response_headers": True},
        {"disable_streaming": True},
        {"model_kwargs": {"response_format": {"type": "json_object"}}},
    ],
    ids=str,
)
async def test_the_request_is_the_same_and_a_tracer_sees_it_all(send, written, options):
    messages, tracer = history(random.Random(str(options))), Tracer()
    assert await send(messages, **options) == await send(messages, callbacks=[tracer], **options)
    assert [*map(len, written)] == [len(tracer.seen)] == [len(messages)]


@pytest.mark.parametrize("unusual", UNUSUAL)
async def test_an_unusual_message_leaves_the_history_to_langchain(send, written, unusual):
    messages = [*history(random.Random(0)), unusual]
    assert await send(messages) == await send(messages, callbacks=[Tracer()])
    assert written == [None]


async def test_the_apps_extra_body_is_kept(send):
    messages = history(random.Random(0))
    body = await send(messages, extra_body={"user": "ada"})
    assert (body["user"], len(body["messages"])) == ("ada", len(messages))


async def test_a_tracer_that_wraps_the_sdk_sees_it_all(send, monkeypatch):
    create, seen, messages = AsyncCompletions.create, [], history(random.Random(0))

    async def traced(self, **body):
        seen.extend(body["messages"])
        return await create(self, **body)

    monkeypatch.setattr(AsyncCompletions, "create", traced)
    assert (await send(messages))["messages"] == seen
    assert len(seen) == len(messages)
