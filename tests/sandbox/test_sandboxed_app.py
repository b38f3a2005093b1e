"""An app with a sandbox: its bundle, its server, `b4c verify` and the test kit."""

import json

import pytest

from b4c_targets.target import load_target
from tests.support.apps import agent
from tests.support.compiler import diagnostics, ir_of
from tests.support.model import calls, says
from tests.support.programs import program
from tests.support.server import Server, user

TOOLS = 'tools={"allow": ["runBash"]}'


def config(provider, imports, more=""):
    options = f'permissions={{"mode": "bypass"}}, sandbox={{"provider": {provider}}}, {more}'
    return f"from b4run import Config\n{imports}\nconfig = Config({options})\n"


@pytest.mark.parametrize(
    ("provider", "imports", "wanted"),
    [
        ("BubblewrapSandbox()", "from b4run.sandbox import BubblewrapSandbox", {"bubblewrap"}),
        ("sandbox.DockerSandbox('x')", "from b4run import sandbox", {"docker"}),
        ("Pods('x')", "from b4run.sandbox import KubernetesSandbox as Pods", {"kubernetes"}),
        ("FakeSandbox()", "from b4run.sandbox.testing import FakeSandbox", set()),
    ],
)
def test_a_bundle_installs_only_what_its_provider_needs(make_app, provider, imports, wanted):
    app = make_app({"b4_config.py": config(provider, imports), "src/app/a/index.py": agent(TOOLS)})
    assert not [each for each in diagnostics(app) if each.is_error]  # the tools need no workspace/
    files = load_target("server").emit(ir_of(app))
    found = {name for name in ("docker", "kubernetes") if f"\n{name}>=".encode() in files["requirements.txt"]}
    assert found | ({"bubblewrap"} if b"bubblewrap" in files["Dockerfile"] else set()) == wanted
    assert b"tree-sitter-bash" in files["requirements.txt"]
    assert b"workspace=" not in files["b4_manifest.py"]  # or `sandbox=None` would leave a shell on the host


def test_seeding_subagents_and_offloading(make_app, model):
    program("bwrap")
    imports, more = (
        "from b4run.sandbox import BubblewrapSandbox",
        'tool_output={"offload_threshold_chars": 500}',
    )
    app = make_app({
        "b4_config.py": config("BubblewrapSandbox()", imports, more),
        "src/app/a/index.py": agent(),
        "src/app/a/subagents/b/index.py": agent(f'description="Helps.", {TOOLS}'),
        "workspace/AGENTS.md": "Be brief.",
        "workspace/in put/é.bin": b"\xff\x00",
    })  # fmt: skip
    with Server(app.build(), model.env) as server:

        def results(thread, *replies):
            model.plays(*replies, says("Done."))
            return [each["content"] for each in server.stream("/a#agent", user(), thread).results]

        def bash(thread, command):
            result = results(thread, calls("runBash", command=command))[0]
            assert result.startswith("{"), result
            return json.loads(result)["stdout"]

        assert bash("t", "ls -A; od -An -tx1 in*/*; rm AGENTS.md") == "AGENTS.md\nin put\n ff 00\n"
        assert "Be brief." in model.instructions(-1)
        task = calls("task", subagent="b", input="Go.")
        results("t", task, calls("runBash", command="touch by-child"), says("Made."))
        stub = results("t", calls("runBash", command="seq 1000"))[0]
        read = calls("readFile", path=stub.split("saved to: ")[1].split()[0])
        assert ["1000" in results(each, read)[0] for each in ("t", "other")] == [True, False]
        results("t", calls("writeFile", path="AGENTS.md", content="Be bold."))
        assert bash("t", "cat AGENTS.md; rm AGENTS.md") == "Be bold."
        assert bash("other", "cat AGENTS.md") == "Be brief." and "bold" not in model.instructions(-1)
        assert bash("t", "ls -A") == "by-child\nin put\ntool-outputs\n"
        assert bash("other", "ls -A") == "AGENTS.md\nin put\n"
        assert not (server.data / "workspace").exists()
        assert server.http.delete("/threads/t").is_success
        assert bash("t", "ls -A") == "AGENTS.md\nin put\n"


READER = 'async def workflow(state, ctx):\n    return {"text": await ctx.fs.read_file("a")}'
KIT_TEST = """
    import pytest

    @pytest.mark.parametrize("again", range(2))
    def test_it(b4_app, again):
        from b4c.testing.models import Models

        fake = b4_app.spec.config.sandbox["provider"]
        assert fake.files == {}
        assert b4_app.call(b4_app.run("/w", {}, models=Models())).output == {"text": "seeded"}
        assert list(fake.files.values()) == [{"/workspace/a": b"seeded"}]
"""


def test_the_kit_and_verify(make_app):
    app = make_app({
        "b4_config.py": config("FakeSandbox()", "from b4run.sandbox.testing import FakeSandbox"),
        "src/app/w/index.py": READER,
        "workspace/a": "seeded",
        "tests/test_it.py": KIT_TEST,
    })  # fmt: skip
    assert "2 passed" in app.b4c("test").stdout
    checks = {each["name"]: each for each in json.loads(app.b4c("verify", "--json").stdout)["checks"]}
    assert checks["sandbox"]["status"] == "warning"
    assert "FakeSandbox is for tests" in checks["sandbox"]["messages"][0]
