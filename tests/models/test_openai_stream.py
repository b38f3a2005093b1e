"""The short way through the OpenAI SDK gives what the SDK's own way gives."""

import json

import httpx2
import openai
import pytest
from langchain_openai import ChatOpenAI
from openai.resources.chat import AsyncCompletions

from b4run.models.openai_stream import Completions

pytestmark = pytest.mark.anyio

TOOL = {"name": "find", "description": "Finds.", "parameters": {"type": "object", "properties": {}}}
CALL = {"id": "c1", "function": {"name": "find", "arguments": "{}"}}
STREAMS = {
    "text": [
        {"choices": [{"delta": {"role": "assistant", "content": ""}}]},
        {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "model": "m"},
        {"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}},
    ],
    "a call in pieces": [
        {"choices": [{"delta": {"tool_calls": [{"index": 0, "id": "c1", "function": {"name": "find"}}]}}]},
        {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": {"arguments": "{}"}}]}}]},
        {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]},
    ],
    "partial usage": [
        {"choices": [], "usage": {"prompt_tokens": 3, "prompt_tokens_details": {"cached_tokens": 2}}},
        {"choices": [], "usage": {"completion_tokens": 3, "completion_tokens_details": None}},
    ],
    "no delta": [{"choices": [{"index": 0}]}, {"choices": [{"delta": {"content": "Hi"}}]}],
    "a call with no index": [{"choices": [{"delta": {"content": "", "tool_calls": [CALL]}}]}],
    "a refusal": [{"choices": [{"delta": {"content": None, "refusal": "No."}}]}],
}


async def exchange(make, chunks, **options):
    sent = []

    def answer(request):
        sent.append((str(request.url), dict(request.headers), json.loads(request.content)))
        body = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n"
        return httpx2.Response(200, text=body, headers={"content-type": "text/event-stream"})

    async with httpx2.AsyncClient(transport=httpx2.MockTransport(answer)) as client:
        given = {"api_key": "key", "base_url": "http://model.test/v1", "http_async_client": client}
        model = make({**given, "stream_usage": True, "timeout": 9, "max_retries": 0, **options})
        parts = [part async for part in model.bind_tools([TOOL]).astream("Hello")]
    return sent, [part.model_dump(exclude={"id"}) for part in parts]


def ours(options):
    model = usual(options)
    model.async_client = Completions(model.root_async_client)
    return model


def usual(options):
    return ChatOpenAI(model="gpt-5-mini", **options)


@pytest.mark.parametrize("name", STREAMS)
async def test_the_same_request_and_chunks(name):
    assert await exchange(ours, STREAMS[name]) == await exchange(usual, STREAMS[name])


@pytest.mark.parametrize(
    "options",
    [
        {"seed": 3, "stop": ["x"]},
        {"extra_body": {"top_k": 4}},
        {"include_response_headers": True},
        {"model_kwargs": {"parallel_tool_calls": openai.omit}},
    ],
    ids=lambda options: next(iter(options)),
)
async def test_options_reach_the_provider_as_usual(options):
    text = STREAMS["text"]
    assert await exchange(ours, text, **options) == await exchange(usual, text, **options)


async def test_an_error_inside_the_stream_is_raised():
    with pytest.raises(openai.APIError, match="overloaded"):
        await exchange(ours, [{"error": {"message": "overloaded"}}])


async def test_a_tracer_that_wraps_the_sdk_sees_the_call(monkeypatch):
    create, seen = AsyncCompletions.create, []

    async def traced(self, **body):
        seen.append(body["messages"])
        return await create(self, **body)

    monkeypatch.setattr(AsyncCompletions, "create", traced)
    await exchange(ours, STREAMS["text"])
    assert seen == [[{"role": "user", "content": "Hello"}]]
