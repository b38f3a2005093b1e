"""What a tiny model can do of the conversation, on a real llama.cpp server. `make test-live` sets both up.

Its prose is nonsense, so these check the exchange with the server, and not what the model says.
"""

import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from tests.live import conversation
from tests.live.conversation import CHAT, said, turn
from tests.support.apps import App, clean_environment
from tests.support.server import Server, messages, until, user

LIVE = Path(sys.prefix, "live")
WINDOW = 512  # small, because one core reads a prompt slowly
# The model calls a tool only when it must, and never stops calling while it may.
STEERING = """
from langchain.agents.middleware import wrap_model_call

@wrap_model_call
async def steer(request, handler):
    last = request.messages[-1]
    if last.type == "human" and "locker" in last.text:
        return await handler(request.override(tool_choice="required"))
    return await handler(request.override(tools=[]))
"""


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    log = tmp_path_factory.mktemp("llama") / "log"
    command = [
        *(
            LIVE / "conda/bin/llama-server",
            "--model",
            LIVE / "tiny.gguf",
            "--host",
            "127.0.0.1",
            "--port",
            "0",
        ),
        *("--jinja", "--chat-template-file", Path(__file__).with_name("chat_template.jinja")),
        *("--ctx-size", str(WINDOW), "--parallel", "1", "--threads", "1", "--temp", "0", "--offline"),
        *("--n-predict", "64"),  # or a model that repeats itself would fill the window
    ]
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, env=clean_environment())
    try:
        address = re.compile(r"listening on (http://\S+)\s")
        until(lambda: address.search(log.read_text()) or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        yield address.search(log.read_text())[1] + "/v1"
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def server(llama, tmp_path_factory):
    options = f'model_options={{"base_url": "{llama}", "api_key": "unused"}}, '
    files = conversation.files("openai:smollm2", options + "agent_middleware=[steer]", STEERING)
    with Server(App(tmp_path_factory.mktemp("app") / "root", files).build()) as running:
        yield running


def test_text_and_a_second_turn(server, thread):
    first, second = (turn(server, thread, each) for each in ("My name is Ingrid. Say hello.", "Say goodbye."))
    assert len(first.named("chunk")) > 1 and said(second)
    [before], [after] = ([each["usage_metadata"] for each in run.named("usage")] for run in (first, second))
    assert before["output_tokens"] == pytest.approx(len(first.named("chunk")), abs=3)
    assert after["input_tokens"] > before["total_tokens"]


def test_a_tool(server, thread):
    events = turn(server, thread, "What is the locker number in Paris?")
    assert "4817" in [each["content"] for each in events.results]
    call = messages(events.output, "AIMessage")[0]["tool_calls"][0]
    assert (call["name"], call["args"]) == ("locker_number", {"city": "Paris"})
    assert said(events)


def test_a_cancel(server, thread):
    conversation.cancel(server, thread)


def test_the_servers_refusal_of_a_long_prompt(llama):
    """The wording that b4c reads the window from."""
    body = {"messages": [{"role": "user", "content": "word " * WINDOW}]}
    response = httpx.post(f"{llama}/chat/completions", json=body, trust_env=False)
    assert "exceeds the available context size" in response.json()["error"]["message"]
    assert (response.status_code, response.json()["error"]["type"]) == (400, "exceed_context_size_error")


def test_a_thread_outlives_a_paste_larger_than_the_window(server, thread):
    paste = user("Here is a list. " + "apple pear " * WINDOW + "Say thanks.")
    assert "does not fit the context window" in server.stream(CHAT, paste, thread).output["error"]
    events = server.stream(CHAT, user("Say goodbye."), thread)
    assert said(events)  # it may well go on about apples until it is cut off
    assert "messages" in events.output or "cut off" in events.output["error"]
