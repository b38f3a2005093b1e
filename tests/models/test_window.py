"""The context window, in process: what is sent, and what is learnt from a refusal."""

import asyncio
import json
import random
from itertools import pairwise

import pytest
from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableLambda
from pydantic import Field

from b4run import Agent, RunError
from b4run.capabilities.summarization import FIELD, Summaries
from b4run.models import Model, ask
from b4run.models.conversation import missing_results, paired
from b4run.models.sizes import size_of
from b4run.models.trimming import trim
from b4run.models.window import overflow_in
from b4run.routes.agent.summarizer import Summarizer
from tests.support.model.protocol import count_tokens

SYSTEM = SystemMessage("Help.", id=None)
IMAGE = {"type": "image", "base64": "A" * 4000, "mime_type": "image/png"}


class Refusal(Exception):
    def __init__(self, message, status_code=400):
        super().__init__(message)
        self.status_code = status_code


class Small(BaseChatModel):
    """Counts three characters to a token, which is denser than the estimate."""

    window: int = 32_000
    wording: str = "context_length_exceeded"
    taken: list = Field(default_factory=list)
    refused: list = Field(default_factory=list)
    _llm_type = "small"

    def bind_tools(self, tools):
        return self.bind(tools=tools)

    def _generate(self, messages, stop=None, run_manager=None, tools=()):
        used = (sum(len(each.text) for each in messages) + len(json.dumps(tools))) // 3
        if used > self.window:
            self.refused.append(used)
            raise Refusal(self.wording.format(limit=self.window, used=used))
        self.taken.append(messages)
        return ChatResult(generations=[ChatGeneration(message=AIMessage(f"ok{len(self.taken)}"))])


def in_thread(work, thread="t"):
    async def step(_, config):
        return await work(config)

    return asyncio.run(RunnableLambda(step).ainvoke(None, {"configurable": {"thread_id": thread}}))


def ready(chat, tools=()):
    model = Model(Agent(model=chat))
    asyncio.run(model.prepare(tools))
    model.window.reserve(tools)
    return model


def send(model, messages, thread="t"):
    in_thread(lambda config: ask(model, [SYSTEM, *messages], config, lambda *event: True), thread)
    return model.chat.taken[-1]


def round_of(name, *results):
    calls = [{"id": f"{name}.{at}", "name": "look", "args": {}} for at in range(len(results))]
    answers = [
        ToolMessage(each, tool_call_id=call["id"], id=call["id"])
        for call, each in zip(calls, results, strict=True)
    ]
    return [AIMessage("", tool_calls=calls, id=name), *answers]


def turns(count, size=300):
    for n in range(count):
        yield HumanMessage(f"question {n}", id=f"q{n}")
        yield from round_of(f"r{n}", "x" * size)
        yield AIMessage(f"answer {n}", id=f"a{n}")


def asks(text="Now?"):
    return HumanMessage(text, id="now")


@pytest.mark.parametrize("profile", [{"max_input_tokens": 32_000}, None], ids=["known", "unknown"])
def test_a_thousand_turns_fit_and_mostly_keep_their_prefix(profile):
    model, history = ready(Small(profile=profile)), []

    async def talk(config):
        for n in range(1000):
            history.append(HumanMessage(f"question {n} " + "x" * 900, id=f"q{n}"))
            history.append((await ask(model, [SYSTEM, *history], config, lambda *event: True))[0])

    in_thread(talk)
    taken = model.chat.taken
    assert [each[-1] for each in taken] == history[::2] and len(model.chat.refused) <= 2
    assert taken[-1][0] == SYSTEM and "left out" in taken[-1][1].text and len(taken[-1]) > 40
    assert sum(later[: len(earlier)] != earlier for earlier, later in pairwise(taken)) < 70


@pytest.mark.parametrize(
    "wording, figures",
    [
        (
            "This model's maximum context length is 8192 tokens. However, you requested 8203 tokens.",
            (8192, 8203),
        ),
        ("Your input exceeds the context window of this model.", (None, None)),
        (
            "Input tokens exceed the configured limit of 272000 tokens. Your "
            "messages resulted in 300000 tokens.",
            (272000, 300000),
        ),
        ("prompt is too long: 210000 tokens > 200000 maximum", (200000, 210000)),
        ("input length and `max_tokens` exceed context limit: 143653 + 64000 > 200000", (200000, None)),
        ("An error occurred (ValidationException): Input is too long for requested model.", (None, None)),
        (
            "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).",
            (1048576, 1200000),
        ),
        (
            "Prompt contains 40000 tokens and 0 draft tokens, too large for "
            "model with 32768 maximum context length",
            (32768, 40000),
        ),
        ("Please reduce the length of the messages or completion.", (None, None)),
        (
            "This model's maximum prompt length is 131072 but the request contains 140000 tokens.",
            (131072, 140000),
        ),
        (
            "This endpoint's maximum context length is 65536 tokens. However, "
            "you requested about 70000 tokens",
            (65536, 70000),
        ),
        ("The decoder prompt (length 5000) is longer than the maximum model length of 4096.", (4096, 5000)),
        (
            "the request exceeds the available context size, 'n_prompt_tokens': 5000, 'n_ctx': 4096",
            (4096, 5000),
        ),
    ],
)
def test_each_wording_is_recognised(wording, figures):
    assert overflow_in(Refusal(wording)) == figures


def test_classes_and_statuses_are_recognised_and_rate_limits_are_not():
    assert overflow_in(ContextOverflowError("?")) and overflow_in(Refusal("<html>", 413))
    for error in (
        Refusal("Request too large on tokens per min (TPM). Reduce the length of the messages.", 429),
        Exception("An error occurred (ThrottlingException): Too many tokens, please wait."),
        ContextOverflowError("RESOURCE_EXHAUSTED: the token limit per minute"),
        Refusal("max_tokens is too large: 99999"),
    ):
        assert overflow_in(error) is None


@pytest.mark.parametrize(
    "wording, most",
    [("prompt is too long: {used} tokens > {limit} maximum", 1), ("context_length_exceeded", 5)],
)
def test_a_refusal_is_mended_in_a_few_tries_and_only_for_its_thread(wording, most):
    model = ready(Small(window=8000, wording=wording))
    history = [*turns(3000), asks()]
    assert len(send(model, history)) > 10 and len(model.chat.refused) <= most
    model.chat.window = 10**7
    assert len(send(model, history, "another")) == len(history) + 1


def test_a_message_that_cannot_fit_fails_only_its_own_turn():
    model, history = ready(Small()), [*turns(50), HumanMessage("start" + "é" * 200_000 + "end", id="paste")]
    with pytest.raises(RunError, match="does not fit the context window"):
        send(model, history)
    assert len(model.chat.refused) <= 7
    paste, now = send(model, [*history, asks()])[-2:]
    assert paste.text.startswith("start") and paste.text.endswith("end") and "left out" in paste.text
    assert now == asks()


def test_one_long_turn_keeps_its_request_and_its_latest_results():
    model = ready(Small(profile={"max_input_tokens": 16_000}))
    steps = [each for n in range(200) for each in round_of(f"s{n}", "x" * 2000)]
    sent = send(model, [*turns(3), asks(), *steps, *round_of("last", *["y" * 500_000] * 5)])
    assert sent[2] == asks() and paired(sent) == sent and not model.chat.refused
    assert all(each.text.startswith("y" * 1000) and "left out" in each.text for each in sent[-5:])


def test_tools_and_images_take_room():
    profile, history = {"max_input_tokens": 16_000}, [*turns(500), asks()]
    tool = {"type": "function", "function": {"name": "look", "description": "d" * 25_000}}
    with_tool = send(ready(Small(profile=profile), [tool]), history)
    assert (
        sum(map(size_of, with_tool))
        < 20_000
        < sum(map(size_of, send(ready(Small(profile=profile)), history)))
    )
    pictures = [HumanMessage([IMAGE], id=str(n)) for n in range(50)]
    assert len(send(ready(Small(profile=profile)), pictures)) < 16


def test_ollama_is_not_left_to_truncate():
    model = Model(Agent(model="ollama:llama3.1", model_options={"num_ctx": 4096}))
    asyncio.run(model.prepare([]))
    assert sum(map(size_of, model.window.fit([*turns(100), asks()]))) < 3 * 4096
    with pytest.raises(RunError, match="does not fit"):
        model.window.fit([asks("x" * 20_000)])


@pytest.mark.parametrize("is_instance", [False, True])
def test_ollama_refuses_what_does_not_fit_a_window_that_only_it_knows(model, is_instance):
    from langchain_ollama import ChatOllama

    chat = ChatOllama(model="llama3.1", base_url=model.url)
    named = Agent(model="ollama:llama3.1", model_options={"base_url": model.url})
    ollama, model.window = Model(Agent(model=chat) if is_instance else named), 4096

    async def talk(config):
        await ollama.prepare([])
        await ask(ollama, [SYSTEM, *turns(100), asks()], config, lambda *event: True)
        sent = model.requests[-1]
        assert count_tokens(sent) <= 4096 and "left out" in sent["messages"][1]["content"]
        with pytest.raises(RunError, match=r"does not fit.*num_ctx"):
            await ask(ollama, [SYSTEM, asks("x" * 20_000)], config, lambda *event: True)
        await chat.ainvoke("Hi")
        assert "truncate" not in model.requests[-1]  # the app's own instance is as it was
        await ollama.chat._async_client.close()
        await chat._async_client.close()

    in_thread(talk)


@pytest.mark.parametrize("seed", range(60))
def test_any_history_is_trimmed_to_a_sound_request(seed):
    dice, history = random.Random(seed), []

    def text():
        return dice.choice("xé漢") * dice.choice([1, 50, 500, 5000, 100_000])

    for n in range(dice.randrange(40)):
        writes = [{"id": f"w{n}", "name": "write", "args": {"text": text()}}]
        history += dice.choice(
            [
                [HumanMessage(text(), id=str(n))],
                [HumanMessage([{"type": "text", "text": text()}, IMAGE], id=str(n))],
                [SystemMessage(text(), id=str(n))],
                [AIMessage(text(), id=str(n))],
                [AIMessage("", tool_calls=writes, id=str(n)), ToolMessage("ok", tool_call_id=f"w{n}")],
                round_of(str(n), text(), text()),
            ]
        )
    steps = [each for n in range(dice.randrange(4)) for each in round_of(f"s{n}", text())]
    context = HumanMessage(text(), additional_kwargs={"b4_context": True})
    messages, budget = [SYSTEM, *history, asks(), *steps, context], dice.choice([4000, 30_000, 200_000])
    before = [each.model_copy(deep=True) for each in messages]
    sent = trim(messages, budget)
    assert sum(map(size_of, sent)) <= budget and messages == before
    assert sent[0] == SYSTEM and asks() in sent and sent[-1].additional_kwargs == context.additional_kwargs
    assert paired(sent) == sent and not missing_results(sent)
    assert next(each for each in sent if each.type != "system").type == "human" or len(sent) == len(messages)


@pytest.mark.parametrize("profile", [{"max_input_tokens": 6000}, None], ids=["known", "unknown"])
def test_the_summarizer_reads_in_pieces(profile):
    chat = Small(window=8000, profile=profile)
    summaries = Summaries(
        {"keep_recent_turns": 1}, chat, Summarizer(Agent(model=chat)).summarize, lambda: None
    )
    history = [HumanMessage("z" * 10**6, id="huge"), *turns(200), asks()]
    shown, update = in_thread(lambda _: summaries.history({}, history))
    assert (shown, update) == ([asks()], {FIELD: {"text": f"ok{len(chat.taken)}", "next": "now"}})
    read = "".join(each[-1].text for each in chat.taken)
    assert all(f"question {n}\n" in read + "\n" or f"question {n}Summary" in read for n in range(200))
    assert chat.taken[1][-1].text.startswith("Summary so far: ok1") and len(chat.refused) <= (
        0 if profile else 4
    )


def test_a_round_of_large_results_does_not_push_out_what_came_before():
    history = [
        HumanMessage("code ZEBRA", id="q"),
        *round_of("r", *["x" * 100_000] * 8),
        AIMessage("ok", id="a"),
    ]
    sent = trim([SYSTEM, *history, asks()], 320_000)
    assert [each.id for each in sent] == [None, *(each.id for each in history), "now"]


def test_an_image_that_is_refused_for_its_bytes_goes_before_any_text():
    class Limited(Small):
        def _generate(self, messages, *others, **options):
            if len(str([each.content for each in messages])) > 400_000:
                raise Refusal("Request too large", 413)
            return super()._generate(messages, *others, **options)

    picture = HumanMessage([{**IMAGE, "base64": "A" * 480_000}], id="picture")
    sent = send(ready(Limited()), [*turns(6, 4000), picture, asks()])
    assert sent[1:-2] == [*turns(6, 4000)] and "left out" in sent[-2].text
