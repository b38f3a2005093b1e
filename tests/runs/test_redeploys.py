"""A thread outlives a deploy of changed code: it goes on, or is refused with nothing lost."""

import pytest

from tests.support.apps import App, agent
from tests.support.server import Server, refusal, user

BUILD = """
from typing import TypedDict
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt

class State(TypedDict, total=False):
    answer: str
    note: str

def draft(state):
    return {"note": "x"}

def review(state):
    return {"answer": interrupt("Send?")}

def send(state):
    return {"answer": "sent"}

def begin():
    return StateGraph(State).add_node(draft).add_edge(START, "draft")
"""
ASKS = 'begin().add_node("check", review).add_edge("draft", "check")'
PARKED = {
    "edge": ASKS,
    "send": 'begin().add_node("check", review).add_conditional_edges("draft", lambda s: Send("check", s))',
    "join": 'begin().add_node("check", review).add_node(send).add_edge(START, "send")'
    '.add_edge(["draft", "send"], "check")',
    "subgraph": f'StateGraph(State).add_node("inner", {ASKS}.compile()).add_edge(START, "inner")',
}
STOPS = 'begin().add_node(send).add_edge("draft", "send").compile(interrupt_before=["send"])'
ORDERS = """
from typing import Annotated
from uuid import uuid4
from pydantic import BaseModel, Field

class Order(BaseModel):
    id: str

class State(BaseModel):
    orders: list[Order] = []
    colour: str = "red"
    ticket: str = Field(default_factory=uuid4)
"""


@pytest.fixture
def deploy(make_app, tmp_path, model):
    app = make_app()

    def serving(files):
        app.write(files)
        return Server(app.build(), {**model.env, "B4_DATA_DIR": str(tmp_path)})

    return serving


def graphs(sources, edit=lambda text: text):
    return {f"src/app/{name}/index.py": edit(f"{BUILD}\ngraph = {each}\n") for name, each in sources.items()}


def renamed(text):
    return text.replace('"check"', '"verify"')


def answers(server, thread):
    return [
        {"interruptId": each["interruptId"], "status": "resolved", "payload": "yes"}
        for each in server.pending(thread)
    ]


def test_an_answer_for_a_renamed_node_is_refused_and_the_prompt_kept(deploy):
    with deploy(graphs(PARKED)) as server:
        for name in PARKED:
            server.wait(f"/{name}#graph", {"note": ""}, name)
        server.wait("/edge#graph", {"note": ""}, "anew")
    with deploy(graphs(PARKED, renamed)) as server:
        for name in PARKED:
            route = f"/{name}#graph"
            body = {"route": route, "resume": answers(server, name)}
            for response in (
                server.http.post(f"/threads/{name}/resume", json=body),
                server.http.post(f"/b4/approvals/{body['resume'][0]['interruptId']}", json={"payload": "y"}),
                server.post_run(route, None, name),
            ):
                assert refusal(response) == (409, "thread_incompatible") and "`check`" in response.text
        server.wait("/edge#graph", {"note": ""}, "anew")
        assert server.resume("/edge#graph", "anew", answers(server, "anew")).output["answer"] == "yes"
    with deploy(graphs(PARKED)) as server:
        for name in PARKED:
            assert server.resume(f"/{name}#graph", name, answers(server, name)).output["answer"] == "yes"


def test_a_breakpoint_is_passed_after_a_state_key_and_an_earlier_node_are_removed(deploy):
    sources = {"top": STOPS, "inner": f'StateGraph(State).add_node("in", {STOPS}).add_edge(START, "in")'}
    with deploy(graphs(sources)) as server:
        for name in sources:
            assert server.stream(f"/{name}#graph", {"answer": ""}, name)[-1][1]["outcome"] == "paused"
    with deploy(
        graphs(sources, lambda text: text.replace("note", "memo").replace("draft", "write"))
    ) as server:
        for name in sources:
            assert server.wait(f"/{name}#graph", None, name)["answer"] == "sent"
            assert server.wait(f"/{name}#graph", {"answer": "no"}, name)["answer"] == "no"  # it stops again


@pytest.mark.parametrize(
    ("old", "new", "field"),
    [
        ("id: str", "id: str\n    cents: int", "orders.0"),
        ("id: str", "id: int", "orders.0.id"),
        ("id: str", "id: str = Field(min_length=3)", "orders.0.id"),
        ('colour: str = "red"', "colour: int = 0", "colour"),
    ],
)
def test_a_value_that_no_longer_fits_refuses_the_run_and_is_kept(deploy, old, new, field):
    files = {"src/app/a/index.py": agent(), "src/app/a/state.py": ORDERS}
    with deploy(files) as server:
        before = server.wait("/a#agent", user(orders=[{"id": "A1"}]), "t")
    with deploy({"src/app/a/state.py": ORDERS.replace(old, new, 1)}) as server:
        for input in (user(), user(orders=[])):
            response = server.post_run("/a#agent", input, "t")
            assert refusal(response) == (409, "thread_incompatible") and field in response.text
        assert server.status("t") == "idle"
        assert server.http.post("/langgraph/threads/search", json={}).json()[0]["values"]["colour"] == "red"
        assert server.http.post("/langgraph/threads/t/history", json={}).status_code == 200
        assert server.state("t")["orders"] == [{"id": "A1"}]
        assert server.wait("/a#agent", user())["orders"] == []
    with deploy(files) as server:
        after = server.wait("/a#agent", user(), "t")
    assert {**after, "messages": after["messages"][:2]} == before


def test_middleware_cannot_open_a_renamed_routes_thread_to_anyone_but_its_owner(tmp_path):
    def guarding(name):
        gate = f"""
            from b4run import allow, reject

            def middleware(request):
                if request.route_id == "/{name}" and "x-staff" not in request.headers:
                    return reject(403, "Staff only.")
                return allow({{"user": request.headers.get("x-user")}})
        """
        app = App(tmp_path / name, {"src/middleware.py": gate, **graphs({name: STOPS, "open": STOPS})})
        return Server(app.build(), {"B4_DATA_DIR": str(tmp_path / "data")})

    ann = {"x-staff": "1", "x-user": "ann"}
    with guarding("admin") as server:
        body = {"route": "/admin#graph", "input": {"answer": "secret"}}
        for thread, headers in {"t": {"x-staff": "1"}, "anns": ann}.items():
            assert (
                "secret" in server.http.post(f"/threads/{thread}/runs/wait", json=body, headers=headers).text
            )
        assert server.http.get("/threads/t/state").status_code == 403
    with guarding("staff") as server:
        responses = [
            server.http.get("/threads/t/state"),
            server.http.get("/threads/t/pending_interrupts"),
            server.http.get("/langgraph/threads/t"),
            server.http.get("/langgraph/threads/t/state"),
            server.http.post("/langgraph/threads/t/history", json={}),
            server.post_run("/open#graph", {"note": ""}, "t"),
        ]
        assert [each.status_code for each in responses] == [409] * 6
        assert "secret" in server.http.get("/langgraph/threads/anns/state", headers=ann).text
