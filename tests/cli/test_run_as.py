"""`b4c run` as a principal, and answering its prompts from the command line."""

import json
import shlex

import pytest

from tests.support.apps import App
from tests.support.model import Reply, calls, says
from tests.support.server import Server, messages, user
from tests.support.terminal import in_terminal
from tests.testing.desk import DESK

HELLO = json.dumps(user())
MIA = ("--as", "mia", "--role", "manager")
PURGE = """
    from pydantic import BaseModel

    class Purge(BaseModel):
        days: int = 30

    def workflow(state: Purge) -> int:
        return state.days
"""


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    return App(tmp_path_factory.mktemp("desk"), DESK | {"src/app/purge/index.py": PURGE})


def results(done):
    return [each["content"] for each in messages(json.loads(done.stdout), "ToolMessage")]


def test_a_principal_keeps_to_their_own_threads_and_sees_the_real_error(desk):
    who = ("run", "/who", "--thread", "anns")
    assert json.loads(desk.b4c(*who, "--as", "ann", input="{}").stdout) == {"id": "ann"}
    assert "someone else" in desk.b4c(*who, "--as", "bob", input="{}", status=1).stderr
    assert json.loads(desk.b4c(*who, input="{}").stdout) == {"id": None}
    failed = desk.b4c("run", "/div", "--as", "ann", input='{"n": 0}', status=1)
    assert failed.stderr.rstrip().endswith("division by zero")


def test_a_parked_prompt_is_answered_by_the_command_that_is_printed(desk, model):
    model.plays(calls("refund", cents=500), says("Done."), says("Bye."))
    run = ("run", "/desk", "--thread", "parked")
    shown = in_terminal(desk, *run, "--as", "ann", env=model.env, input=HELLO)
    assert "Allow it?" not in shown and "with the role manager" in shown
    command = shlex.split(next(line for line in shown.splitlines() if line.startswith("  b4c run")))
    answer = ("--answer", command[-2], "once")
    for who in (("--as", "ann", "--role", "manager"), ("--as", "bob")):
        assert "manager" in desk.b4c(*run, *who, *answer, env=model.env, status=1).stderr
    assert "someone else" in desk.b4c(*run, "--as", "bob", "--resume", status=1).stderr
    assert command[-2] in desk.b4c(*run).stdout
    assert json.loads(desk.b4c(*command[1:], env=model.env).stdout) == {
        "thread_id": "parked",
        "status": "idle",
    }
    assert "no prompt" in desk.b4c(*run, *answer, status=1).stderr
    assert results(desk.b4c(*run, "--as", "ann", env=model.env, input=HELLO)) == ["500 to ann of None"]


@pytest.mark.parametrize("remote", [False, True])
def test_each_answers_their_own_prompt_at_a_terminal(desk, model, remote):
    model.plays(Reply(calls=[("refund", {"cents": 500}), ("note", {})]), says("Done."), says("Bye."))
    with Server(desk.build(), model.env) as server:
        run = ["run", "/desk", "--thread", f"both-{remote}"]
        ann, mia = ("--as", "ann"), MIA
        if remote:
            run += ["--url", str(server.http.base_url)]
            ann, mia = (("--header", f"authorization: Bearer {name}") for name in ("ann", "mia"))
        shown = in_terminal(desk, *run, *ann, env=model.env, input=HELLO, keys="r\nNot now.\n")
        assert shown.count("Allow it?") == 1 and "[a]lways" in shown and "with the role manager" in shown
        keys = 'a\ne\nnonsense\ne\n{"cents": "x"}\ne\n{"cents": 300}\n'
        shown = in_terminal(desk, *run, *mia, "--resume", env=model.env, keys=keys)
        assert shown.count("Allow it?") == 4 and "[a]lways" not in shown and "payload.input.cents" in shown
        assert '"messages"' not in shown  # an approver does not read the thread
        if remote:  # this ends when the run does
            server.http.get(
                "/threads/both-True/runs/stream", headers={"authorization": "ann"}
            ).raise_for_status()
        refund, note = results(desk.b4c(*run, *ann, env=model.env, input=HELLO))
    assert "300 to ann" in refund and "Not now." in note


def test_a_message_prints_only_its_own_turn_as_text(desk, model):
    model.plays(says("First."), says("Second.\x1b[2J"))
    run = ("run", "/desk", "Hello", "--thread", "words", "--as", "ann")
    assert desk.b4c(*run, env=model.env).stdout == "assistant: First.\n"
    assert desk.b4c(*run, env=model.env).stdout == "assistant: Second.?[2J\n"


def test_json_in_place_of_a_message_is_pointed_to_stdin(desk):
    assert "pipe it to stdin" in desk.b4c("run", "/div", '{"n": 1}', status=1).stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("run", "/who", "--as", "ann", "--url", "http://127.0.0.1:1"), "--header"),
        (("inspect", "--as", "ann", "--url", "http://127.0.0.1:1"), "--header"),
        (("run", "/who", "--role", "manager"), "--as needs"),
        (("run", "/who", "--as", " "), "--as needs"),
        (("run", "/who", "--resume"), "--thread"),
        (("run", "/who", "Hello", "--resume", "--thread", "t"), "no MESSAGE"),
        (("run", "/purge", "Older than 90 days"), "takes no message. Write its input (days)"),
        (("run", "/who", "--header", "x-user: ann"), "--as"),
    ],
)
def test_options_that_cannot_work_say_what_does(desk, arguments, said):
    assert said in desk.b4c(*arguments, status=2).stderr
