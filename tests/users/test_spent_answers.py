"""An answer is spent once, however the same steps come to run again."""

import pytest

from tests.support.apps import agent
from tests.support.model import Reply, calls
from tests.support.server import Server, until, user
from tests.users.people import REFUND, Person, events, refunds

REVIEW = "from langchain.agents.middleware import HumanInTheLoopMiddleware as Review"
BATCHED = "agent_middleware=[Review({'refund': {'allowed_decisions': ['approve', 'edit', 'reject']}})]"
FILES = {
    "src/tools/refund.py": REFUND,
    "src/app/own/index.py": agent('tools={"approve": ["refund"]}'),
    "src/app/batched/index.py": agent(BATCHED, REVIEW),
    "src/app/single/index.py": agent(BATCHED.replace("}})", "}}, interrupt_mode='per_call')"), REVIEW),
    "src/app/lead/index.py": agent(),
    "src/app/lead/subagents/own/index.py": agent('tools={"approve": ["refund"], "allow": ["refund"]}'),
    "src/app/lead/subagents/batched/index.py": agent(BATCHED + ', tools={"allow": ["refund"]}', REVIEW),
    "src/app/graph/index.py": f"""
        from langchain.agents import create_agent
        {REVIEW}
        from langchain_core.runnables import RunnableConfig
        from langchain_openai import ChatOpenAI
        from b4run import ToolContext
        from tools.refund import refund as pay

        async def refund(cents: int, config: RunnableConfig, slow: bool = False) -> str:
            "Refund."
            ctx = ToolContext(thread_id=config["configurable"]["thread_id"])
            return await pay(cents, ctx, slow=slow)

        model = ChatOpenAI(model="gpt-5-mini")
        graph = create_agent(model, [refund], middleware=[Review({{"refund": True}})])
    """,
    "src/app/typed/index.py": """
        from langgraph.types import interrupt

        def workflow(state: dict):
            return interrupt("How many?", response_schema=int)
    """,
}
APPROVE = {"decisions": [{"type": "approve"}]}
WAYS = {  # the route, the subagent that makes the call, and the answer
    "own": ("/own#agent", None, "once"),
    "batched": ("/batched#agent", None, APPROVE),
    "single": ("/single#agent", None, {"type": "approve"}),
    "graph": ("/graph#graph", None, APPROVE),
    "child-own": ("/lead#agent", "own", "once"),
    "child-batched": ("/lead#agent", "batched", APPROVE),
}


@pytest.fixture(scope="module")
def server(bundle, scripted, tmp_path_factory):
    marks = tmp_path_factory.mktemp("marks")
    with Server(bundle, scripted.env | {"MARKS": str(marks)}) as running:
        running.marks = marks
        yield running


def pause(server, model, thread, way, **arguments):
    route, child, answer = WAYS[way]
    model.plays(
        *([calls("task", subagent=child, input="Pay")] if child else []),
        calls("refund", cents=5, **arguments),
    )
    assert server.wait(route, user(), thread)["__interrupt__"]
    return route, answer


@pytest.mark.parametrize("way", WAYS)
def test_no_replay_spends_an_answer_again(server, model, thread, way):
    route, answer = pause(server, model, thread, way)
    me, t = Person(server), f"/langgraph/threads/{thread}"
    events(me.resume(thread, answer))
    asked = 0
    for _ in range(2):  # the second round also replays what the first one made
        for step in me.post(f"{t}/history", limit=30).json():
            model.plays(Pay=[Reply(calls=[("refund", {"cents": 5}, "again")])])
            asked += (
                "__interrupt__"
                in me.post(f"{t}/runs/wait", assistant_id=route, checkpoint=step["checkpoint"]).json()
            )
    assert asked and refunds(server, thread) == ["None 5"]


@pytest.mark.parametrize("again", ["yes", "no"])
@pytest.mark.parametrize("way", WAYS)
def test_a_continue_after_a_cancel_asks_again(server, model, thread, way, again):
    route, answer = pause(server, model, thread, way, slow=True)
    me, (prompt,) = Person(server), server.pending(thread)
    entries = [{"interruptId": prompt["interruptId"], "status": "resolved", "payload": answer}]
    with server.http.stream("POST", f"/threads/{thread}/resume", json={"route": route, "resume": entries}):
        until(lambda: refunds(server, thread))
    assert me.post(f"/threads/{thread}/cancel").json()["status"] == "interrupted"
    (server.marks / f"{thread}.go").touch()
    assert server.wait(route, None, thread)["__interrupt__"] and len(refunds(server, thread)) == 1
    output = events(me.resume(thread, answer if again == "yes" else None)).output
    assert output["messages"][-1]["kwargs"]["content"] == "ok"
    assert len(refunds(server, thread)) == (2 if again == "yes" else 1)


def test_a_run_that_goes_on_by_itself_after_a_kill_asks_again(server, model):
    me, threads = Person(server), {way: f"killed-{way}" for way in WAYS}
    for way, thread in threads.items():
        _, answer = pause(server, model, thread, way, slow=True)
        assert me.answer(*server.pending(thread), answer).status_code == 202
        until(lambda thread=thread: refunds(server, thread))
    server.kill()
    server.start()
    for way, thread in threads.items():
        (again,) = until(lambda thread=thread: me.inbox(thread))
        assert len(refunds(server, thread)) == 1
        (server.marks / f"{thread}.go").touch()
        assert me.answer(again, WAYS[way][2]).status_code == 202
        assert (me.settled(thread)[-1]["content"], len(refunds(server, thread))) == ("ok", 2)


@pytest.mark.parametrize("way", ["batched", "single", "graph"])
def test_a_malformed_review_is_refused(server, model, thread, way):
    _, answer = pause(server, model, thread, way)
    me = Person(server)
    decisions = [
        {},
        "approve",
        {"type": "accept"},
        {"type": "edit"},
        {"type": "reject", "message": 1},
        {"type": "respond"},
    ]
    if way != "graph":
        decisions.append({"type": "edit", "edited_action": {"name": "refund", "args": {"cents": "lots"}}})
    malformed = decisions if way == "single" else [{"decisions": [each]} for each in decisions]
    malformed += ["once", {"decision": "approve"}, {"decisions": []}, {"decisions": APPROVE["decisions"] * 2}]
    assert {me.resume(thread, each).status_code for each in malformed} == {400}
    (prompt,) = me.inbox(thread)
    assert (prompt["kind"], prompt["detail"]["input"]) == ("review", {"cents": 5})
    assert me.answer(prompt, answer).status_code == 202
    me.settled(thread)
    assert refunds(server, thread) == ["None 5"]


def test_an_answer_of_the_wrong_type_is_asked_for_again(server, thread):
    me = Person(server)
    server.wait("/typed#workflow", {}, thread)
    assert me.resume(thread, {"b4_answers": "perm-1"}).status_code == 400
    assert events(me.resume(thread, "lots")).named("interrupt")[0]["value"] == "How many?"
    assert events(me.resume(thread, 3)).output == 3
