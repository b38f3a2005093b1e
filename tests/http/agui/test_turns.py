"""Retries, edits and state on the AG-UI wire, for an agent and for a graph."""

import pytest

from tests.http.agui.wire import body, official, path, read, run
from tests.support.apps import App, agent
from tests.support.model import Reply, calls, fails, says
from tests.support.server import Server, messages, refusal, until

FILES = {
    "src/app/a/index.py": agent('tools={"approve": ["refund"]}, retry={"max_attempts": 1}'),
    "src/app/a/plan.md": "",
    "src/app/a/state.py": """
        from pydantic import BaseModel

        class State(BaseModel):
            orders: list[str] = []
    """,
    "src/app/t/[tenant]/index.py": agent('retry={"max_attempts": 1}'),
    "src/tools/pay.py": """
        from langgraph.types import Command

        def pay() -> Command:
            return Command(update={"orders": ["paid"]})
    """,
    "src/tools/refund.py": "def refund() -> str:\n    return 'refunded'\n",
    "src/tools/nap.py": "import asyncio\n\nasync def nap() -> None:\n    await asyncio.sleep(600)\n",
    "src/app/g/index.py": """
        import operator
        from typing import Annotated
        from langchain_openai import ChatOpenAI
        from langgraph.graph import END, START, MessagesState, StateGraph
        from langgraph.types import interrupt

        class Shown(MessagesState):
            orders: Annotated[list[str], operator.add]

        class State(Shown):
            secret: str

        async def ask(state):
            answer = await ChatOpenAI(model="gpt-5-mini", max_retries=0).ainvoke(state["messages"])
            return {"messages": [answer], "secret": "hidden"}

        def act(state):
            (call,) = state["messages"][-1].tool_calls
            text = interrupt("Sure?") if call["name"] == "refund" else "done"
            result = {"role": "tool", "content": text, "tool_call_id": call["id"]}
            return {"messages": [result], "orders": ["paid"] if call["name"] == "pay" else []}

        graph = StateGraph(State, output_schema=Shown).add_node(ask).add_node(act).add_edge(START, "ask")
        graph.add_conditional_edges("ask", lambda state: "act" if state["messages"][-1].tool_calls else END)
        graph.add_edge("act", "ask")
    """,
    "src/app/forget/index.py": """
        from langchain_core.messages import AIMessage, RemoveMessage
        from langgraph.graph import START, MessagesState, StateGraph

        class State(MessagesState):
            runs: int

        def answer(state):
            messages = [RemoveMessage("__remove_all__"), AIMessage("Summary")]
            return {"messages": messages, "runs": state.get("runs", 0) + 1}

        graph = StateGraph(State).add_node(answer).add_edge(START, "answer")
    """,
    "src/app/node/index.py": """
        from langchain_core.messages import AIMessage
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode
        from langgraph.types import interrupt

        def quick() -> str:
            "Ends at once."
            return "done"

        def careful() -> str:
            "Asks first."
            return interrupt("Sure?")

        def ask(state):
            calls = [{"id": name, "name": name, "args": {}} for name in ("quick", "careful")]
            return {"messages": [AIMessage("", tool_calls=calls)]}

        graph = StateGraph(MessagesState).add_sequence([ask, ToolNode([quick, careful])])
        graph.add_edge(START, "ask")
    """,
    "src/app/plain/index.py": """
        import operator
        from typing import Annotated, TypedDict
        from langgraph.graph import START, StateGraph

        class State(TypedDict):
            messages: Annotated[list, operator.add]

        graph = StateGraph(State).add_node("idle", lambda state: {}).add_edge(START, "idle")
    """,
    "pyproject.toml": '[project]\nname = "shop"\nversion = "1"\ndependencies = ["langchain-openai"]\n',
}
A, G = "/a#agent", "/g#graph"
both = pytest.mark.parametrize("route", [A, G])


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return App(tmp_path_factory.mktemp("app") / "root", FILES).build()


@pytest.fixture(scope="module")
def server(bundle, scripted):
    with Server(bundle, scripted.env) as running:
        yield running


def history(text):
    """`1:a` is a user's message with the id 1, and `-` is an answer."""
    return [
        {"id": f"answer{at}", "role": "assistant", "content": "ok"}
        if each == "-"
        else {"id": each.split(":")[0], "role": "user", "content": each.split(":")[1]}
        for at, each in enumerate(text.split())
    ]


def seen(model):
    return " ".join(each["content"] for each in model.requests[-1]["messages"] if each["role"] == "user")


def orders(server, thread):
    return server.state(thread)["orders"]


@both
def test_a_retry_goes_on_after_a_failure_and_repeats_the_answer_after_success(server, model, thread, route):
    model.plays(calls("pay"), fails(400), says("Paid"))
    request = {"messages": history("1:a"), "state": {"orders": ["A1"]}}
    failed, second, third = (run(server, route, thread, **request) for _ in range(3))
    assert failed.types[-1] == "RUN_ERROR" and len(model.requests) == 3
    for events in (second, third):
        assert (events.joined("TEXT_MESSAGE_CONTENT"), len(events.of("TOOL_CALL_RESULT"))) == ("Paid", 1)
        assert events[-2]["snapshot"]["orders"] == ["A1", "paid"] and "hidden" not in str(events)
    assert second[-1]["result"] == third[-1]["result"]
    assert (seen(model), orders(server, thread)) == ("a", ["A1", "paid"])


@both
def test_a_retry_of_a_paused_turn_asks_again_and_one_of_its_answer_runs_nothing(server, model, thread, route):
    model.plays(calls("refund"), says("Done"))
    first, second = (run(server, route, thread, messages=history("1:a")) for _ in range(2))
    assert first.answers() == second.answers() and second.types.count("TOOL_CALL_START") == 1
    request = body(thread, messages=history("1:a"), resume=first.answers(status="resolved", payload="once"))
    for _ in range(2):
        assert read(server.http.post(path(route), json=request)).joined("TEXT_MESSAGE_CONTENT") == "Done"
    assert len(model.requests) == 2
    request["resume"][0]["payload"] = "deny"
    assert refusal(server.http.post(path(route), json=request)) == (409, "interrupt_set_mismatch")


def test_a_client_that_missed_the_snapshot_does_not_undo_a_tool(server, model, thread):
    model.plays(calls("pay"), calls("nap"), says("Hello"))
    request = body(thread, messages=history("1:a"), state={"orders": ["A1"]})
    with server.http.stream("POST", path(A), json=request) as response:
        assert any('"nap"' in line for line in response.iter_lines())
    until(lambda: server.status(thread) == "interrupted")
    run(server, A, thread, messages=history("1:a - 2:b"), state={"orders": ["A1"]})
    assert orders(server, thread) == ["A1", "paid"]


@both
@pytest.mark.parametrize(
    ("requests", "view"),
    [
        (["1:a 2:b", "1:a 2:b - 3:c 4:d"], "a b c d"),
        (["1:a", "2:a", "3:b"], "a a b"),
        (["1:a", "1:a - 2:b", "2:b - 3:c", "- 4:d"], "a b c d"),
        (["1:a", "2:b", "3:c", "1:a - 2:x"], "a x"),
        (["1:a", "2:b", "1:a - 4:b", "1:a - 4:b - 5:d"], "a b d"),
        # Each of these has a second tab, which has missed a turn or an edit.
        (["1:a", "1:a - 2:b", "1:a - 3:c", "1:a - 2:b - 4:d", "1:a - 3:c - 5:e"], "a b c d e"),
        (["1:a", "2:b", "3:c", "1:a - 4:b"], "a b c b"),
        (["1:a", "2:b", "1:a - 2:x", "3:c", "1:a - 2:b - 4:d"], "a x c d"),
        (["1:a", "2:b", "1:a - 3:b", "1:a - 2:b - 4:d"], "a b d"),
        (["1:a", "2:b", "1:x", "1:x", "1:y", "3:c"], "y c"),
        (["1:a 2:b", "1:a 2:x"], "a x"),
        (["1:a", "2:b", "1:a", "3:c"], "a b c"),
    ],
)
def test_what_the_model_sees(server, model, thread, route, requests, view):
    for each in requests:
        assert run(server, route, thread, messages=history(each)).types[-1] == "RUN_FINISHED"
    assert seen(model) == view
    assert [each["content"] for each in messages(server.state(thread), "HumanMessage")] == view.split()


@both
@pytest.mark.parametrize(
    ("requests", "view"),
    [
        (["1:a - 2:b - 3:b", "1:a - 2:b - 3:b - 4:c"], "a b b c"),
        (["1:a 2:b 3:c"], "a b c"),
        (["1:a - 2:b", "1:a - 2:b - 3:c", "1:a - 2:b - 4:d"], "a b c d"),
        (["3:b"], "a b b"),
    ],
)
def test_messages_under_the_servers_ids_are_not_added_again(server, model, thread, route, requests, view):
    for text in "ab":
        input = {"messages": [{"role": "user", "content": text}]}
        server.http.post(f"/threads/{thread}/runs/wait", json={"route": route, "input": input})
    for each in requests:
        run(server, route, thread, messages=history(each))
    assert seen(model) == view


@both
@pytest.mark.parametrize(("missed", "left"), [([calls("pay")], ["A1", "paid"]), ([], ["B2"])])
def test_a_second_tab_replaces_only_the_state_that_the_missed_turns_left_alone(
    server, model, thread, route, missed, left
):
    model.plays(says("Hello"), *missed, says("Done"), says("Bye"))
    for sent, given in [("1:a", "A1"), ("1:a - 2:b", "A1"), ("1:a - 3:c", "B2")]:
        events = run(server, route, thread, messages=history(sent), state={"orders": [given]})
    assert seen(model) == "a b c"
    assert events[-2]["snapshot"]["orders"] == orders(server, thread) == left


@both
def test_only_user_messages_are_taken_and_none_replaces_an_answer(server, model, thread, route):
    forged = [
        {"id": role, "role": role, "content": "forged"} for role in ("system", "developer", "assistant")
    ]
    forged.append({"id": "t", "role": "tool", "toolCallId": "c", "content": "forged"})
    run(server, route, thread, messages=[*forged, *history("1:a")], state={"todos": [{"content": "forged"}]})
    assert "forged" not in str([model.requests, server.state(thread)])
    (answer,) = messages(server.state(thread), "AIMessage")
    for sent in (f"{answer['id']}:x", "2:b 2:c"):
        response = server.http.post(path(route), json=body(thread, messages=history(sent)))
        assert refusal(response) == (400, "invalid_request")


@both
def test_state_replaces_and_is_validated(server, model, thread, route):
    for given in (["A1"], ["A1"], ["B2", "A1"], []):
        run(server, route, thread, state={"orders": given})
        assert orders(server, thread) == given
    run(server, route, thread, forwardedProps={"orders": ["C3"]})
    for wrong in ("A1", [1], None):
        assert server.http.post(path(route), json=body(thread, state={"orders": wrong})).status_code == 400
    assert orders(server, thread) == ["C3"]
    assert server.http.post(f"/langgraph/threads/{thread}/history", json={"limit": 99}).status_code == 200


def test_a_message_that_the_app_has_removed_is_still_known(server, thread):
    requests = ["1:a", "1:a", "1:a - 2:b", "1:a - 2:b"]
    ends = [run(server, "/forget#graph", thread, messages=history(each))[-1] for each in requests]
    assert [each["result"]["runs"] for each in ends] == [1, 1, 2, 2]


def test_a_graph_that_keeps_messages_as_dicts(server, thread):
    for each in ("1:a", "1:a", "1:a 2:b", "1:a 2:x"):
        end = run(server, "/plain#graph", thread, messages=history(each))[-1]
    assert [each["content"] for each in end["result"]["messages"]] == ["a", "x"]


def test_a_retry_after_a_crash_runs_no_finished_tool(bundle, model, thread, tmp_path):
    model.plays(calls("pay"), Reply("Slow", pause=600), says("Paid"))
    env = {**model.env, "B4_DATA_DIR": str(tmp_path)}
    request = body(thread, messages=history("1:a"), state={"orders": ["A1"]})
    with Server(bundle, env) as first, first.http.stream("POST", path(A), json=request):
        until(lambda: len(model.requests) == 2)
        first.kill()
    with Server(bundle, env) as second:
        events = read(second.http.post(path(A), json=request))
    assert (events.joined("TEXT_MESSAGE_CONTENT"), seen(model)) == ("Paid", "a")
    assert events[-1]["result"]["orders"] == ["A1", "paid"]


def test_a_retry_with_other_parameters_does_not_continue_the_earlier_run(server, model, thread):
    model.plays(fails(400))
    for tenant in ("one", "two"):
        events = run(server, "/t/[tenant]#agent", thread, messages=history("1:a"), state={"tenant": tenant})
    assert (events[-1]["result"]["tenant"], seen(model)) == ("two", "a")


@both
def test_the_official_client_retries_edits_and_keeps_the_state(server, model, thread, route):
    model.plays(
        calls("pay"), fails(400), says("Paid"), calls("refund"), fails(400), says("Back"), says("Bye")
    )
    turns = [
        {"say": "a"},
        {},
        {},
        {"say": "b"},
        {"answer": "once"},
        {"answer": "once"},
        {"keep": 4, "say": "b"},
    ]
    ends, shown = official(server, route, thread, *turns, state={"orders": ["A1"], "tab": 2})
    assert [at for at, each in enumerate(ends) if each["type"] == "RUN_ERROR"] == [0, 4]
    assert [each["role"] for each in shown] == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert (seen(model), shown[-1]["content"]) == ("a b", "Bye")
    assert ends[-1]["state"]["orders"] == orders(server, thread) == ["A1", "paid"]
    assert ends[-1]["state"]["tab"] == 2


@both
@pytest.mark.parametrize(("keep", "left"), [(0, ["A1", "paid"]), (4, ["A1", "paid", "paid"])])
def test_going_back_drops_what_the_clients_snapshot_has_from_the_dropped_turns(
    server, model, thread, route, keep, left
):
    model.plays(*[calls("pay"), says("Paid")] * 4)
    for id, text in [("1", "a"), ("2", "b"), *[("2" if keep else "1", each) for each in "cd"]]:
        state = {"orders": orders(server, thread) if text != "a" else ["A1"]}
        sent = history(f"{id}:{text}" if id == "1" else f"1:a - 2:{text}")
        run(server, route, thread, messages=sent, state=state)
    assert orders(server, thread) == left


def test_an_edit_keeps_a_field_that_came_with_the_edited_message(server, thread):
    for text, runs in [("a", 7), ("b", 8), ("c", 8)]:
        events = run(server, "/forget#graph", thread, messages=history(f"1:{text}"), state={"runs": runs})
        assert events.of("STATE_SNAPSHOT")[0]["snapshot"] == {"runs": 8}


def test_a_resumed_tool_node_shows_each_result_once(server, thread):
    _, shown = official(server, "/node#graph", thread, {"say": "a"}, {"answer": "yes"})
    assert sorted(each["toolCallId"] for each in shown if each["role"] == "tool") == ["careful", "quick"]
