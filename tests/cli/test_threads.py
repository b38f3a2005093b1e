"""`b4c threads tail` and `b4c run --url`."""

import json
import socket
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.apps import BIN, App, agent, clean_environment
from tests.support.model import Reply, says
from tests.support.server import Server, user

ROUTE, KEY = "/desk#agent", "a-key-for-the-tests-of-tail"
FILES = {
    "src/app/desk/index.py": agent(),
    "src/app/desk/tools/hold.py": """
        import asyncio, os

        async def hold() -> str:
            while not os.path.exists("go"):
                await asyncio.sleep(0.01)
            os.remove("go")
            return "released"
    """,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory, scripted):
    bundle = App(tmp_path_factory.mktemp("app") / "root", FILES).build()
    with Server(bundle, scripted.env | {"B4_API_KEY": KEY}) as running:
        running.http.headers["authorization"] = f"Bearer {KEY}"
        yield running


def tail(server, *arguments):
    command = [BIN / "b4c", "threads", "tail", "--url", str(server.http.base_url), *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, env=clean_environment(B4_API_KEY=KEY), text=True, **pipes)


def ending(process):
    """Its exit status, and what it complained of."""
    _, errors = process.communicate()
    return process.returncode, errors


def test_it_shows_the_conversation_and_follows_the_run(server, model, thread):
    model.plays(says("Grüße\nto you"), Reply("one moment", calls=[("hold", {})]), says("all \x1b[2J done"))
    server.wait(ROUTE, user("hello"), thread)
    server.begin(ROUTE, user("again"), thread)
    with tail(server, thread) as process:
        header = process.stdout.readline()
        (server.bundle / "go").touch()
        lines = process.stdout.read().splitlines()
    assert (process.returncode, header.startswith("status: busy  live: true  run_started_at: ")) == (0, True)
    assert lines == [
        *["user: hello", "assistant: Grüße", "to you", "user: again", "assistant: one moment"],
        *["call: hold {}", "result: hold released", "assistant: all ?[2J done"],
    ]


def test_json_is_one_event_to_a_line(server, model, thread):
    server.wait(ROUTE, user(), thread)
    with tail(server, thread, "--json", "--cwd", server.bundle) as process:
        state, done = map(json.loads, process.stdout)
    assert (process.returncode, state["event"], state["data"]["values"]) == (0, "state", server.state(thread))
    assert done == {"event": "done", "data": {"output": None, "outcome": None}}


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "404"),
        (["--header", "Authorization: Bearer wrong"], "B4_API_KEY"),
        (["--header", "x"], "name: value"),
    ],
)
def test_a_refusal_exits_with_2(server, arguments, words):
    status, errors = ending(tail(server, "nobody", *arguments))
    assert (status, words in errors) == (2, True)


def test_a_remote_run_takes_the_key_from_the_env_file_that_it_is_given(server, model, make_app):
    model.plays(says("admitted"))
    app = make_app({"prod.env": f"B4_API_KEY={KEY}"})
    url, question = str(server.http.base_url), json.dumps(user())
    assert "admitted" in app.b4c("run", ROUTE, "--url", url, "--env-file", "prod.env", input=question).stdout
    assert "404" in app.b4c("threads", "tail", "t", "--url", url, "--env-file", "prod.env", status=2).stderr


def test_no_server_exits_with_2(server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        status, errors = ending(tail(server, "t", "--url", f"http://127.0.0.1:{deaf.getsockname()[1]}"))
    assert (status, "no answer" in errors) == (2, True)


def test_a_stream_with_no_done_exits_with_1(server, model, thread):
    model.plays(Reply(calls=[("hold", {})]))
    server.begin(ROUTE, user(), thread)
    cut_off = tail(server, thread)
    cut_off.stdout.readline()
    with ExitStack() as stack:
        for _ in range(15):
            stack.enter_context(server.http.stream("GET", f"/threads/{thread}/runs/stream"))
        status, errors = ending(tail(server, thread))
    assert (status, "capacity" in errors) == (1, True)
    server.kill()
    status, errors = ending(cut_off)
    server.start()
    assert (status, "ended before" in errors) == (1, True)
