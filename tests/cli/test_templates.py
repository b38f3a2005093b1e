"""What `b4c init` writes. `examples/research-assistant` is the `research` template, and is tested here."""

import re
import shlex
import subprocess
import time

import jwt
import pytest
from click.testing import CliRunner

from b4c.cli import pages
from tests.support.apps import BIN, App
from tests.support.compiler import contents
from tests.support.model import calls, says
from tests.support.programs import program
from tests.support.server import Server, user

SECRET = "thirty-two bytes or more, for this test alone"
NOTES_TITLE = "Notes for coding agents"


def created(folder, template):
    app = App(folder)
    app.b4c("init", ".", "--template", template)
    return app


@pytest.mark.parametrize("template", ["basic", "research"])
def test_a_template_passes_ruff_and_the_commands_in_its_agents_md(tmp_path, template):
    app = created(tmp_path, template)
    for command in (["check", "--extend-select", "B,E,I,UP"], ["format", "--check"]):
        subprocess.run([BIN / "ruff", *command], cwd=app.root, check=True)
    git = [program("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Start", "--no-gpg-sign"]):
        subprocess.run([*git, *command], cwd=app.root, check=True)

    commands = re.findall(r"(?m)(?:^|`)b4c (?!docs)([^`#\n]+)", (app.root / "AGENTS.md").read_text())
    printed = {each.strip(): app.b4c(*shlex.split(each)).stdout for each in commands}
    assert " passed" in printed["test"] and "1 of 1 eval passed" in printed["eval"]


def test_agents_md_names_real_topics_and_files_and_is_in_no_bundle(tmp_path):
    app = created(tmp_path, "basic")
    notes = (app.root / "AGENTS.md").read_text()
    assert NOTES_TITLE in notes and len(notes.split()) <= 350
    topics = re.findall(r"`b4c docs ([^`]+)`", notes)
    assert topics and [each for each in topics if CliRunner().invoke(pages.docs, [each]).exit_code] == []
    names = re.findall(r"`([\w./]+\.(?:pyi?|toml|example))`", notes.replace("ROUTE", "assistant"))
    assert names and [each for each in names if not any(app.root.rglob(each))] == []

    app.b4c("build", "--target", "server", "--target", "langgraph", "--target", "edge")
    bundled = contents(app.root / ".b4/build")
    assert bundled and [name for name, content in bundled.items() if NOTES_TITLE.encode() in content] == []


def test_a_users_own_agents_md_is_kept(make_app):
    app = make_app({"AGENTS.md": "mine"})
    assert "Kept your AGENTS.md" in app.b4c("init", ".").stdout
    assert (app.root / "AGENTS.md").read_text() == "mine" and (app.root / "b4_config.py").exists()


def test_research_keeps_users_apart_once_it_has_auth(tmp_path, model):
    app = created(tmp_path, "research")
    config = app.root / "b4_config.py"
    signed_in = config.read_text().replace("Config(\n", f"Config(\n    auth=Jwt(secret={SECRET!r}),\n")
    config.write_text(f"from b4run import Jwt\n{signed_in}")
    ann, bob = (
        {"authorization": f"Bearer {jwt.encode({'sub': name, 'exp': time.time() + 600}, SECRET)}"}
        for name in ("ann", "bob")
    )
    with Server(app.build(), model.env) as server:

        def run(headers):
            body = {"route": "/research#agent", "input": user()}
            return server.http.post("/threads/t/runs/wait", json=body, headers=headers)

        model.plays(calls("search_corpus", query="ETag"), says("Found."))
        assert "corpus/caching.md" in run(ann).text
        assert [run(each).status_code for each in ({}, bob)] == [401, 403]
        assert [server.http.get("/threads/t", headers=each).status_code for each in (bob, ann)] == [404, 200]
    # Only the workspace's AGENTS.md is for the app's own agents.
    assert "Follow each claim" in model.instructions() and NOTES_TITLE not in model.instructions()
