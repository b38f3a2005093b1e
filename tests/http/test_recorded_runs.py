"""The record of runs as each wire, the Python client and the command line show it."""

import json
import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from b4run.client import Client
from tests.support.apps import App
from tests.support.postgres import Postgres, sql
from tests.support.server import Server, refusal, until

CONFIG = """
    from b4run import Config, Principal

    config = Config(
        auth=lambda req: Principal(req.headers["x-user"]), server={{"cors": {{"origins": "*"}}}}, {}
    )
"""
FILES = {
    "src/app/log/index.py": """
        import asyncio
        from typing import TypedDict

        from b4run import RunError
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        class State(TypedDict):
            word: str

        async def act(state):
            if state["word"] == "fail":
                raise ValueError("a secret\\x1b[2J")
            if state["word"] == "refuse":
                raise RunError("Out of stock.")
            if state["word"] == "hang":
                await asyncio.sleep(600)
            return {"word": interrupt("Which?")} if state["word"] == "ask" else state

        graph = StateGraph(State).add_node(act).add_edge(START, "act").compile()
    """,
    "src/app/made/index.py": "def graph(config):\n    raise ValueError('it cannot be made')\n",
    "src/middleware.py": """
        from b4run import allow, reject

        def middleware(req):
            return reject(403) if "x-barred" in req.headers else allow()
    """,
}
LOG, KEY, ID = "/log#graph", "the-operator-has-this-key-0123456789", "x-b4-run-id"
OPERATOR = {"authorization": f"Bearer {KEY}"}


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return App(tmp_path_factory.mktemp("app") / "root", FILES | {"b4_config.py": CONFIG.format("")})


@pytest.fixture(scope="module")
def shared(app):
    with Server(app.build(), {"B4_API_KEY": KEY}) as running:
        yield running


@pytest.fixture
def server(shared):
    """It calls as a user who has no runs yet."""
    shared.http.headers["x-user"] = str(uuid.uuid4())
    return shared


@pytest.fixture
def thread():
    return str(uuid.uuid4())


def run(server, word, thread=None):
    return server.post_run(LOG, {"word": word}, thread).headers[ID]


def listed(server, query="", **options):
    return [each["run_id"] for each in server.http.get(f"/b4/runs?{query}", **options).json()["runs"]]


def begin(server, thread):
    body = {"route": LOG, "input": {"word": "hang"}}
    with server.http.stream("POST", f"/threads/{thread}/runs/stream", json=body) as response:
        return response.headers[ID]


def test_every_wire_names_its_run_and_all_read_one_record(server, thread):
    post, path, word = server.http.post, f"/threads/{thread}", {"word": "fail"}
    theirs = {"assistant_id": LOG, "input": word, "metadata": {"mine": 1}}
    agui = {
        "threadId": thread,
        "runId": "r",
        "messages": [],
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }
    answers = [
        post(
            f"{path}/runs/wait", json={"route": LOG, "input": word}, headers={"origin": "https://a.example"}
        ),
        post(f"{path}/runs/stream", json={"route": LOG, "input": word}),
        post("/agui//log%23graph", json=agui | {"state": {"word": "hi"}}),
        post(f"/langgraph{path}/runs/wait", json=theirs),
        post(f"/langgraph{path}/runs/stream", json=theirs | {"input": {"word": "ask"}}),
    ]
    entry = {"interruptId": server.pending(thread)[0]["interruptId"], "status": "resolved", "payload": "a"}
    answers.append(post(f"{path}/resume", json={"route": LOG, "resume": [entry]}))
    ids = [each.headers[ID] for each in reversed(answers)]
    assert ID in answers[0].headers["access-control-expose-headers"]
    server.kill()
    ours, others = (
        server.start().http.get(f"{path}/runs").json(),
        server.http.get(f"/langgraph{path}/runs").json(),
    )
    assert [each["run_id"] for each in ours] == [each["run_id"] for each in others] == ids == listed(server)
    assert [each["outcome"] for each in ours] == ["ok", "paused", "failed", "ok", "failed", "failed"]
    succeeded = server.http.get(f"/langgraph{path}/runs?status=success&offset=1").json()
    assert [each["run_id"] for each in succeeded] == [ids[1], ids[3]] and succeeded[0]["metadata"][
        "mine"
    ] == 1
    assert server.http.get(f"/langgraph{path}/runs/{ids[2]}/join").json() == answers[3].json()
    assert server.http.delete(f"/langgraph{path}/runs/{ids[0]}").status_code == 204
    assert listed(server) == ids[1:] and server.http.get("/b4/usage").json()["usage"][0]["runs"] == 6


def test_a_principal_reads_only_their_own_and_no_unexpected_error(server, thread):
    get, owner = server.http.get, server.http.headers["x-user"]
    refused, failed = run(server, "refuse", thread), run(server, "fail", thread)
    paths = [f"/threads/{thread}/runs{end}" for end in ("?detail=true", f"/{failed}", f"/{failed}/join")]
    for path in (*paths, f"/b4/runs/{failed}", f"/langgraph{paths[2]}"):
        assert "secret" not in get(path).text and failed in get(path).text
        assert "secret" in get(path, headers=OPERATOR).text
        assert get(path, headers={"x-user": "bob"}).status_code == 404
        assert get(path, headers={"x-barred": "1"}).status_code == 403
    assert (
        "secret" not in get("/b4/runs").text and get(f"/b4/runs/{refused}").json()["error"] == "Out of stock."
    )
    assert listed(server, f"owner={owner}", headers=OPERATOR) == [failed, refused]
    assert listed(server, f"owner={owner}", headers={"x-user": "bob"}) == []
    assert listed(server, headers={"x-barred": "1"}) == []
    assert get("/b4/usage", headers={"x-user": "bob"}).json() == {"usage": []}
    assert get("/b4/usage?by=day").json()["usage"][0]["failed"] == 2


def test_the_client_filters_and_pages(server):
    first = run(server, "hi")
    since = datetime.now(UTC)
    second, third = run(server, "fail"), run(server, "hi")
    with Client(str(server.http.base_url), headers={"x-user": server.http.headers["x-user"]}) as client:

        def ids(**filters):
            return [each["run_id"] for each in client.search_runs(**filters)["runs"]]

        page = client.search_runs(limit=2)
        assert ids(cursor=page["next"]) == [first] and "next" not in client.search_runs(limit=3)
        assert ids(since=since) == [third, second] and ids(status="error", route=LOG) == [second]
        assert ids(route="/other#agent") == ids(since=since + timedelta(days=1)) == []
        assert [each["runs"] for each in client.usage(since=since)] == [2]
        assert [step["name"] for step in client.find_run(first)["steps"]] == ["act"]
    for query in ("runs?since=soon", "runs?since=9999-12-31", "runs?cursor=x", "runs?thread=t", "usage?by=x"):
        assert refusal(server.http.get(f"/b4/{query}")) == (400, "invalid_request")


def test_a_direct_run_is_cancelled_and_joined_by_its_id(server, thread):
    runs, earlier, id = f"/threads/{thread}/runs", run(server, "hi", thread), begin(server, thread)
    assert refusal(server.http.post(f"{runs}/{earlier}/cancel")) == (409, "no_run_in_flight")
    assert server.http.post(f"{runs}/{id}/cancel", headers={"x-user": "bob"}).status_code == 403
    assert server.http.post(f"{runs}/{id}/cancel").json()["status"] == "interrupted"
    assert server.http.get(f"{runs}/{id}/join").json()["outcome"] == "cancelled"


def test_a_thread_is_marked_however_its_last_run_failed(server):
    raised, unstarted, crashed, mended = threads = [str(uuid.uuid4()) for _ in range(4)]
    for each in (raised, mended):
        run(server, "fail", each)
    run(server, "hi", mended)
    assert ID in server.post_run("/made#graph", {}, unstarted).headers
    begin(server, crashed)
    server.kill()
    found = server.start().http.post("/threads/search", json={"failed": True}).json()
    assert {each["thread_id"] for each in found} == {raised, unstarted, crashed}
    assert [server.http.get(f"/threads/{each}").json()["failed"] for each in threads] == [True] * 3 + [False]


def test_the_commands_read_the_store_of_a_running_server_as_they_read_the_server(app, server, thread):
    owner, failed = server.http.headers["x-user"], run(server, "fail", thread)
    env = {"B4_DATA_DIR": str(server.data), "B4_API_KEY": KEY}
    url = ("--url", str(server.http.base_url))
    for words in (("runs", "--owner", owner, "--since", "7d"), ("usage", "--by", "owner")):
        stored, served = (json.loads(app.b4c(*words, "--json", *end, env=env).stdout) for end in ((), url))
        assert stored == served and owner in str(stored)
    for words in (("runs", failed), ("runs", "--status", "error", *url), ("threads", "tail", thread, *url)):
        assert "ValueError: a secret?[2J" in app.b4c(*words, env=env).stdout
    assert "no such run" in app.b4c("runs", "other", *url, env=env, status=1).stderr
    assert "7d" in app.b4c("usage", "--since", "soon", status=2).stderr


@pytest.fixture(scope="module")
def with_queue(tmp_path_factory):
    files = FILES | {"b4_config.py": CONFIG.format("background={}")}
    return App(tmp_path_factory.mktemp("app") / "root", files).build()


@pytest.fixture(params=["sqlite", "postgres"])
def url(request):
    if request.param == "sqlite":
        yield ""
    else:
        with Postgres() as postgres:
            yield postgres.new_database()


def test_background_runs_are_recorded_also_from_a_queue_that_is_older_than_the_record(with_queue, url):
    with Server(with_queue, {"B4_DATABASE_URL": url}) as server:
        http, runs = server.http, "/threads/t/runs"
        http.headers["x-user"] = "ann"

        def submit(word):
            return http.post(runs, json={"route": LOG, "input": {"word": word}}).headers[ID]

        ended = [submit(word) for word in ("hi", "refuse", "ask")]
        hanging, waiting = submit("hang"), submit("never")
        until(lambda: listed(server, "status=running") == [hanging])
        assert listed(server, "status=pending") == [waiting]
        assert http.get(f"/langgraph{runs}?status=pending").json()[0]["kwargs"] == {
            "input": {"word": "never"}
        }
        for id in (waiting, hanging):
            assert http.post(f"{runs}/{id}/cancel").json()["status"] == "interrupted"
        before = http.get(runs).json()
        assert [each["run_id"] for each in before] == listed(server) == [waiting, hanging, *reversed(ended)]
        outcomes = [(each["outcome"], each["background"]) for each in http.get("/b4/runs").json()["runs"]]
        assert outcomes == [(each, True) for each in ("cancelled", "cancelled", "paused", "failed", "ok")]

        server.kill()
        if url:
            sql(url, "TRUNCATE b4_run_records, b4_run_sums; ALTER TABLE b4_dbos.runs DROP COLUMN recorded")
        else:
            for name, script in {
                "b4.sqlite": "DELETE FROM runs; DELETE FROM run_sums",
                "background.sqlite": "DROP INDEX runs_unrecorded; ALTER TABLE runs DROP COLUMN recorded",
            }.items():
                with closing(sqlite3.connect(server.data / name)) as db:
                    db.executescript(script)
        unknown = {"usage": None, "duration_ms": None}
        after = server.start().http.get(runs).json()
        assert [each | unknown for each in after] == [each | unknown for each in before]
        assert after[-1]["output"] == {"word": "hi"} and after[-1]["usage"]["cost_usd"] is None
        http.delete("/threads/t")
        assert listed(server) == [] and http.get("/b4/usage").json()["usage"][0]["runs"] == 5


def test_a_queued_wait_hides_an_unexpected_error_on_a_thread_with_no_owner(with_queue):
    with Server(with_queue) as server:
        server.http.headers["x-user"] = "ann"
        run(server, "hi", "t")
        with closing(sqlite3.connect(server.data / "b4.sqlite")) as db:  # as before the app had `auth`
            db.executescript("UPDATE threads SET record = json_remove(record, '$.owner')")
        body = {"assistant_id": LOG, "input": {"word": "fail"}, "after_seconds": 1}
        error = server.http.post("/langgraph/threads/t/runs/wait", json=body).json()["__error__"]
        assert error["error"] == "B4Error" and error["message"].startswith("Something went wrong")
