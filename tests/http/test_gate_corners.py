"""Rules and prompts where a replay, a crash or the tool's own code could get round them."""

import pytest

from tests.support.apps import agent
from tests.support.counting import counting_tool
from tests.support.model import Reply, calls, says
from tests.support.processes import is_alive
from tests.support.server import messages, until, user

RULES = """
from .subagents.once.index import agent as once

quota = iter([True])
"""
FILES = {
    "b4_config.py": """
        from b4run import Config

        config = Config(permissions={
            "allow": {"bash": ["seq", "false", "grep", "echo"]},
            "deny": {"tool": ["banned"], "subagent": ['["/a","retired"]']},
        })
    """,
    "workspace/notes.md": "",
    "src/app/a/index.py": agent(
        'tools={"approve": ["order"]}, subagents={"once": once}, delegation={"rules": {"once": '
        '{"action": "constrain", "predicate": lambda request, ctx: next(quota, "Used up.")}}}',
        RULES,
    ),
    "src/app/a/subagents/retired/index.py": agent(),
    "src/app/a/subagents/once/index.py": agent('tools={"approve": ["audit"]}'),
    **counting_tool("banned"),
    **counting_tool("audit"),
    "src/tools/order.py": """
        import uuid
        from pydantic import BaseModel, Field

        class Order(BaseModel):
            cents: int = Field(repr=False)
            key: uuid.UUID = Field(default_factory=uuid.uuid4)

        def order(what: Order) -> int:
            return what.cents
    """,
    "src/tools/peek.py": """
        import asyncio
        from b4run import ToolContext

        async def peek(path: str, ctx: ToolContext) -> str:
            try:
                async with asyncio.TaskGroup() as group:
                    read = group.create_task(ctx.fs.read_file(path))
                return read.result()
            except Exception:
                return "no notes"
    """,
    "src/tools/blocks.py": "def blocks() -> list:\n    return [{'type': 'text', 'text': 'x' * 100_000}]\n",
}
A = "/a#agent"


def results(output):
    return [each["content"] for each in messages(output, "ToolMessage")]


def approve(server, thread):
    (prompt,) = server.pending(thread)
    return [{"interruptId": prompt["interruptId"], "status": "resolved", "payload": "once"}]


def test_deny_rules_hold_where_no_approval_is_needed(server, model):
    model.plays(calls("banned"), calls("task", subagent="retired", input="x"))
    tool, child = results(server.wait(A, user()))
    assert ("B4_E3001" in tool, "B4_E3002" in child, len(model.requests)) == (True, True, 3)


def test_a_prompt_shows_the_models_own_arguments(server, model, thread):
    model.plays(calls("order", what={"cents": 999}))
    assert (
        server.wait(A, user(), thread)["__interrupt__"][0]["detail"]["argsPreview"]
        == '{"what":{"cents":999}}'
    )
    assert results(server.resume(A, thread, approve(server, thread)).output) == ["999"]


def test_a_child_that_has_begun_is_not_judged_again(server, model, thread):
    task = calls("task", subagent="once", input="x")
    model.plays(task, calls("audit"), says("Audited"), task)
    server.wait(A, user(), thread)
    first, second = results(server.resume(A, thread, approve(server, thread)).output)
    assert (first, second.endswith("Used up.")) == ("Audited", True)


def test_a_tool_cannot_swallow_its_prompt(server, model, thread, tmp_path):
    (tmp_path / "outside.md").write_text("found")
    model.plays(calls("peek", path=str(tmp_path / "outside.md")))
    server.wait(A, user(), thread)
    assert results(server.resume(A, thread, approve(server, thread)).output) == ["found"]


def test_an_offloaded_result_still_says_what_matters(server, model):
    model.plays(Reply(calls=[("runBash", {"command": "seq 20000; false"}), ("blocks", {})]))
    command, (block,) = results(server.wait(A, user()))
    assert "exitCode 1;" in command and "\n1\n2\n" in command
    assert block["text"].startswith("[Tool output offloaded")


@pytest.mark.parametrize("command", ['echo "costs $5"', 'grep "a$\\|b" notes.md'])
def test_a_harmless_dollar_sign(server, model, command):
    model.plays(calls("runBash", command=command))
    assert "exitCode" in results(server.wait(A, user()))[0]


def test_a_command_dies_with_the_server_and_its_approval_is_spent(server, model, thread, tmp_path):
    model.plays(
        calls("runBash", command=f"cd {tmp_path}; test -e pid || {{ sleep 600 & echo $! > pid; wait; }}")
    )
    server.wait(A, user(), thread)
    with server.http.stream(
        "POST", f"/threads/{thread}/resume", json={"route": A, "resume": approve(server, thread)}
    ):
        pid = int(until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text()))
    server.kill()
    until(lambda: not is_alive(pid), 10)
    server.start()
    assert server.wait(A, None, thread)["__interrupt__"]
    assert '"exitCode": 0' in server.resume(A, thread, approve(server, thread)).results[0]["content"]
