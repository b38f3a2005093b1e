"""An app whose only gate is middleware, and an app with no gate at all."""

import subprocess
import sys

import pytest

from b4run import Principal
from b4run.runs.owners import adopted, owner_key
from b4run.spec import AppSpec
from b4run.stores import Thread
from tests.support.apps import agent, clean_environment
from tests.support.compiler import WORKFLOW
from tests.support.model import calls
from tests.support.server import Server, refusal, user
from tests.users.people import REFUND, Person, refunds

SHOP = "/shop/[tenant]#agent"
FILES = {
    "src/middleware.py": """
        from b4run import allow, reject

        class Session:
            def __init__(self, seat):
                self.seat = seat

        def middleware(req):
            if not (tenant := req.headers.get("x-tenant")):
                return reject(401, {"error": "Sign in first."})
            named = req.params["tenant"] if "x-strict" in req.headers else req.params.get("tenant", tenant)
            if named != tenant:
                return reject(403)
            name, *roles = req.headers.get("x-user", "").split(",")
            seat = req.headers.get("x-seat")
            return allow({"user": name or None, "roles": roles, "seat": seat, "session": Session(seat)})
    """,
    "src/app/shop/[tenant]/index.py": agent(
        'tools={"approve": ["refund", {"tool": "waive", "by": ["manager"]}]}'
    ),
    "src/tools/refund.py": REFUND,
    "src/tools/waive.py": """
        from b4run import ToolContext

        def waive(ctx: ToolContext) -> list:
            return sorted(ctx.middleware)
    """,
}


@pytest.fixture(scope="module")
def server(bundle, scripted, tmp_path_factory):
    marks = tmp_path_factory.mktemp("marks")
    with Server(bundle, scripted.env | {"MARKS": str(marks)}) as running:
        running.marks = marks
        yield running


def test_a_caller_with_no_credentials_reaches_nothing(server, model, thread):
    Person(server, x_tenant="red").run(SHOP, thread, user(tenant="red"))
    nobody, t = Person(server), f"/threads/{thread}"
    responses = [
        nobody.get(t),
        nobody.get(f"{t}/state"),
        nobody.send("DELETE", t),
        nobody.post(f"{t}/cancel"),
    ]
    responses += [nobody.post("/threads"), nobody.post("/threads/search"), nobody.get("/b4/approvals")]
    assert {each.status_code for each in responses} == {401}


def test_a_tenant_cannot_take_a_thread_by_naming_itself(server, model, thread):
    red, blue = (Person(server, x_tenant=name) for name in ("red", "blue"))
    red.run(SHOP, thread, user(tenant="red"))
    assert blue.run(SHOP, thread, user(tenant="blue")).status_code == 403
    assert red.run(SHOP, thread, user()).status_code == 200
    assert refusal(red.post("/threads/search")) == (403, "thread_search_disabled")


def test_the_middlewares_user_owns_the_threads_that_they_make(server, model):
    ann, bob = (Person(server, name, x_tenant="red") for name in ("ann", "bob"))
    thread = ann.post("/threads").json()["thread_id"]
    assert (
        bob.get(f"/threads/{thread}").status_code,
        bob.run(SHOP, thread, user(tenant="red")).status_code,
    ) == (404, 403)
    assert refusal(ann.post("/threads/search")) == (403, "thread_search_disabled")


def test_behind_the_key_a_search_lists_the_users_own(bundle):
    with Server(bundle, {"B4_API_KEY": "key"}) as server:
        ann, bob = (
            Person(server, name, x_tenant="red", authorization="Bearer key") for name in ("ann", "bob")
        )
        thread = ann.post("/threads").json()["thread_id"]
        assert (ann.own_threads(), bob.own_threads()) == ({thread}, set())


def test_middleware_that_needs_the_parameters_gives_a_new_thread_to_its_first_run(server, model):
    ann, bob = (Person(server, name, x_tenant="red", x_strict="1") for name in ("cy", "di"))
    thread = ann.post("/threads").json()["thread_id"]
    assert ann.run(SHOP, thread, user(tenant="red")).status_code == 200
    assert bob.get(f"/threads/{thread}").status_code == 404


def test_with_no_principal_an_answer_does_not_bring_anothers_context(server, model, thread):
    model.plays(calls("refund", cents=5))
    Person(server, x_tenant="red", x_seat="1").run(SHOP, thread, user(tenant="red"))
    assert Person(server, x_tenant="red", x_seat="2").resume(thread, "once").status_code == 200
    assert refunds(server, thread) == ["None 5 1"]


def test_a_replay_is_not_run_as_the_requester_of_a_later_pause(server, model, thread):
    first, second = (Person(server, x_tenant="red", x_seat=seat) for seat in "12")
    first.run(SHOP, thread, user(tenant="red"))
    t = f"/langgraph/threads/{thread}"
    (step,) = (each for each in first.post(f"{t}/history").json() if each["next"] == ["model"])
    model.plays(calls("refund", cents=1), calls("refund", cents=2))
    second.run(SHOP, thread, user())
    first.post(f"{t}/runs/wait", assistant_id=SHOP, checkpoint=step["checkpoint"])
    first.resume(thread, "once")
    assert refunds(server, thread) == ["None 2 1"]


def test_a_context_that_nobody_else_needs_is_not_stored(server, model, thread):
    model.plays(calls("refund", cents=5))
    Person(server, "ann", x_tenant="red", x_seat="first-token").run(SHOP, thread, user(tenant="red"))
    assert b"first-token" not in b"".join(each.read_bytes() for each in server.data.glob("b4.sqlite*"))
    Person(server, "ann", x_tenant="red", x_seat="fresh-token").resume(thread, "once")
    assert refunds(server, thread) == ["ann 5 fresh-token"]


def test_a_manager_approves_only_in_their_own_tenant(server, model, thread):
    ann = Person(server, "ann", x_tenant="red")
    ours, theirs = (Person(server, "mia,manager", x_tenant=name) for name in ("red", "blue"))
    model.plays(calls("waive"))
    ann.run(SHOP, thread, user(tenant="red"))
    (prompt,) = ours.inbox(thread)
    assert (theirs.inbox(thread), theirs.answer(prompt, "once").status_code) == ([], 403)
    assert ours.answer(prompt, "once").status_code == 202
    assert ann.settled(thread)[2]["content"] == '["roles", "seat", "user"]'  # the values that are JSON


def test_a_server_with_no_gate_serves_only_its_own_machine(make_app):
    cors = (
        'from b4run import Config\nconfig = Config(server={"cors": {"origins": ["http://localhost:3000"]}})\n'
    )
    bundle = make_app({"src/app/w/index.py": WORKFLOW, "b4_config.py": cors}).build()
    asked = [
        {"origin": "https://site.example"},
        {"origin": "null"},
        {"host": "site.example"},
        {"origin": "http://localhost:3000"},
        {},
    ]
    with Server(bundle) as server:
        assert [server.http.post("/threads", headers=each).status_code for each in asked] == [
            403,
            403,
            403,
            200,
            200,
        ]
        assert server.http.get("/readyz", headers={"host": "pod.example"}).status_code == 200
    with Server(bundle, {"B4_ALLOW_OPEN": "true"}) as server:
        assert {server.http.post("/threads", headers=each).status_code for each in asked} == {200}
    command = [sys.executable, "server.py", "--host", "0.0.0.0", "--port", "0"]
    done = subprocess.run(
        command, cwd=bundle, env=clean_environment(), capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 2 and "B4_ALLOW_OPEN" in done.stderr


def test_an_older_thread_joins_the_newer_ones_of_the_user_whom_its_stamp_names():
    app = AppSpec(name="app", routes=[], middleware=id)
    older = Thread("t", {"b4:access": {"owner": "ann"}}, routes=[SHOP])
    keys = [owner_key(app, adopted(app, older, Principal(name))) for name in ("ann", "mia")]
    assert keys == [owner_key(app, Thread("new", owner="ann")), owner_key(app, older)]
