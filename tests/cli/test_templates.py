import json
import subprocess

import pytest

from tests.support.apps import BIN, App, clean_environment
from tests.support.model import Model, calls, says
from tests.support.server import Server, user


def created(folder, template):
    app = App(folder)
    app.b4c("init", ".", "--template", template)
    return app


@pytest.mark.parametrize("template", ["basic", "research"])
def test_a_template_passes_ruff_and_its_eval(tmp_path, template):
    app = created(tmp_path, template)
    for command in (["check", "--extend-select", "B,E,I,UP"], ["format", "--check"]):
        subprocess.run([BIN / "ruff", *command, "--line-length", "110"], cwd=app.root, check=True)
    assert "1 of 1 eval passed" in app.b4c("eval").stdout


def test_research_passes_its_suite_and_is_closed_by_its_sign_in_and_example_gates(tmp_path):
    app = created(tmp_path, "research")
    config = app.root / "b4_config.py"
    signed_in = config.read_text().replace("Config(\n", "Config(\n    auth=sign_in,\n")
    config.write_text(f"from lib.users import sign_in\n{signed_in}")
    for gate in ("middleware", "thread_access"):
        (app.root / f"src/{gate}.py.example").rename(app.root / f"src/{gate}.py")
    subprocess.run([BIN / "pytest", "-q"], cwd=app.root, env=clean_environment(), check=True)

    tokens = json.dumps({"first": "one", "second": "two", "admin": "three", "blank": ""})
    body = {"route": "/research#agent", "input": user()}
    with Model() as model, Server(app.build(), {**model.env, "USER_TOKENS": tokens}) as server:

        def run(token):
            return server.http.post("/threads/t/runs/wait", json=body, headers={"x-user-token": token})

        model.plays(calls("search_corpus", query="ETag"), says("Found."))
        assert "corpus/caching.md" in run("one").text
        assert [run(token).status_code for token in ("", "wrong", "two")] == [401, 401, 403]
        reads = [server.http.get("/threads/t", headers={"x-user-token": each}) for each in ("two", "three")]
        assert [each.status_code for each in reads] == [404, 200]
        body["route"] = "/research/subagents/researcher#agent"
        assert "Ask /research instead." in run("one").text
