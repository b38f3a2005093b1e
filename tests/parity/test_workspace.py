import json
import re

import pytest

from tests.support.apps import agent
from tests.support.hosts import RunFailed
from tests.support.model import calls
from tests.support.server import user

REFUSED_BY = ["edge"]
FILES = {
    "b4_config.py": """
        from b4run import Config

        config = Config(permissions={"allow": {"bash": ["cat", "env"]}, "deny": {"bash": ["rm"]}})
    """,
    "workspace/AGENTS.md": b"\xef\xbb\xbfBe brief.\r\n",
    "workspace/corpus/a.md": "seeded",
    "src/app/a/index.py": agent(),
    "src/app/a/tools/big.py": 'def big() -> str:\n    """Big."""\n    return "line\\n" * 60_000\n',
    "src/app/flow/index.py": """
        from b4run import RuntimeContext

        async def workflow(state: dict, ctx: RuntimeContext):
            return {"text": await ctx.fs.read_file(state["path"])}
    """,
}
A = "/a#agent"


def results(output):
    return [each["content"] for each in output["messages"] if each["type"] == "tool"]


def test_the_tools_and_agents_md(host, model):
    model.plays(
        calls("listDir"),
        calls("readFile", path="corpus/a.md"),
        calls("writeFile", path="AGENTS.md", content="Be bold."),
        calls("runBash", command="cat AGENTS.md"),
        calls("runBash", command="env"),
        calls("runBash", command="cat x; rm x"),
    )
    names, read, wrote, ran, env, denied = results(host.run(A, user()))
    assert {"AGENTS.md", "corpus"} <= set(json.loads(names))
    assert (read, wrote) == ("seeded", "wrote 8 bytes to AGENTS.md")
    assert json.loads(ran) == {"stdout": "Be bold.", "stderr": "", "exitCode": 0}
    assert "PATH=" in env and "sk-scripted" not in env and "B4_E3001" in denied
    prompt, *_, change = (each["content"] for each in model.requests[-1]["messages"])
    assert "# Memory\n\nBe brief." in prompt and "Be bold." in change  # the prefix stays as it was


def test_a_command_asks_and_always_holds_for_other_threads(host, model, thread):
    model.plays(calls("runBash", command="echo one two"))
    host.run(A, user(), thread)
    (asked,) = host.pending(thread)
    detail = {"command": "echo one two", "suggestedPattern": "echo one"}
    assert (asked["kind"], asked["detail"]) == ("command", detail)
    assert "one two" in results(host.resume(A, thread, "always"))[0]
    model.plays(calls("runBash", command="echo one three"))
    assert "one three" in results(host.run(A, user()))[0]


@pytest.mark.parametrize("decision", ["once", "deny"])
def test_a_path_outside_asks(host, model, thread, tmp_path, decision):
    target = tmp_path / "out.txt"
    model.plays(calls("writeFile", path=str(target), content="x"))
    host.run(A, user(), thread)
    (asked,) = host.pending(thread)
    detail = {"operation": "writeFile", "path": str(target), "suggestedPattern": f"{tmp_path}/"}
    assert (asked["kind"], asked["detail"], target.exists()) == ("path", detail, False)
    (result,) = results(host.resume(A, thread, decision))
    assert (target.exists(), "B4_E3001" in result) == (decision == "once", decision == "deny")


def test_a_workflow_reads_inside_and_is_denied_outside(host, tmp_path):
    assert host.run("/flow#workflow", {"path": "corpus/a.md"}) == {"text": "seeded"}
    with pytest.raises(RunFailed, match=r"permissions\.allow\.readFile"):
        host.run("/flow#workflow", {"path": str(tmp_path / "x")})


def test_a_large_result_is_offloaded_and_read_back_by_its_thread(host, model, thread):
    model.plays(calls("big"))
    (stub,) = results(host.run(A, user(), thread))
    read = calls("readFile", path=re.search(r"tool-outputs/\S+", stub)[0])
    model.plays(read)
    assert len(stub) < 500 and results(host.run(A, user(), thread))[-1] == "line\n" * 60_000
    model.plays(read, calls("listDir", path="tool-outputs"))
    refused, names = results(host.run(A, user()))
    assert "belongs to another thread" in refused and names == "[]"
