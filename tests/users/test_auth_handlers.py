"""An app whose `auth` is a `langgraph_sdk.Auth`: its handlers decide, and without one the owner rules do."""

import contextlib
import uuid

import pytest
from langgraph_sdk import get_sync_client

from tests.support.server import Server, read_events, until
from tests.users.people import Person

KEY = "the-operators-key"
WHO, ASK = "/who#graph", "/ask#graph"
SIGN_IN = """
    from langgraph_sdk import Auth
    from b4run import Config

    auth, sign_ins = Auth(), []
    config = Config(auth=auth, background={}, server={"authenticate_api": False})

    @auth.authenticate
    async def sign_in(headers, path, method, body):
        name, *permissions = headers.get(b"x-user", b"").decode().split(",")
        if not name:
            raise Auth.exceptions.HTTPException(401, "Who?", {"www-authenticate": "Name"})
        sign_ins.append(f"{method} {path}")
        return {"identity": name, "permissions": permissions, "team": name[0]}
"""
ROUTES = {
    "src/api.py": """
        from starlette.applications import Starlette
        from starlette.responses import JSONResponse
        from starlette.routing import Route
        from b4_config import sign_ins

        async def seen(request):
            return JSONResponse([sign_ins.pop(0) for _ in range(len(sign_ins))])

        app = Starlette(routes=[Route("/sign-ins", seen)])
    """,
    "src/app/who/index.py": """
        from typing import TypedDict
        from langgraph.graph import START, StateGraph

        client_context = ["model"]

        class State(TypedDict, total=False):
            seen: dict

        def who(state, config):
            values = config["configurable"]
            by = config["metadata"].get("by")
            return {"seen": {"user": values["principal"].id, "plan": values.get("plan"), "by": by}}

        graph = StateGraph(State).add_node(who).add_edge(START, "who")
    """,
    "src/app/ask/index.py": """
        from typing import TypedDict
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        class State(TypedDict, total=False):
            answer: str

        def ask(state, config):
            return {"answer": f"{interrupt('Sure?')} for {config['configurable']['principal'].id}"}

        graph = StateGraph(State).add_node(ask).add_edge(START, "ask")
    """,
}
FILES = ROUTES | {
    "b4_config.py": SIGN_IN
    + """
    def member(ctx):
        return {"team": {"$eq": ctx.user.team}, "members": {"$contains": ctx.user.identity}}

    @auth.on
    async def nothing_else(ctx, value):
        return False

    @auth.on(resources=["assistants", "crons"])
    async def team(ctx, value):
        if ctx.action == "create":
            value.setdefault("metadata", {})["team"] = ctx.user.team
        return {"team": ctx.user.team}

    @auth.on.assistants.delete
    async def keep(ctx, value):
        return False

    @auth.on.threads
    async def members(ctx, value):
        if "broken" in ctx.permissions:
            raise RuntimeError("hunter2")
        return {"team": {"$ne": "z"}} if "odd" in ctx.permissions else member(ctx)

    @auth.on.threads.create
    async def create(ctx, value):
        assert "guest" not in ctx.permissions
        value["metadata"]["team"] = ctx.user.team
        value["metadata"].setdefault("members", [ctx.user.identity])
        return member(ctx)

    @auth.on.threads.create_run
    async def run(ctx, value):
        if "unpaid" in ctx.permissions:
            raise Auth.exceptions.HTTPException(402, "Pay first.")
        if "guest" in ctx.permissions:  # may only make one-off runs, with no settings
            return value["thread_id"] is None and not value["kwargs"]["config"]["configurable"]
        assert value["kwargs"]["context"].get("model") != "dear"
        assert str(value["assistant_id"]) not in ctx.permissions, "Not this assistant."
        assert "no-commands" not in ctx.permissions or not value["kwargs"]["command"]
        if "plain" in ctx.permissions:
            value["kwargs"]["config"]["configurable"].pop("model", None)
        value["metadata"]["by"] = ctx.user.identity
        value["kwargs"]["config"]["configurable"]["plan"] = "gold"
        return member(ctx)

    @auth.on.threads.delete
    async def delete(ctx, value):
        assert "admin" in ctx.permissions, "Admins only."
        return member(ctx)

    @auth.on.store
    async def own_items(ctx, value):
        if "filter" in ctx.permissions:
            return {"owner": ctx.user.identity}
        value["namespace"] = (ctx.user.identity, *(value["namespace"] or ()))
    """
}


@pytest.fixture(scope="module")
def server(bundle):
    with Server(bundle, {"B4_API_KEY": KEY}) as running:
        yield running


def client_of(server, name):
    return get_sync_client(
        url=str(server.http.base_url.join("/langgraph")), api_key=None, headers={"x-user": name}
    )


def new_thread(person, **metadata):
    response = person.post("/langgraph/threads", metadata=metadata)
    assert response.is_success, response.text
    return response.json()["thread_id"]


def found(person, prefix="/langgraph", **query):
    return [each["thread_id"] for each in person.post(f"{prefix}/threads/search", **query).json()]


def test_a_request_is_authenticated_once_and_the_apps_own_paths_stay_open(server):
    nobody, id = Person(server), new_thread(Person(server, "ann"))
    refused = nobody.get(f"/langgraph/threads/{id}")
    assert (refused.status_code, refused.json()) == (401, {"detail": "Who?"})
    assert refused.headers["www-authenticate"] == "Name"
    nobody.get("/sign-ins")
    client_of(server, "ann").runs.wait(id, WHO, input={})
    assert nobody.get("/sign-ins").json() == [f"POST /threads/{id}/runs/wait"]


def test_a_filter_shares_a_thread_with_those_whom_it_matches(server):
    ann, amy = Person(server, "ann"), Person(server, "amy")
    id = new_thread(ann, members=["ann", "amy", "bob"], team="b", topic="shared")
    assert amy.get(f"/threads/{id}").json()["metadata"]["team"] == "a"
    assert amy.run(WHO, id, {}).json()["seen"]["user"] == "amy"
    assert found(amy, metadata={"topic": "shared"}) == found(amy, "", metadata={"topic": "shared"}) == [id]
    for other in (Person(server, "abe"), Person(server, "bob")):  # no member, and not of the team
        path = f"/langgraph/threads/{id}"
        responses = [
            other.get(path),
            other.get(f"{path}/state"),
            other.get(f"{path}/runs"),
            other.run(WHO, id, {}),
            other.post(f"{path}/copy"),
            other.post(f"{path}/runs", assistant_id=WHO, input={}),
            other.post(f"{path}/state", values={}),
            other.send("PATCH", path, {"metadata": {"team": "b", "members": ["abe", "bob"]}}),
            other.post("/langgraph/threads", thread_id=id, if_exists="do_nothing"),
        ]
        assert [each.status_code for each in responses] == [404] * len(responses)
        assert id not in found(other) + found(other, ids=[id]) + found(other, metadata={"team": "a"})
    assert amy.send("PATCH", f"/langgraph/threads/{id}", {"metadata": {"members": ["amy"]}}).is_success
    assert ann.get(f"/threads/{id}").status_code == 404
    assert Person(server, authorization=f"Bearer {KEY}").get(f"/threads/{id}").is_success


def test_batches_commands_and_cancels_pass_the_handlers(server):
    ann, abe, run = Person(server, "ann"), Person(server, "abe"), {"assistant_id": WHO, "input": {}}
    batch = [run, run | {"context": {"model": "dear"}}]
    assert ann.send("POST", "/langgraph/runs/batch", batch).status_code == 403
    id = new_thread(ann)
    path, command = f"/langgraph/threads/{id}/runs", {"goto": "who"}
    assert Person(server, "ann,no-commands").post(path, assistant_id=WHO, command=command).status_code == 403
    later = f"{path}/{ann.post(path, **run, after_seconds=3600).json()['run_id']}"
    refused = [
        abe.post("/langgraph/runs/cancel", status="all"),
        abe.post("/langgraph/runs/cancel", status="all", thread_id=id),
        abe.post(f"{later}/cancel?action=rollback"),
        abe.get(f"/langgraph/threads/{id}/stream"),
        ann.send("DELETE", later, None),
    ]
    assert [each.status_code for each in refused] == [404, 404, 404, 404, 403]
    assert ann.post("/langgraph/runs/cancel?action=rollback", status="pending").status_code == 204
    assert ann.get(later).status_code == 404


def test_nobody_can_plant_a_thread_among_anothers(server):
    ann = Person(server, "ann")
    assert ann.post("/langgraph/threads", metadata={"members": ["amy"]}).status_code == 403
    path = f"/langgraph/threads/{new_thread(ann)}"
    assert ann.send("PATCH", path, {"metadata": {"members": ["amy"]}}).status_code == 403


def test_the_most_specific_handler_decides(server):
    ann = Person(server, "ann")
    path = f"/threads/{(id := new_thread(ann))}"
    refused = ann.send("DELETE", path)
    assert (refused.status_code, refused.json()) == (403, {"detail": "Admins only."})
    assert Person(server, "ann,unpaid").run(WHO, id, {}).status_code == 402
    assert Person(server, "bob,admin").send("DELETE", path).status_code == 404
    assert Person(server, "ann,admin").send("DELETE", path).status_code == 204


@pytest.mark.parametrize("how", ["broken", "odd"])
def test_a_handler_that_fails_or_cannot_be_followed_refuses(server, how):
    id, person = new_thread(Person(server, "ann")), Person(server, f"ann,{how}")
    for response in (person.get(f"/threads/{id}"), person.post("/threads/search")):
        assert response.status_code == 500 and "hunter2" not in response.text


def test_what_a_handler_writes_for_a_run_overrides_the_clients(server):
    client, expected = client_of(server, "ann"), {"user": "ann", "plan": "gold", "by": "ann"}
    forged = {"input": {}, "metadata": {"by": "amy"}}
    assert client.runs.wait(None, WHO, **forged)["seen"] == expected
    run = client.runs.create(id := client.threads.create()["thread_id"], WHO, **forged)
    assert run["metadata"]["by"] == "ann"
    assert client.runs.join(id, run["run_id"])["seen"] == expected
    assert Person(server, "ann").run(WHO, str(uuid.uuid4()), {}).json()["seen"] == expected


def test_a_run_with_no_thread_needs_only_its_own_handler(server):
    guest, run = Person(server, "gus,guest"), {"assistant_id": WHO, "input": {}}
    assert guest.post("/langgraph/runs/wait", **run).json()["seen"]["user"] == "gus"
    assert guest.post("/langgraph/runs/wait", **run, context={"plan": "gold"}).status_code == 403
    assert guest.run(WHO, "mine", {}).status_code == guest.post("/threads").status_code == 403


def test_the_streaming_protocol_passes_the_handlers(server):
    ann = Person(server, "ann")
    path = f"/langgraph/threads/{(id := new_thread(ann))}"
    start = {"id": 1, "method": "run.start", "params": {"assistant_id": WHO, "input": {}}}
    assert Person(server, "bob").post(f"{path}/commands", **start).status_code == 404
    assert Person(server, "ann,unpaid").post(f"{path}/commands", **start).status_code == 402
    assert ann.post(f"{path}/commands", **start).json()["type"] == "success"
    until(lambda: ann.get(f"/langgraph/threads/{id}/state").json()["values"])
    assert ann.get(f"{path}/state").json()["values"]["seen"]["by"] == "ann"


def test_the_inbox_follows_the_handlers(server):
    ann, amy, abe = (Person(server, name) for name in ("ann", "amy", "abe"))
    ann.run(ASK, id := new_thread(ann, members=["ann", "amy"]), {})
    (prompt,) = amy.get("/b4/approvals").json()["approvals"]
    path = f"/b4/approvals/{prompt['interruptId']}"
    assert abe.get("/b4/approvals").json()["approvals"] == []
    assert abe.post(path, payload="no").status_code == 404
    assert amy.post(path, payload="yes").status_code == 202
    until(lambda: ann.get(f"/langgraph/threads/{id}/state").json()["values"] == {"answer": "yes for ann"})


def test_a_paused_copy_goes_on_as_whoever_copied_it(server):
    ann, amy = Person(server, "ann"), Person(server, "amy")
    ann.run(ASK, id := new_thread(ann, members=["ann", "amy"]), {})
    for copier, answerer, name in ((ann, amy, "ann"), (amy, ann, "amy")):
        copy = copier.post(f"/langgraph/threads/{id}/copy").json()["thread_id"]
        answerer.resume(copy, "yes")
        assert ann.get(f"/langgraph/threads/{copy}").json()["values"] == {"answer": f"yes for {name}"}


def test_a_stream_signs_its_caller_in_again_with_the_same_body(server):
    ann = Person(server, "ann")
    path, body = f"/langgraph/threads/{(id := new_thread(ann))}/stream/events", {"channels": ["values"]}
    with server.http.stream("POST", path, json=body, headers=ann.headers, timeout=10) as response:
        ann.run(WHO, id, {})
        _, event = next(read_events(response.iter_lines()))
    assert event["params"]["data"]["seen"]["user"] == "ann"


def test_a_runs_handler_sees_what_a_saved_assistant_adds(server):
    ann = Person(server, "ann")
    id = ann.post("/langgraph/assistants", graph_id=WHO, context={"model": "dear"}).json()["assistant_id"]
    for path in ("runs/wait", "runs", "runs/crons"):
        when = {"schedule": "0 0 29 2 *"} if path == "runs/crons" else {}
        assert ann.post(f"/langgraph/{path}", assistant_id=id, input={}, **when).status_code == 403


def test_a_runs_handler_is_told_the_assistant_that_will_run(server):
    ann = Person(server, "ann")
    id = ann.post("/langgraph/assistants", graph_id=ASK).json()["assistant_id"]
    barred, path = Person(server, f"ann,{id}"), f"/langgraph/threads/{(thread := new_thread(ann))}"
    assert barred.post(f"{path}/runs/wait", assistant_id=id.upper(), input={}).status_code == 403
    ann.post(f"{path}/runs/wait", assistant_id=id, input={})
    resume = {"assistant_id": str(uuid.uuid4()), "command": {"resume": "yes"}}
    assert barred.post(f"{path}/runs/wait", **resume).status_code == 403
    assert barred.resume(thread, "yes").status_code == 403
    answer = {"interrupt_id": ann.prompts(thread)[0]["interruptId"], "response": "yes"}
    respond = {"id": 1, "method": "input.respond", "params": answer}
    assert Person(server, "ann,no-commands").post(f"{path}/commands", **respond).status_code == 403


def test_a_run_is_refused_if_its_handler_removes_some_of_its_context(server):
    ann = Person(server, "ann,plain")
    id = new_thread(ann)
    assert ann.run(WHO, id, {}).is_success
    refused = ann.run(WHO, id, {}, context={"model": "cheap"})
    assert refused.status_code == 403 and "`model`" in refused.text


def test_a_team_shares_its_assistants_and_crons(server):
    ann, amy, bob = (Person(server, name) for name in ("ann", "amy", "bob"))
    assistant = ann.post("/langgraph/assistants", graph_id=WHO).json()["assistant_id"]
    run = {"assistant_id": assistant, "input": {}}
    assert amy.post("/langgraph/runs/wait", **run).json()["seen"]["by"] == "amy"
    assert bob.post("/langgraph/runs/wait", **run).status_code == 404
    assert ann.send("DELETE", f"/langgraph/assistants/{assistant}").status_code == 403
    path = f"/langgraph/threads/{new_thread(ann)}"
    assert bob.post(f"{path}/runs/crons", assistant_id=WHO, schedule="0 0 * * *").status_code == 404
    cron = ann.post(f"{path}/runs/crons", **run, schedule="* * * * * *").json()["cron_id"]
    until(lambda: ann.get(f"{path}/state").json()["values"].get("seen"))
    assert bob.send("DELETE", f"/langgraph/runs/crons/{cron}").status_code == 404
    assert amy.send("DELETE", f"/langgraph/runs/crons/{cron}").is_success
    assert ann.get(f"{path}/state").json()["values"]["seen"] == {"user": "ann", "plan": "gold", "by": "ann"}


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_a_search_finds_what_a_filter_matches(request, bundle, store):
    with contextlib.ExitStack() as stack:
        server = request.getfixturevalue("server")
        if store == "postgres":
            env = {"B4_DATABASE_URL": request.getfixturevalue("postgres").new_database()}
            server = stack.enter_context(Server(bundle, env))
        for kind, given in (
            ("assistants", {"graph_id": WHO}),
            ("runs/crons", {"assistant_id": WHO, "schedule": "0 0 29 2 *", "input": {}}),
        ):
            for team in '%"_':  # each means something in JSON or in a pattern
                assert Person(server, team).post(f"/langgraph/{kind}", **given).is_success
                assert Person(server, f"{team}mate").post(f"/langgraph/{kind}/count").json() == 1


def test_a_store_handler_rewrites_the_namespace(server):
    ann, anna = client_of(server, "ann").store, client_of(server, "anna").store
    anna.put_item(["notes"], "k", {"of": "anna"})
    assert ann.get_item(["notes"], "k") is None and ann.search_items([])["items"] == []
    ann.put_item(["notes"], "k", {"of": "ann"})
    assert ann.list_namespaces()["namespaces"] == [["ann", "notes"]]
    assert Person(server, "*").post("/langgraph/store/namespaces").status_code == 403
    ann.delete_item(["notes"], "k")
    assert [each["value"] for each in anna.search_items(["notes"])["items"]] == [{"of": "anna"}]
    item = {"namespace": ["notes"], "key": "k", "value": {}, "index": ["$"] * 1000}
    assert Person(server, "ann").send("PUT", "/langgraph/store/items", item).status_code == 400
    # Items have no metadata, so a filter would keep nobody apart.
    search = Person(server, "ann,filter").post("/langgraph/store/items/search", namespace_prefix=[])
    assert search.status_code == 403


def test_the_owner_rules_hold_where_no_handler_decides(make_app):
    only_stamps = """
    @auth.on.threads.create_run
    async def run(ctx, value):
        value["metadata"]["by"] = ctx.user.identity
    """
    with Server(make_app(ROUTES | {"b4_config.py": SIGN_IN + only_stamps}).build(), {}) as server:
        ann, bob = Person(server, "ann"), Person(server, "bob")
        assert ann.run(WHO, id := new_thread(ann), {}).is_success
        assert (found(ann), found(bob)) == ([id], [])
        assert bob.get(f"/threads/{id}/state").status_code == bob.run(WHO, id, {}).status_code == 404
        assert bob.send("DELETE", f"/threads/{id}").status_code == 403
        assert ann.post("/langgraph/store/namespaces").status_code == 403
