"""Tokens that go straight to the viewers give the events and the answer that LangChain's chunks give."""

import asyncio
import errno
import json
import random
import socket

import httpx2
import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import HumanMessage

from b4run import Agent
from b4run.models import Model
from b4run.models.asking import ask
from b4run.models.reply import Reply
from tests.support import model as scripted

pytestmark = pytest.mark.anyio

MODELS = ["gpt-5-mini", "gpt-6-sol", "claude-sonnet-4-6", "openai:qwen3.5-27b"]
TOOL = {"name": "find", "description": "Finds.", "parameters": {"type": "object", "properties": {}}}
WORDS = ["the", "the", "é", "😀", '"', "data: ", "\n\n", "\r", "\u2028", "x" * 5000]


class Tokens(BaseCallbackHandler):
    def __init__(self):
        self.seen = []

    def on_llm_new_token(self, token, **_):
        self.seen.append(token)


@pytest.fixture(scope="module")
def provider():
    with scripted.Model() as server:
        yield server


@pytest.fixture
def sent_ahead(monkeypatch):
    pieces, send = [], Reply.send_ahead
    monkeypatch.setattr(Reply, "send_ahead", lambda self, piece: (pieces.append(piece), send(self, piece)))
    return pieces


@pytest.fixture
async def prepared(provider):
    async def prepare(name, runs=1, **options):
        is_claude = name.startswith("claude")
        options = {"base_url": provider.url + ("" if is_claude else "/v1"), "api_key": "sk-unused", **options}
        model = Model(Agent(model=name, model_options=options, retry={"max_attempts": 1}))
        await asyncio.gather(*(model.prepare([{"type": "function", "function": TOOL}]) for _ in range(runs)))
        clients.append(model.chat._async_client if is_claude else model.chat.root_async_client)
        return model

    clients = []
    yield prepare
    for client in clients:
        await client.close()


async def outcome(model, config):
    events = []

    def emit(name, data, message_id=None):
        if name in ("chunk", "reasoning"):
            events.append((name, data))
        return True

    try:
        message, calls = await ask(model, [HumanMessage("Hi")], config, emit)
    except Exception as error:
        return events, type(error)
    blocks = message.content if isinstance(message.content, list) else ()
    texts = [{name: each.get(name) for name in ("type", "text", "thinking", "summary")} for each in blocks]
    kept = texts or message.content, message.additional_kwargs, message.usage_metadata
    return events, kept, [each.args for each in calls]


@pytest.mark.parametrize("name", MODELS)
async def test_each_provider_gives_the_same_as_under_a_callback(provider, prepared, name, sent_ahead):
    model = await prepared(name)
    text = "one two two é three"
    for more in ({}, {"reasoning": "so so then"}, {"stream_error": 500}, {"hang_up_after": 6}):
        provider.plays(*[scripted.says(text, **more)] * 2)
        sent_ahead.clear()
        usual = await outcome(model, {"callbacks": [tokens := Tokens()]})
        assert not sent_ahead and len(tokens.seen) >= len(usual[0]) > 0
        assert await outcome(model, {}) == usual
        assert sent_ahead or more


def random_stream(rng):
    def chunk(delta, finish=None, **fields):
        return {"id": "1", "choices": [{"delta": delta, "finish_reason": finish}], **fields}

    chunks, field = [chunk({"role": "assistant"})], "content"
    for number in range(rng.randrange(40)):
        field = rng.choice([field] * 6 + ["content", "reasoning_content"])
        usage = {"prompt_tokens": 1, "completion_tokens": number, "total_tokens": number + 1}
        call = {"index": number, "id": f"c{number}", "function": {"name": "find", "arguments": "{}"}}
        delta = {field: rng.choice(WORDS)}
        others = [chunk(delta, usage=usage), chunk({**delta, "tool_calls": [call]}), chunk({field: ""})]
        chunks.append(rng.choice([chunk(delta, obfuscation=str(number))] * 12 + others))
    chunks += [chunk({}, "stop")] * (rng.random() < 0.9)
    frames = [f"data: {json.dumps(each, ensure_ascii=rng.random() < 0.5)}" for each in chunks]
    frames.insert(rng.randrange(len(frames)), ": data: {}")
    ends = rng.choice([["\n\n"], ["\n\n"], ["\r\n\r\n"], ["\n\n"] * 9 + ["\r\n\r\n", "\n\n\n"]])
    body = "".join(each + rng.choice(ends) for each in [*frames, "data: [DONE]"]).encode()
    cuts = sorted(rng.sample(range(1, len(body)), rng.choice([0, 5, 50])))
    return [body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]


async def test_any_stream_cut_anywhere_gives_the_same_as_under_a_callback(monkeypatch, prepared, sent_ahead):
    async def body():
        for piece in pieces:
            yield piece

    async def answer(self, request):
        return httpx2.Response(200, content=body(), headers={"content-type": "text/event-stream"})

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", answer)
    model = await prepared("openai:qwen3.5-27b")
    for seed in range(100):
        pieces = random_stream(random.Random(seed))
        assert await outcome(model, {}) == await outcome(model, {"callbacks": [Tokens()]}), seed
    assert sent_ahead


async def test_a_timer_on_each_chunk_sees_each_chunk(provider, prepared, sent_ahead):
    provider.plays(scripted.says("one two three four"))
    events, *_ = await outcome(await prepared("gpt-5-mini", stream_chunk_timeout=60), {})
    assert len(events) == 4 and not sent_ahead


async def test_first_runs_that_come_at_once_share_one_client(monkeypatch, prepared):
    made, create = [], Model._create
    monkeypatch.setattr(Model, "_create", lambda *given: made.append(1) or create(*given))
    await prepared("gpt-5-mini", runs=20)
    assert len(made) == 1


@pytest.mark.parametrize("name", ["gpt-5-mini", "claude-sonnet-4-5"])
async def test_a_proxy_in_the_environment_is_used(monkeypatch, provider, prepared, name):
    before = len(provider.requests)
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy.setblocking(False)
        for variable in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(variable, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        asking = asyncio.create_task(outcome(await prepared(name), {}))
        connection, _ = await asyncio.wait_for(asyncio.get_running_loop().sock_accept(proxy), 30)
        connection.close()
        await asyncio.gather(asking, return_exceptions=True)
    assert len(provider.requests) == before


async def test_a_kernel_that_refuses_a_socket_option_still_connects(monkeypatch, provider, prepared):
    accepted, set_option = set(), socket.socket.setsockopt

    def set_or_refuse(self, level, name, value):
        if (level, name) == (socket.IPPROTO_TCP, socket.TCP_KEEPCNT):
            raise OSError(errno.ENOPROTOOPT, "Protocol not available")
        if self.getsockname()[1]:  # it is connected
            accepted.add((level, name))
        set_option(self, level, name, value)

    monkeypatch.setattr(socket.socket, "setsockopt", set_or_refuse)
    provider.plays(scripted.says("fine"))
    events, *_ = await outcome(await prepared("gpt-5-mini"), {})
    assert events == [("chunk", "fine")]
    assert (socket.SOL_SOCKET, socket.SO_KEEPALIVE) in accepted
