"""The steps of docs/migrating.md, taken from the page itself."""

import json
import re
import shutil
import subprocess

from langgraph_sdk import get_sync_client

from tests.support.apps import FIXTURES, REPOSITORY, App
from tests.support.compiler import contents
from tests.support.server import Server, answer

PAGE = (REPOSITORY / "docs/migrating.md").read_text()


def test_from_langgraph_json_to_a_running_bundle(tmp_path):
    shutil.copytree(FIXTURES / "langgraph/helpdesk", tmp_path / "helpdesk")
    app = App(tmp_path / "helpdesk")
    (app.root / "src/app").rmdir()
    before = contents(app.root)

    shown = app.b4c("init", "--from-langgraph").stdout
    assert shown.startswith(re.search(r"```text\n(.*?)```", PAGE, re.S)[1])
    assert "store.ttl" in shown and "The context schemas have: customer." in shown
    assert before.items() <= contents(app.root).items()

    subprocess.run(re.search(r"^echo .*", PAGE, re.M)[0], shell=True, cwd=app.root, check=True)
    calls = re.findall(r"curl localhost:8000(\S+) -H .*\n +-d '(.*)'", PAGE)
    with Server(app.build()) as server:
        _, second, ticket = (server.http.post(path, json=json.loads(body)).json() for path, body in calls)
        assert answer(second) == "Notes for acme: Pays yearly; Prefers email"
        assert ticket["queue"] == "billing"
        assert server.http.get("/queues").json() == ["accounts", "billing"]
        with get_sync_client(url=str(server.http.base_url.join("/langgraph")), api_key=None) as client:
            for assistant in ("triage", "/triage#graph"):
                thread = client.threads.create()["thread_id"]
                assert client.runs.wait(thread, assistant, input={"text": "password"})["queue"] == "accounts"


def test_a_project_with_auth_starts_closed(tmp_path):
    shutil.copytree(FIXTURES / "langgraph/helpdesk", tmp_path / "helpdesk")
    app = App(tmp_path / "helpdesk")
    settings = json.loads((app.root / "langgraph.json").read_text())
    settings["auth"] = {"path": "./src/helpdesk/auth.py:auth"}
    settings["http"]["enable_custom_route_auth"] = True
    app.write({"langgraph.json": json.dumps(settings)})
    assert "auth: b4c does not run it" in app.b4c("init", "--from-langgraph").stdout
    with Server(app.build()) as server:
        assert server.post_run("/triage#graph", {"text": "hello"}).status_code == 403
        assert server.http.post("/threads", json={}).status_code == 403
        assert server.http.get("/queues").status_code == 404
