"""Planning, skills, route memory and summaries."""

from tests.support.apps import agent
from tests.support.hosts import results
from tests.support.model import calls, fails, says
from tests.support.server import user


def windows(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()


FILES = {
    "b4_config.py": """
        from b4run import Config

        config = Config(summarization={"enabled": True, "max_tokens": 300, "keep_recent_turns": 2})
    """,
    "src/app/(g)/a/index.py": agent('system_prompt="Help."'),
    "src/app/(g)/a/plan.md": windows("# Steps\n\n- [ ] Look\n* [X] Greet\n"),
    "src/app/(g)/a/memory.md": windows("\nCite sources.\n"),
    "src/app/(g)/a/skills/refund-rules/SKILL.md": windows(
        "---\ndescription: When money goes back.\n---\nThirty days.\n"
    ),
    "src/app/(g)/a/skills/refund-rules/forms/short.md": windows("Name:\nOrder:\n"),
    "src/app/plain/index.py": agent('system_prompt="Help."'),
    "src/tools/ping.py": "def ping() -> str:\n    return 'pong'\n",
}
A, PLAIN = "/a#agent", "/plain#agent"


def test_the_prompt_and_the_tools(host, model):
    host.run(A, user())
    prompt = model.instructions()
    for part in (
        "Help.\n\n# Route Memory\n\nCite sources.\n\n# Planning",
        "- [pending] Look\n- [completed] Greet",
    ):
        assert part in prompt
    assert "- **refund-rules** - When money goes back." in prompt and "Thirty" not in prompt
    assert model.offered() == ["ping", "writeTodos", "readSkill"]


def test_an_agent_without_markers_gets_nothing(host, model):
    assert list(host.run(PLAIN, user())) == ["messages"]
    assert (model.instructions(), model.offered()) == ("Help.", ["ping"])


def test_the_plan_is_replaced_whole_and_lasts(host, model, thread):
    todos = [{"content": "Reply", "status": "in_progress"}]
    model.plays(
        calls("writeTodos", todos=todos), calls("writeTodos", todos=[{"content": " ", "status": "done"}])
    )
    assert results(host.run(A, user(), thread))[1].startswith("Error")
    assert host.run(A, user(todos=[]), thread)["todos"] == todos
    assert model.instructions(-1).endswith("Current plan:\n- [in_progress] Reply")
    assert len(host.run(A, user())["todos"]) == 2


def test_a_skill_and_its_files(host, model):
    paths = (None, "./forms/short.md", "../../index.py", "/etc/hostname")
    model.plays(
        *(calls("readSkill", name="refund-rules", path=path) for path in paths), calls("readSkill", name="x")
    )
    body, form, outside, absolute, unknown = results(host.run(A, user()))
    assert (body.strip(), form) == ("Thirty days.", "Name:\nOrder:\n")
    assert "forms/short.md" in outside and "no file" in absolute and "refund-rules" in unknown


def test_a_summary_rolls_and_the_stored_history_stays_whole(host, model, thread):
    def turn(number, *summaries):
        model.plays(*summaries, calls("ping"), says(f"answer{number} " + "x" * 700))
        return host.run(PLAIN, user(f"question{number}"), thread)

    turn(1)
    turn(2)
    turn(3, says("FIRST"))
    assert "question1" in str(model.requests[0]) and "question2" not in str(model.requests[0])
    assert "tools" not in model.requests[0]
    shown = model.requests[1]["messages"]
    assert [each["role"] for each in shown[1:]] == ["user", "assistant", "tool", "assistant", "user"]
    assert shown[0]["content"].endswith("FIRST") and len(model.requests) == 3

    output = turn(4, says("SECOND"))
    assert "FIRST" in str(model.requests[0]) and "question1" not in str(model.requests[0])
    assert model.instructions(1).endswith("SECOND")
    assert (list(output), len(output["messages"])) == (["messages"], 16)

    model.plays(fails(401), says("Still here"))
    assert host.run(PLAIN, user(), thread)["messages"][-1]["content"] == "Still here"
    assert model.instructions(1).endswith("SECOND")


def test_the_summary_is_not_streamed(host, model):
    model.plays(says("hidden words"), says("shown"))
    history = [{"role": role, "content": "y" * 700} for role in ("user", "assistant") * 2]
    assert host.tokens(PLAIN, {"messages": [*history, {"role": "user", "content": "Now"}]}) == ["shown"]
    assert len(model.requests) == 2
