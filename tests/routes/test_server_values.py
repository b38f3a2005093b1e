"""What code written for LangGraph's server relies on: its config, factories, and `get_client()`."""

import uuid

import pytest
from langgraph_sdk import get_sync_client

from tests.http.langgraph.test_gates import status
from tests.support.hosts import LangGraphServer
from tests.support.server import Server
from tests.users.people import AUTH, Person

KIT = """
    from typing import Any, TypedDict
    from langgraph.graph import START, StateGraph
    from langgraph_sdk import get_client

    client = get_client()

    class State(TypedDict, total=False):
        given: Any
        result: Any

    def single(node):
        return StateGraph(State).add_node("step", node).add_edge(START, "step").compile()

    async def status_of(call):
        try:
            await call
        except Exception as error:
            return error.response.status_code if hasattr(error, "response") else str(error)
        return 200
"""
GRAPHS = {
    "src/lib/kit.py": KIT,
    "src/app/facts/index.py": """
        from lib.kit import single

        client_context = ["assistant_id", "langgraph_auth_user", "langgraph_auth_user_id"]
        IDS = "assistant_id", "graph_id", "run_id", "user_id", "langgraph_auth_user_id"

        def tell(state, config):
            values = config["configurable"]
            user = values.get("langgraph_auth_user")
            return {"result": {
                **{name: values.get(name) for name in IDS},
                "user": user and [user.identity, user["identity"], values["langgraph_auth_permissions"]],
                "metadata": {name: str(value) for name, value in config["metadata"].items()},
                "tags": config.get("tags"),
            }}

        graph = single(tell)
    """,
    "src/app/peek/index.py": """
        from langgraph.types import interrupt
        from lib.kit import client, single, status_of

        async def peek(state, config):
            if state["given"].get("asks"):
                interrupt("Go?")
            threads = [config["configurable"]["thread_id"], state["given"]["other"]]
            return {"result": [await status_of(client.threads.get(each)) for each in threads]}

        graph = single(peek)
    """,
    "src/app/again/index.py": """
        from lib.kit import client, single, status_of

        async def again(state):
            depth = state["given"]
            call = client.runs.wait(None, "again", input={"given": depth + 1})
            try:
                return {"result": (await call)["result"]}
            except Exception as error:
                later = client.runs.create(None, "facts", input={"given": 0}, after_seconds=3600)
                return {"result": [depth, error.response.status_code, await status_of(later)]}

        graph = single(again)
    """,
    "src/app/relay/index.py": """
        import asyncio
        from lib.kit import client, single

        async def relay():
            parts = [part async for part in client.runs.stream(None, "facts", input={"given": 0})]
            return parts[-1].data["result"]

        graph = single(lambda state: {"result": asyncio.run(relay())})  # on a loop of its own
    """,
}
MADE = """
    from __future__ import annotations
    from dataclasses import dataclass
    from typing import TYPE_CHECKING
    from lib.kit import single

    if TYPE_CHECKING:
        from langgraph_sdk.runtime import ServerRuntime

    client_context = ["tone"]
    calls = []

    @dataclass
    class Context:
        tone: str = "plain"

    def graph(server: ServerRuntime[Context], config):
        run, is_run = server.execution_runtime, config["configurable"]["__is_for_execution__"]
        user = server.user and server.user.identity
        calls.append([server.access_context, is_run, user, run and run.context.tone, bool(server.store)])
        return single(lambda state: {"result": [calls.pop(0) for _ in range(len(calls))]})
"""
FILES = GRAPHS | {
    "b4_config.py": AUTH.format(options='background={}, server={"authenticate_api": False}'),
    "src/app/made/index.py": MADE,
    "src/app/costly/index.py": """
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt
        from lib.kit import State, client, single

        async def graph(config):
            values = config["configurable"]
            if not values["__is_for_execution__"]:
                return single(lambda state: {})
            thread = await client.threads.get(values["thread_id"])
            made = thread["metadata"].get("made", 0) + 1
            await client.threads.update(values["thread_id"], metadata={"made": made})
            work = lambda state: {"result": interrupt("Go?") if state["given"] else made}
            return StateGraph(State).add_node("work", work).add_edge(START, "work")
    """,
    "src/api.py": """
        import asyncio
        from concurrent.futures import ThreadPoolExecutor
        from contextlib import asynccontextmanager
        from starlette.applications import Starlette
        from starlette.responses import JSONResponse
        from starlette.routing import Route
        from lib.kit import client, status_of

        @asynccontextmanager
        async def lifespan(app):
            yield {"at_start": await status_of(client.store.put_item(["boot"], "key", {}))}

        async def calls(request):
            with ThreadPoolExecutor() as pool:
                lost = pool.submit(asyncio.run, status_of(client.threads.create()))
                lost = await asyncio.wrap_future(lost)
            return JSONResponse([request.state.at_start, await status_of(client.threads.create()), lost])

        app = Starlette(routes=[Route("/calls", calls)], lifespan=lifespan)
    """,
}
MIDDLEWARE = """
    from b4run import allow, reject

    def middleware(req):
        user = req.headers.get("x-user", "guest")
        return reject(403) if (user, req.route_id) == ("bob", "/facts") else allow({"user": user})
"""
in_both_ways = pytest.mark.parametrize("queued", [False, True], ids=["direct", "background"])


def client_of(server, name, key=None):
    url = str(server.http.base_url.join("/langgraph"))
    return get_sync_client(url=url, api_key=key, headers={"x-user": name})


@pytest.fixture
def ann(server):
    with client_of(server, "ann,manager") as client:
        yield client


def new_thread(client, **metadata):
    return client.threads.create(metadata=metadata)["thread_id"]


def run(client, route, given=0, thread=None, queued=False, **options):
    thread, options = thread or new_thread(client), {"input": {"given": given}, **options}
    if queued:
        return client.runs.join(thread, client.runs.create(thread, route, **options)["run_id"]).get("result")
    return client.runs.wait(thread, route, **options).get("result")


def someone_elses(server):
    return Person(server, "bob").post("/langgraph/threads").json()["thread_id"]


@in_both_ways
def test_a_node_is_told_its_ids_user_metadata_and_tags(ann, queued):
    thread, ids = new_thread(ann, team="red", both="thread"), []
    options = {"metadata": {"both": "run"}, "config": {"tags": ["nightly"]}, "on_run_created": ids.append}
    told = run(ann, "facts", thread=thread, queued=queued, **options)
    assistant = ann.assistants.get(told["assistant_id"])
    assert (told["graph_id"], told["run_id"]) == (assistant["graph_id"], ids[0]["run_id"])
    assert (told["user_id"], told["user"]) == ("ann", ["ann", "ann", ["manager"]])
    assert (told["metadata"]["team"], told["metadata"]["both"], told["tags"]) == ("red", "run", ["nightly"])


@in_both_ways
def test_a_client_forges_none_of_it(ann, queued):
    context = dict.fromkeys(["assistant_id", "langgraph_auth_user", "langgraph_auth_user_id"], "forged")
    metadata = context | dict.fromkeys(["graph_id", "run_id", "user_id", "langgraph_node"], "forged")
    thread = new_thread(ann, **metadata)
    told = run(ann, "facts", thread=thread, queued=queued, context=context, metadata=metadata)
    assert (told["langgraph_auth_user_id"], "forged" in str(told)) == ("ann", False)
    assert status(run, ann, "costly", 0, thread, queued, context={"__is_for_execution__": False}) == 400


@in_both_ways
def test_a_factory_does_its_costly_work_once_and_may_label_the_thread(ann, queued):
    thread = new_thread(ann)
    assert run(ann, "costly", thread=thread, queued=queued) == 1
    assert ann.threads.get_state(thread)["values"]["result"] == 1
    assert ann.threads.get(thread)["metadata"]["made"] == 1


@in_both_ways
def test_a_run_resumes_at_a_node_that_the_outline_lacks(ann, queued):
    run(ann, "costly", 1, thread := new_thread(ann))
    assert run(ann, "costly", thread=thread, queued=queued, input=None, command={"resume": "yes"}) == "yes"


def test_a_server_runtime_says_why_the_factory_is_called(ann):
    pytest.importorskip("langgraph_sdk.runtime")
    calls = run(ann, "made", thread=(thread := new_thread(ann)), context={"tone": "dry"})
    assert calls[-1] == ["threads.create_run", True, "ann", "dry", True]
    ann.threads.get_state(thread)
    ann.threads.update_state(thread, {"given": 1})
    ann.assistants.get_graph("made")
    others = {tuple(each) for each in run(ann, "made")[:-1]}
    reasons = "threads.read", "threads.update", "assistants.read"
    assert others == {(each, False, "ann", None, True) for each in reasons}


def test_a_server_runtime_has_the_context_on_langgraphs_own_server(make_app):
    pytest.importorskip("langgraph_api")
    kit = KIT.replace("client = get_client()", "")
    bundle = make_app({"src/lib/kit.py": kit, "src/app/made/index.py": MADE}).build("langgraph")
    with LangGraphServer(bundle, {}) as server:
        client = server.client()
        calls = run(client, client.assistants.search()[0]["assistant_id"], context={"tone": "dry"})
    assert [each for each in calls if each[1]] == [["threads.create_run", True, None, "dry", True]]


@in_both_ways
def test_a_call_in_process_reaches_only_what_the_runs_user_may(server, ann, queued):
    assert run(ann, "peek", {"other": someone_elses(server)}, queued=queued) == [200, 404]


def test_a_run_that_an_operator_resumes_still_calls_as_its_requester(bundle):
    with Server(bundle, {"B4_API_KEY": "key"}) as server, client_of(server, "ann") as ann:
        run(ann, "peek", {"other": someone_elses(server), "asks": True}, thread := new_thread(ann))
        with client_of(server, "", "key") as operator:
            assert run(operator, "peek", thread=thread, input=None, command={"resume": "yes"}) == [200, 404]


@in_both_ways
def test_a_node_streams_another_run_as_its_user(ann, queued):
    told = run(ann, "relay", thread=(thread := new_thread(ann, team="red")), queued=queued)
    assert told["user_id"] == "ann"
    assert (told["metadata"]["thread_id"] == thread, "team" in told["metadata"]) == (False, False)


def test_recursion_is_bounded_but_a_run_may_schedule_the_next(ann):
    assert run(ann, "again") == [8, 422, 200]


def test_an_open_path_lends_a_stranger_nothing(server):
    at_start, as_stranger, in_bare_thread = Person(server).get("/calls").json()
    assert (at_start, as_stranger, Person(server, "ann").get("/calls").json()[1]) == (200, 401, 200)
    assert "asyncio.to_thread" in in_bare_thread


def test_the_middleware_judges_a_call_in_process(make_app):
    config = "from b4run import Config\nconfig = Config(background={})\n"
    files = GRAPHS | {"src/middleware.py": MIDDLEWARE, "b4_config.py": config}
    with Server(make_app(files).build()) as server, client_of(server, "ann") as ann:
        assert run(ann, "relay")["user_id"] == "ann"
        assert Person(server, "bob").run("/relay#graph", uuid.uuid4(), {"given": 0}).status_code == 500
        assert run(ann, "peek", {"other": someone_elses(server)}, queued=True) == [200, 404]
        assert run(ann, "relay", queued=True) is None
        assert "another user than the run's" in server.log


def test_an_auths_user_and_stamp_reach_the_graph(make_app):
    config = """
        from b4run import Config
        from langgraph_sdk import Auth

        auth = Auth()

        @auth.authenticate
        async def sign_in(headers):
            return {"identity": headers[b"x-user"].decode(), "permissions": ["read"]}

        @auth.on.threads
        async def own(ctx, value):
            value.setdefault("metadata", {})["owner"] = ctx.user.identity
            return {"owner": ctx.user.identity}

        config = Config(auth=auth, background={})
    """
    bundle = make_app(GRAPHS | {"b4_config.py": config}).build()
    with Server(bundle) as server, client_of(server, "ann") as ann:
        for queued in (False, True):
            told = run(ann, "facts", queued=queued, metadata={"owner": "bob"})
            assert (told["metadata"]["owner"], told["user"]) == ("ann", ["ann", "ann", ["read"]])
            assert run(ann, "peek", {"other": someone_elses(server)}, queued=queued) == [200, 404]


def test_a_call_in_process_needs_no_server(make_app):
    done = make_app(GRAPHS).b4c("run", "/relay", input='{"given": 0}')
    assert "/facts#graph" in done.stdout
