"""`Config(limits=...)`, on servers as processes. Each model call costs one dollar."""

import asyncio
import json
import subprocess
import sys
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from b4run.errors import LimitReached
from b4run.runs.limits.rate import RateLimit
from b4run.stores.runs.in_memory import EphemeralRuns
from tests.support.apps import agent, clean_environment
from tests.support.model import Reply, calls, says
from tests.support.postgres import Postgres
from tests.support.server import Server, refusal, until, user

CONFIG = """
    import json, os
    from b4run import Config, Principal

    config = Config(
        auth=lambda request: Principal(request.headers["x-user"]),
        background={},
        prices=dict.fromkeys(["gpt-5-mini", "GenericFakeChatModel"], {"input": 200_000, "output": 0}),
        limits=json.loads(os.environ["LIMITS"]),
    )
"""
STUBBORN = """
    import asyncio, os
    from langchain_core.language_models import GenericFakeChatModel
    from langchain_openai import ChatOpenAI
    from pydantic import BaseModel

    class Job(BaseModel):
        model: str = ""
        calls: int = 0
        until: str = ""

    async def workflow(state: Job):
        chat = ChatOpenAI(model=state.model) if state.model else GenericFakeChatModel(messages=iter("abc"))
        try:
            for _ in range(state.calls):
                await chat.ainvoke("Hello")
            while state.until and not os.path.exists(state.until):
                await asyncio.sleep(0.01)
        except BaseException:
            return {"swallowed": True}
        return {}
"""
FILES = {
    "b4_config.py": CONFIG,
    "src/app/a/index.py": agent('tools={"approve": ["pay"]}'),
    "src/app/w/index.py": STUBBORN,
    "src/tools/pay.py": 'def pay() -> str:\n    """Pays."""\n    return "paid"\n',
    "src/tools/look.py": 'def look() -> str:\n    """Looks."""\n    return "seen"\n',
}
A, W = "/a#agent", "/w#workflow"
RATE_LIMITED, OVER_BUDGET, OVERLOADED = (429, "rate_limited"), (429, "budget_exceeded"), (503, "overloaded")


class Customer:
    def __init__(self, server):
        self.server, self.headers = server, {"x-user": str(uuid.uuid4())}

    def call(self, method, path, body=None, server=None):
        return (server or self.server).http.request(method, path, json=body, headers=self.headers)

    def run(self, route=W, input=None, thread=None, server=None, path="runs/wait"):
        body = {"route": route, "input": input or {}}
        return self.call("POST", f"/threads/{thread or uuid.uuid4()}/{path}", body, server)

    def submit(self, route=W, input=None):
        thread = self.call("POST", "/threads", {}).json()["thread_id"]
        return self.run(route, input, thread, path="runs")

    def ended(self, run):
        path = f"/threads/{run['thread_id']}/runs/{run['run_id']}"
        until(lambda: self.call("GET", path).json()["status"] not in ("pending", "running"))
        return self.call("GET", path).json()

    def prompt(self):
        return self.call("GET", "/b4/approvals").json()["approvals"][0]["interruptId"]


def serve(bundle, scripted, url="", **limits):
    return Server(bundle, {**scripted.env, "LIMITS": json.dumps(limits), "B4_DATABASE_URL": url})


def burst(count, send):
    with ThreadPoolExecutor(count) as pool:
        return Counter(each.status_code for each in pool.map(send, range(count)))


def error_of(response):
    assert response.status_code == 500, response.text
    return response.json()["error"]["message"]


@pytest.fixture(scope="module")
def server(bundle, scripted):
    with serve(bundle, scripted, runs_per_minute=4, daily_cost_usd=4.5, run_cost_usd=2.5) as running:
        yield running


def test_the_rate_holds_for_each_owner_on_every_wire_through_a_restart(server, thread):
    ann = Customer(server)
    assert [ann.run(input={"calls": "many"}).status_code for _ in range(5)] == [400] * 5
    assert ann.run(thread=thread).status_code == 200
    assert burst(12, lambda _: ann.run()) == {200: 3, 429: 9}
    assert ann.call("DELETE", f"/threads/{thread}").status_code == 204
    server.kill()
    server.start()
    agui = {
        "threadId": thread,
        "runId": "r",
        "messages": [],
        "tools": [],
        "context": [],
        "forwardedProps": {},
    }
    for refused in (
        ann.run(thread=thread),
        ann.call("POST", "/langgraph/runs/stream", {"assistant_id": W, "input": {}}),
        ann.call("POST", "/agui/%2Fw%23workflow", agui | {"state": {}}),
        ann.submit(),
    ):
        assert refusal(refused) == RATE_LIMITED
        assert 1 <= int(refused.headers["retry-after"]) <= 60
    assert ann.call("GET", f"/threads/{thread}").status_code == 404
    assert Customer(server).run().status_code == 200


def test_the_window_slides_and_retry_after_is_enough(monkeypatch):
    table = EphemeralRuns()
    rate = RateLimit(2, lambda: asyncio.sleep(0, table))

    async def wait_at(moment, fails=False):
        monkeypatch.setattr(time, "time", lambda: moment)
        try:
            async with rate.counting("ann"):
                if fails:
                    raise LimitReached(409, "busy", "The thread was taken.", -1)
        except LimitReached as refused:
            return refused.retry_after_seconds

    moments = [(1000.5, False), (1020, True), (1030, False), (1040, False), (1061, False), (1062, False)]
    assert [asyncio.run(wait_at(*each)) for each in moments] == [None, -1, None, 21, None, 28]
    asyncio.run(table.close())


def test_accepted_background_runs_all_run_and_a_batch_is_refused_whole(server):
    ann = Customer(server)
    batch = [{"assistant_id": W, "input": {}}] * 5
    assert refusal(ann.call("POST", "/langgraph/runs/batch", batch)) == RATE_LIMITED
    accepted = [ann.submit().json() for _ in range(4)]
    assert refusal(ann.submit()) == RATE_LIMITED
    assert [ann.ended(run)["status"] for run in accepted] == ["success"] * 4


@pytest.mark.parametrize("earlier_runs", [2, 3])
def test_an_answer_is_carried_out_or_else_its_prompt_stays_open(server, model, thread, earlier_runs):
    ann = Customer(server)
    model.plays(calls("pay"), says("Paid."))
    ann.run(A, user(), thread)
    assert burst(earlier_runs, lambda _: ann.run()) == {200: earlier_runs}
    answered = ann.call("POST", f"/b4/approvals/{(prompt := ann.prompt())}", {"payload": "once"})
    if earlier_runs == 3:
        assert (refusal(answered), ann.prompt()) == (RATE_LIMITED, prompt)
    else:
        assert answered.status_code == 202
        until(lambda: "Paid." in ann.call("GET", f"/threads/{thread}/state").text)


def test_cost_limits_stop_a_run_and_leave_its_thread_usable(server, model, thread):
    ann = Customer(server)
    model.plays(*[calls("look")] * 3, says("Fine."), calls("look"))
    assert "`run_cost_usd`" in error_of(ann.run(A, user(), thread))
    assert ann.run(A, user(), thread).status_code == 200
    assert "`daily_cost_usd`" in error_of(ann.run(A, user(), thread))
    assert len(model.requests) == 5
    ann.call("DELETE", f"/threads/{thread}")
    assert refusal(refused := ann.run()) == OVER_BUDGET
    assert 0 < int(refused.headers["retry-after"]) <= 86_400


@pytest.mark.parametrize(
    ("name", "requests", "words"),
    [
        ("gpt-5-mini", 3, "`run_cost_usd`"),
        ("own-model", 0, '"own-model" has no price'),
        ("", 0, "its tokens"),
    ],
)
def test_code_cannot_swallow_a_limit(server, model, name, requests, words):
    model.plays(*[says("Hi.")] * requests)
    assert words in error_of(Customer(server).run(input={"model": name, "calls": 9}))
    assert len(model.requests) == requests


def test_an_accepted_background_run_does_not_outspend_the_budget(server, model, thread, tmp_path):
    ann = Customer(server)
    model.plays(*[says("Hi.")] * 5)
    job = {"model": "gpt-5-mini", "calls": 2, "until": str(flag := tmp_path / "go")}
    body = {"assistant_id": W, "input": job, "if_not_exists": "create"}
    accepted = [ann.call("POST", f"/langgraph/threads/{thread}/runs", body).json() for _ in range(3)]
    flag.touch()
    assert [ann.ended(run)["status"] for run in accepted] == ["success", "success", "error"]
    assert len(model.requests) == 5


def test_cancelled_calls_use_up_the_budget(server, model, thread):
    ann = Customer(server)
    model.plays(Reply("word " * 500, pause=0.05))
    body, path = {"route": A, "input": user("four" * 30)}, f"/threads/{thread}"
    with server.http.stream("POST", f"{path}/runs/stream", json=body, headers=ann.headers) as response:
        lines = response.iter_lines()
        assert "event: chunk" in lines
        ann.call("POST", f"{path}/cancel").raise_for_status()
    ann.ended(ann.call("GET", f"{path}/runs").json()[0])
    assert refusal(ann.run()) == OVER_BUDGET


def test_a_burst_does_not_spend_the_same_dollar_twice(bundle, scripted, model):
    model.plays(*[says("One two three.", pause=0.02)] * 21)
    with serve(bundle, scripted, daily_cost_usd=2.5) as server:
        Customer(server).run(A, user())  # from which the process learns what a call costs
        ann = Customer(server)
        assert burst(20, lambda _: ann.run(A, user())) == {200: 3, 429: 17}


def test_replicas_share_the_rate_and_the_budget(bundle, scripted, model):
    with Postgres() as postgres:
        settings = {"url": postgres.new_database(), "runs_per_minute": 5, "daily_cost_usd": 1.5}
        with serve(bundle, scripted, **settings) as one, serve(bundle, scripted, **settings) as two:
            ann, bob = Customer(one), Customer(one)
            assert burst(24, lambda index: ann.run(server=(one, two)[index % 2])) == {200: 5, 429: 19}
            model.plays(says("One."), says("Two."))
            assert [bob.run(A, user(), server=each).status_code for each in (one, two)] == [200, 200]
            assert refusal(bob.run()) == OVER_BUDGET


def test_a_run_ends_at_its_time_limit(bundle, scripted, thread):
    with serve(bundle, scripted, run_seconds=1) as server:
        ann = Customer(server)
        assert "`run_seconds`" in error_of(ann.run(input={"until": "/never"}, thread=thread))
        [run] = ann.call("GET", f"/threads/{thread}/runs").json()
        assert run["status"] == "error" and "`run_seconds`" in run["error"]
        assert ann.run(thread=thread).status_code == 200


def test_a_full_process_refuses_runs_and_keeps_those_in_its_queue(bundle, scripted, tmp_path):
    flag, answered = tmp_path / "go", []
    with serve(bundle, scripted, concurrent_runs=2) as server, ThreadPoolExecutor(12) as pool:
        ann = Customer(server)
        for _ in range(12):
            pool.submit(lambda: answered.append(ann.run(input={"until": str(flag)})))
        until(lambda: len(answered) == 10)
        assert {(*refusal(each), each.headers["retry-after"]) for each in answered} == {(*OVERLOADED, "1")}
        queued = ann.submit().json()
        flag.touch()
        assert ann.ended(queued)["status"] == "success"
        until(lambda: len(answered) == 12)
        assert [each.status_code for each in answered[10:]] == [200, 200]


def test_a_cost_limit_does_not_start_without_every_price(make_app):
    options = 'limits={"run_cost_usd": 1}, summarization={"enabled": True, "model": "ollama:short"}'
    files = {
        "b4_config.py": f"from b4run import Config\nconfig = Config({options})\n",
        "src/app/a/index.py": agent('fallback=["ollama:spare"]'),
        "src/app/a/subagents/c/index.py": agent('description="Helps."').replace("gpt-5-mini", "ollama:child"),
    }
    command, bundle = [sys.executable, "-c", "import server"], make_app(files).build()
    ended = subprocess.run(command, cwd=bundle, env=clean_environment(), capture_output=True, text=True)
    assert ended.returncode == 1
    unpriced = [
        name for name in ("short", "spare", "child", "gpt-5-mini") if f'"{name}" has no' in ended.stderr
    ]
    assert unpriced == ["short", "spare", "child"]


def test_the_compiler_refuses_bad_values_and_the_langgraph_target(make_app):
    bad = {"runs_per_minute": 0.5, "daily_cost_usd": 0, "run_cost_usd": "1", "run_seconds": -1, "runs": 1}
    options = f'limits={bad}, build={{"targets": ["langgraph"]}}'
    app = make_app({**FILES, "b4_config.py": f"from b4run import Config\nconfig = Config({options})\n"})
    shown = json.dumps(app.diagnostics())
    assert all(name in shown for name in bad)
    assert "target cannot serve `limits`" in shown
