"""The AG-UI endpoint of a built server."""

import json

import pytest

from tests.http.agui.wire import body, official, path, read, run
from tests.support import family
from tests.support.apps import App, agent
from tests.support.family import ROUTE, task
from tests.support.model import Reply, calls, fails, says
from tests.support.server import Server, messages, refusal, until

FILES = {
    **family.FILES,
    "src/app/a/index.py": agent('tools={"approve": ["audit"]}'),
    "src/app/a/plan.md": "",
    "src/app/a/state.py": "from pydantic import BaseModel\nclass State(BaseModel):\n    mood: str = 'calm'\n",
    "src/app/think/index.py": """
        import os
        from b4run import Agent

        options = {"base_url": os.environ["OPENAI_BASE_URL"], "api_key": "scripted-key"}
        agent = Agent(model="grok-3-mini", model_options=options)
    """,
    "src/tools/echo.py": "def echo(text: str) -> str:\n    return text\n",
    "src/tools/nap.py": "import asyncio\n\nasync def nap() -> None:\n    await asyncio.sleep(600)\n",
    "src/app/same/[...rest]/index.py": "def workflow(state):\n    return state\n",
    "src/app/shout/index.py": """
        from langchain_core.runnables import RunnableLambda
        chain = RunnableLambda(lambda text: text.upper())
    """,
    "src/app/review/index.py": """
        from langchain_core.messages import AIMessage, ToolMessage
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.types import interrupt

        def propose(state):
            return {"messages": [AIMessage("", tool_calls=[{"id": "c", "name": "task", "args": {"n": 1}}])]}

        def pay(state):
            return {"messages": [ToolMessage(str(interrupt("Pay?")), tool_call_id="c")]}

        inner = StateGraph(MessagesState).add_sequence([propose, pay]).add_edge(START, "propose").compile()
        graph = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
    """,
}
A, TENANT = "/a#agent", {"tenant": "acme"}
TODOS = [{"content": "File", "status": "pending"}]
MOUNTED = """
import server, uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
uvicorn.run(Starlette(routes=[Mount("/api/v1", server.app)]), port=0)
"""


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return App(tmp_path_factory.mktemp("app") / "root", FILES).build()


@pytest.fixture(scope="module")
def server(bundle, scripted):
    with Server(bundle, scripted.env) as running:
        yield running


def test_the_official_client_follows_a_conversation_with_a_pause(server, model, thread):
    both = [("echo", {"text": "é\r\n"}, "one"), ("audit", {}, "two"), ("writeTodos", {"todos": TODOS})]
    model.plays(Reply("Let me see", both), says("All done"), says("Bye"))
    ends, shown = official(server, A, thread, {"say": "Hi"}, {"answer": "once"}, {"say": "Thanks"})
    assert [end["outcome"]["type"] for end in ends] == ["interrupt", "success", "success"]
    (prompt,) = ends[0]["outcome"]["interrupts"]
    assert (prompt["reason"], prompt["metadata"]["detail"]["toolName"]) == ("tool", "audit")
    assert [(each["role"], each["content"]) for each in shown if each["role"] != "activity"] == [
        ("user", "Hi"),
        ("assistant", "Let me see"),
        ("tool", "é\r\n"),
        ("tool", "audit 1"),
        ("assistant", "All done"),
        ("user", "Thanks"),
        ("assistant", "Bye"),
    ]
    sent = [(call["id"], json.loads(call["function"]["arguments"])) for call in shown[1]["toolCalls"]]
    assert sent == [("one", {"text": "é\r\n"}), ("two", {})]
    assert [each["content"] for each in shown if each["role"] == "activity"] == [{"todos": TODOS}]
    asked = [each["content"] for each in messages(server.state(thread), "HumanMessage")]
    assert asked == [each["content"] for each in shown if each["role"] == "user"]


def test_the_official_client_gets_reasoning_and_a_failure(server, model, thread):
    model.plays(says("Four", reasoning="Two and two"), fails(400))
    ends, shown = official(server, "/think#agent", thread, {"say": "Sum?"}, {"say": "Again"})
    assert [(each["role"], each["content"]) for each in shown[1:3]] == [
        ("reasoning", "Two and two"),
        ("assistant", "Four"),
    ]
    assert ends[1]["type"] == "RUN_ERROR" and "scripted failure" in ends[1]["message"]


def test_the_official_client_shows_a_paused_child_as_one_activity(server, model, thread):
    model.plays(Reply(calls=[(*task("clerk", "x"), "outer")]), calls("refund"), says("Refunded"))
    ends, shown = official(server, ROUTE, thread, {"say": "Hi"}, {"answer": "once"}, state=TENANT)
    assert ends[0]["outcome"]["interrupts"][0]["toolCallId"] == "outer"
    assert [each["role"] for each in shown] == ["user", "activity", "assistant"]
    assert shown[1]["content"]["tools"] == [{"name": "refund", "status": "completed"}]


def test_arguments_are_sent_once_across_a_resume(server, model, thread):
    model.plays(Reply(calls=[("echo", {"text": "x"}), ("audit", "")]))
    first = run(server, A, thread)
    assert [each["delta"] for each in first.of("TOOL_CALL_ARGS")] == ['{"t', 'ext": "x"}', "{}"]
    assert server.status(thread) == "interrupted"
    second = run(server, A, thread, resume=first.answers(status="cancelled"))
    assert [each for each in second.types if each.startswith("TOOL")] == ["TOOL_CALL_RESULT"]
    assert "B4_E3001" in second.of("TOOL_CALL_RESULT")[0]["content"]


def test_a_childs_activity_has_its_progress_and_none_of_its_words(server, model):
    many = [("echo", {"text": "secret"})] * 6
    model.plays(
        Reply(calls=[(*task("clerk", "secret"), "outer")]),
        Reply("secret", [("writeTodos", {"todos": TODOS}), *many]),
        fails(400, error="x" * 900),
    )
    events = run(server, ROUTE, forwardedProps=TENANT)
    first, *_, last = events.activities("b4:subagent:outer")
    assert first == {"name": "clerk", "depth": 1, "status": "running", "tools": [], "totalToolCount": 0}
    assert len(last.pop("error")) == 400
    recent = [{"name": "echo", "status": "completed"}] * 5
    assert last == first | {"status": "failed", "todos": TODOS, "tools": recent, "totalToolCount": 7}
    assert "secret" not in json.dumps(events) and "TOOL_CALL" not in json.dumps(events)


@pytest.mark.parametrize(("route", "call"), [(ROUTE, task("outside", "no")), (A, ("writeTodos", {"a": 1}))])
def test_a_call_with_no_activity_is_an_ordinary_call(server, model, route, call):
    model.plays(Reply(calls=[call]))
    events = run(server, route, state=TENANT)
    assert events.types[1:5] == [f"TOOL_CALL_{step}" for step in ("START", "ARGS", "END", "RESULT")]
    assert json.loads(events.joined("TOOL_CALL_ARGS")) == call[1]


def test_a_refused_delegation_is_shown_by_the_resumed_run(server, model, thread):
    model.plays(Reply(calls=[task("checked", "x")]))
    first = run(server, ROUTE, thread, state=TENANT)
    assert first.types == ["RUN_STARTED", "STATE_SNAPSHOT", "RUN_FINISHED"]
    second = run(server, ROUTE, thread, resume=first.answers(status="resolved", payload="deny"))
    assert json.loads(second.joined("TOOL_CALL_ARGS")) == task("checked", "x")[1]


@pytest.mark.parametrize("frames", [2, 3])
def test_a_failure_closes_what_was_open(server, model, frames):
    model.plays(Reply("Well", [("echo", {"text": "x"})], hang_up_after=frames, pause=0.02))
    closed = "TEXT_MESSAGE_END" if frames == 2 else "TOOL_CALL_END"
    assert run(server, A).types[-3:] == [closed, "STATE_SNAPSHOT", "RUN_ERROR"]


def test_a_disconnect_cancels_the_run(server, model, thread):
    model.plays(calls("nap"), says("Awake"))
    with server.http.stream("POST", path(A), json=body(thread)) as response:
        lines = response.iter_lines()
        assert any("TOOL_CALL_END" in line for line in lines)
        assert refusal(server.http.post(path(A), json=body(thread))) == (409, "run_in_flight")
    until(lambda: server.status(thread) == "interrupted")
    assert run(server, A, thread).joined("TEXT_MESSAGE_CONTENT") == "Awake"


def test_a_cancel_is_an_outcome(server, model, thread):
    model.plays(calls("nap"))
    with server.http.stream("POST", path(A), json=body(thread)) as response:
        server.http.post(f"/threads/{thread}/cancel")
        response.read()
    assert read(response)[-1]["outcome"] == {"type": "cancelled"}


def test_state_and_content_parts_reach_the_agent(server, model, thread):
    image = {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}}
    request = body(thread, [{"type": "text", "text": "Look"}, image], state={"mood": "glad", "messages": [1]})
    for _ in range(2):
        assert read(server.http.post(path(A), json=request))[-1]["result"]["mood"] == "glad"
    assert len(messages(server.state(thread), "HumanMessage")) == 1
    assert model.requests[-1]["messages"][1]["content"] == [
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}},
    ]


def test_a_workflow_and_a_chain_answer_in_the_result(server):
    state = {"rest": ["a"], "error": "not a failure", "nothing": None}
    assert run(server, "/same/[...rest]#workflow", messages=[], state=state)[-1]["result"] == state
    assert run(server, "/shout#chain", state="hi")[-1]["result"] == "HI"


def test_a_graphs_own_interrupt(server, thread):
    first = run(server, "/review#graph", thread)
    (prompt,) = first[-1]["outcome"]["interrupts"]
    assert (prompt["message"], prompt["metadata"]["value"]) == ("Pay?", "Pay?")
    second = run(server, "/review#graph", thread, resume=first.answers(status="resolved", payload=[1]))
    assert first.joined("TOOL_CALL_ARGS") + second.joined("TOOL_CALL_ARGS") == '{"n":1}'
    assert [each["content"] for each in second.of("TOOL_CALL_RESULT")] == ["[1]"]


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"threadId": None}, "threadId"),
        ({"messages": "hi"}, "messages"),
        ({"messages": [{"role": "user", "content": "x"}]}, "messages.0.id"),
        ({"messages": [{"id": "m", "role": "king"}]}, "messages.0.role"),
        ({"content": [{"type": "text"}]}, "messages.0.content.0.text"),
        ({"resume": [{"interruptId": "x", "status": "maybe"}]}, "resume.0.status"),
        ({"state": []}, "state"),
        ({"state": {"mood": 1}}, "mood"),
        ({"messages": []}, "messages"),
    ],
)
def test_bad_input_names_the_field_and_stores_nothing(server, thread, fields, field):
    response = server.http.post(path(A), json=body(thread, **fields))
    assert response.status_code == 400
    assert [each["field"] for each in response.json()["error"]["details"]["issues"]] == [field]
    assert server.http.get(f"/threads/{thread}").status_code == 404


def test_an_unknown_route_or_interrupt_is_refused(server, model, thread):
    run(server, A, thread)
    request = body(thread, resume=[{"interruptId": "x", "status": "cancelled"}])
    assert refusal(server.http.post(path("/b#agent"), json=request)) == (404, "route_not_found")
    assert refusal(server.http.post(path(A), json=request)) == (409, "interrupt_set_mismatch")


def test_under_a_mount_prefix_with_the_package_loaded_late(bundle, model):
    script = "import server, sys\nassert 'ag_ui' not in sys.modules" + MOUNTED
    with Server(bundle, model.env, ("-c", script)) as mounted:
        response = mounted.http.post(f"/api/v1{path(ROUTE)}", json=body(state=TENANT))
    assert read(response).joined("TEXT_MESSAGE_CONTENT") == "ok"
