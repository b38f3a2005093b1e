import re
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from b4c_targets.server.openapi import PATHS
from b4run import Agent
from b4run.http import create_app
from b4run.spec import AppSpec, RouteSpec
from tests.support.apps import agent, clean_environment
from tests.support.compiler import WORKFLOW
from tests.support.model import calls
from tests.support.server import Server, messages, refusal, user

FILES = {
    "b4_config.py": """
        from b4run import Config

        config = Config(server={"cors": {"origins": ["HTTPS://App.test/"], "credentials": True}})
    """,
    "src/middleware.py": """
        from b4run import allow, reject

        def middleware(req):
            match who := req.headers.get("x-user"):
                case None: return reject(401, {"error": "Who?"})
                case "crash": raise ValueError("private detail")
                case "junk": return True
            if req.params.get("tenant") not in (None, req.headers.get("x-tenant", "acme")):
                return reject(403)
            if req.route_id == "/admin" and "x-admin" not in req.headers:
                return reject(403)
            assert "?" not in req.url
            return allow({"user": who, "key": req.assistant_id})
    """,
    "src/thread_access.py": """
        from b4run import ThreadAccess, deny, permit

        async def create(req):
            assert "b4:access" not in req.requested_metadata
            who = req.headers.get("x-user")
            return permit({"owner": who}) if who not in (None, "nobody") else deny()

        def owned(req):
            match req.headers.get("x-policy"):
                case "crash": raise ValueError("private detail")
                case "junk": return True
                case "custom": return deny(403, {"why": [req.action, req.operation, req.resuming]})
                case "teapot": return deny(418)
            assert req.thread is None or "b4:access" not in req.thread.metadata
            mine = req.thread and req.thread.access == {"owner": req.headers.get("x-user")}
            return permit() if mine else deny()

        thread_access = ThreadAccess(create=create, fallback=owned)
    """,
    "src/app/a/[tenant]/index.py": agent('tools={"approve": ["whoami"]}'),
    "src/app/admin/index.py": WORKFLOW,
    "src/app/w/index.py": "def workflow(state: dict, ctx):\n    return dict(ctx.middleware)\n",
    "src/tools/whoami.py": """
        from b4run import ToolContext

        def whoami(ctx: ToolContext) -> str:
            return ctx.middleware["user"]
    """,
}
A, W = "/a/[tenant]#agent", "/w#workflow"
ANN, BOB = {"x-user": "ann"}, {"x-user": "bob"}
PROBES = {("GET", "/healthz"), ("GET", "/readyz")}


def endpoints():
    """From the app's own route table, so that a new endpoint is in these tests whether or not it asks."""
    app = create_app(
        AppSpec(name="x", routes=[RouteSpec(id="/", kind="agent", entry=Agent(model="ollama:x"), source="")])
    )
    routes = [route for route in app.routes if route.path != "/langgraph"]  # see tests/http/langgraph
    return {(method, route.path) for route in routes for method in route.methods - {"HEAD"}}


def call(server, method, path, thread, headers):
    body = {"route": W}
    if path.endswith("/resume"):
        body["resume"] = []
    elif path.startswith("/agui"):
        body = {"threadId": thread, "runId": "r", "messages": [{"id": "m", "role": "user", "content": "Hi"}]}
        path = "/agui/%2Fw%23workflow"
    elif path in ("/threads", "/threads/search"):
        body = {}
    elif path.startswith("/b4/"):
        body = {"payload": "once"}
    return server.http.request(method, re.sub(r"\{.*?\}", thread, path), json=body, headers=headers)


def run(server, route, input, thread, headers):
    return server.http.post(
        f"/threads/{thread}/runs/wait", json={"route": route, "input": input}, headers=headers
    )


def test_every_endpoint_is_gated_and_hides_which_threads_exist(server, thread):
    before = run(server, W, {}, thread, ANN), server.http.get(f"/threads/{thread}", headers=ANN).json()
    for method, path in endpoints() - PROBES:
        theirs, nobodys = (call(server, method, path, id, {"x-user": "nobody"}) for id in (thread, "unused"))
        assert (theirs.status_code, theirs.content) == (nobodys.status_code, nobodys.content), path
        if path == "/threads/search":
            assert theirs.json() == []
        elif path in ("/b4/approvals", "/b4/runs", "/b4/usage"):
            assert theirs.json() == {path.removeprefix("/b4/"): []}
        elif path.startswith("/b4/"):
            assert refusal(theirs) == (404, "run_not_found" if "/runs/" in path else "approval_not_found")
        elif path.startswith("/memory/"):
            assert theirs.status_code == 403, path
        else:
            assert theirs.status_code == (404 if method == "GET" else 403), path
    assert server.http.get(f"/threads/{thread}", headers=ANN).json() == before[1]


def test_the_api_key_covers_all_but_the_probes(bundle):
    with Server(bundle, {"B4_API_KEY": "the-key"}) as server:
        for method, path in endpoints() | {("GET", "/nowhere")}:
            for given in ({}, {"authorization": "Bearer the-ke"}, {"authorization": "Basic the-key"}):
                status = call(server, method, path, "t", ANN | given).status_code
                assert status == (200 if (method, path) in PROBES else 401), path
        assert run(server, W, {}, "t", ANN | {"authorization": "bearer the-key"}).status_code == 200
        assert server.http.post("/threads", headers={"origin": "https://app.test"}).headers[
            "access-control-allow-origin"
        ]


def test_openapi_lists_the_same_endpoints():
    def plain(path):
        return re.sub(r"\{.*?\}", "{}", path)

    listed = {
        (method.upper(), plain(path))
        for path, each in PATHS.items()
        for method in each.keys() - {"parameters"}
    }
    assert listed == {(method, plain(path)) for method, path in endpoints()}


def test_middleware_decides_first_and_nothing_is_created(server, thread):
    assert (refused := run(server, W, {}, thread, {})).status_code == 401 and refused.json() == {
        "error": "Who?"
    }
    assert run(server, W, {}, thread, BOB).json() == {"user": "bob", "key": W}
    assert "Did you mean" not in run(server, "/admi#workflow", {}, thread, {}).text


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"x-user": "crash"}, 500),
        ({"x-user": "junk"}, 500),
        ({"x-policy": "crash"}, 500),
        ({"x-policy": "junk"}, 403),
        ({"x-policy": "teapot"}, 403),
    ],
)
def test_a_broken_gate_is_closed(server, thread, headers, status):
    response = run(server, W, {}, thread, ANN | headers)
    assert (response.status_code, "private" in response.text) == (status, False)
    assert server.http.get(f"/threads/{thread}", headers=ANN).status_code == 404


def test_a_remembered_parameter_is_judged_and_a_resume_has_its_own_context(server, model, thread):
    model.plays(calls("whoami"))
    (prompt,) = run(server, A, user(tenant="acme"), thread, ANN).json()["__interrupt__"]
    body = {
        "route": W,
        "resume": [{"interruptId": prompt["interruptId"], "status": "resolved", "payload": "once"}],
    }
    elsewhere = ANN | {"x-tenant": "other"}
    assert run(server, A, user(), thread, elsewhere).status_code == 403
    assert server.http.get(f"/threads/{thread}/pending_interrupts", headers=elsewhere).status_code == 403
    assert server.http.post(f"/threads/{thread}/resume", json=body, headers=elsewhere).status_code == 403
    custom = server.http.post(f"/threads/{thread}/resume", json=body, headers={"x-policy": "custom"})
    assert custom.json() == {"why": ["update", "run.resume", True]}
    server.http.post(f"/threads/{thread}/resume", json=body, headers=ANN)
    state = server.http.get(f"/threads/{thread}/state", headers=ANN).json()["values"]
    assert messages(state, "ToolMessage")[0]["content"] == "ann"


def test_running_an_open_route_does_not_reveal_a_closed_ones_state(server, thread):
    run(server, "/admin#workflow", {}, thread, ANN | {"x-admin": "1"})
    run(server, W, {}, thread, ANN)
    statuses = [
        server.http.get(f"/threads/{thread}/runs/stream", headers=ANN | more).status_code
        for more in ({}, {"x-admin": "1"})
    ]
    assert statuses == [403, 200]


def test_a_stamp_cannot_be_forged_or_raced_for(server):
    forged = server.http.post(
        "/threads", json={"metadata": {"b4:access": {"owner": "ann"}}}, headers=BOB
    ).json()
    assert forged["metadata"] == {"b4:access": {"owner": "bob"}}
    with ThreadPoolExecutor(2) as pool:
        for id in (str(uuid.uuid4()) for _ in range(10)):
            done = pool.map(lambda who, id=id: run(server, W, {}, id, who).status_code, (ANN, BOB))
            assert sorted(done) in ([200, 403], [200, 409])


def test_search_pages_over_what_the_caller_may_read(server):
    team, made = str(uuid.uuid4()), []
    for who in (ANN, BOB) * 3:
        made.append(
            server.http.post("/threads", json={"metadata": {"team": team}}, headers=who).json()["thread_id"]
        )

    def search(**body):
        return server.http.post("/threads/search", json={"metadata": {"team": team}, **body}, headers=ANN)

    assert [each["thread_id"] for each in search().json()] == made[4::-2]
    assert [each["thread_id"] for each in search(offset=1, limit=1).json()] == [made[2]]
    assert search(status="busy").json() == []
    assert [len(search(text=id.upper(), failed=False).json()) for id in made[:2]] == [1, 0]
    assert search(failed=True).json() == []
    bad = [{"limit": 0}, {"offset": "1"}, {"status": "done"}, {"owner": "x"}, {"metadata": []}]
    for body in (*bad, {"text": 0}, {"text": "x" * 201}, {"failed": 1}):
        assert refusal(search(**body)) == (400, "invalid_request")


def test_odd_ids_and_metadata(server):
    assert run(server, W, {}, "x%3Fadmin=1", ANN).status_code == 200
    assert refusal(call(server, "POST", "/agui", "org/1", ANN)) == (400, "invalid_thread_id")
    wide = {"metadata": dict.fromkeys(map(str, range(1001)), 0)}
    assert refusal(server.http.post("/threads", json=wide, headers=ANN)) == (400, "invalid_request")


def test_cors(server):
    asking = {"access-control-request-method": "DELETE", "access-control-request-headers": "x-user"}
    allowed = server.http.options("/threads/t", headers={"origin": "https://app.test", **asking}).headers
    assert (allowed["access-control-allow-headers"], allowed["access-control-allow-credentials"]) == (
        "x-user",
        "true",
    )
    own = server.http.post("/threads", headers=ANN | {"origin": "https://app.test"})
    assert (
        own.headers["access-control-expose-headers"]
        == "content-location, retry-after, x-b4-run-id, x-pagination-next"
    )
    foreign = server.http.post("/threads", headers=ANN | {"origin": "https://other.test"})
    assert foreign.status_code == 200 and "access-control-allow-origin" not in foreign.headers


@pytest.mark.parametrize(
    ("files", "env", "cause"),
    [
        ({"src/middleware.py": "import os\nmiddleware = os.environ['UNSET']"}, {}, "B4_E3004"),
        ({"src/middleware.py": "import os\nmiddleware = os.environ.get('UNSET')"}, {}, "B4_E3004"),
        ({"src/thread_access.py": "from vendor import thread_access"}, {}, "B4_E3003"),
        ({"src/thread_access.py": "import os\nthread_access = os.environ.get('UNSET')"}, {}, "B4_E3003"),
        ({}, {"B4_API_KEY": " "}, "B4_API_KEY is set but empty"),
    ],
)
def test_a_gate_that_cannot_work_stops_the_start(make_app, files, env, cause):
    bundle = make_app({"src/app/w/index.py": WORKFLOW, **files}).build()
    command = [sys.executable, "-c", "import server"]
    done = subprocess.run(command, cwd=bundle, env=clean_environment(**env), capture_output=True, text=True)
    assert done.returncode == 1 and cause in done.stderr
