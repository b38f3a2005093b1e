"""The steps of docs/how-to/migrating.md, taken from the page itself."""

import json
import re
import shutil

import pytest
from langgraph_sdk import get_sync_client

from tests.support.apps import FIXTURES, REPOSITORY, App
from tests.support.compiler import contents
from tests.support.server import Server, answer

PAGE = (REPOSITORY / "docs/how-to/migrating.md").read_text()


def test_from_langgraph_json_to_a_running_bundle(tmp_path):
    shutil.copytree(FIXTURES / "langgraph/helpdesk", tmp_path / "helpdesk")
    app = App(tmp_path / "helpdesk")
    (app.root / "src/app").rmdir()
    before = contents(app.root)

    shown = app.b4c("init", "--from-langgraph").stdout
    assert shown.startswith(re.search(r"```text\n(.*?)```", PAGE, re.S)[1])
    assert before.items() <= contents(app.root).items()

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


AUTH = """
from langgraph_sdk import Auth

guard = Auth()


@guard.authenticate
async def sign_in(authorization):
    if authorization != "Bearer ann":
        raise Auth.exceptions.HTTPException(status_code=401)
    return "ann"
"""


@pytest.mark.parametrize(("covers_the_app", "status"), [(True, 401), (False, 200)])
def test_auth_guards_what_it_guarded_before(tmp_path, covers_the_app, status):
    shutil.copytree(FIXTURES / "langgraph/helpdesk", tmp_path / "helpdesk")
    app = App(tmp_path / "helpdesk")
    settings = json.loads((app.root / "langgraph.json").read_text())
    settings["auth"] = {"path": "./security.py:guard"}
    settings["http"]["enable_custom_route_auth"] = covers_the_app
    app.write({"langgraph.json": json.dumps(settings), "security.py": AUTH})
    app.b4c("init", "--from-langgraph")
    with Server(app.build()) as server:
        assert server.post_run("/triage#graph", {"text": "hello"}).status_code == 401
        assert server.http.get("/queues").status_code == status
        server.http.headers["authorization"] = "Bearer ann"
        assert server.post_run("/triage#graph", {"text": "hello"}).status_code == 200
