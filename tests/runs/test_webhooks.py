"""`Config(webhooks=...)`: servers as processes, with a receiver that verifies each signature."""

import asyncio
import base64
import json
import threading
import time
import uuid
from dataclasses import replace

import httpx
import pytest
from langgraph_sdk import get_sync_client
from standardwebhooks import Webhook

from b4run import Config
from b4run.api.config_rules import check_config
from b4run.commands.data_copy import copy_store
from b4run.contract.webhooks import is_under
from b4run.http import create_app
from b4run.http.webhooks import WebhookSender, sender
from b4run.runs import Runner
from b4run.runs.recorder import new_record, taken_up
from b4run.spec import AppSpec
from b4run.stores import Thread
from b4run.stores.in_memory import EphemeralStore
from b4run.stores.postgres import Settings
from tests.support.apps import App, agent
from tests.support.model import calls, says
from tests.support.postgres import Postgres
from tests.support.receiver import Receiver
from tests.support.server import Server, refusal, until, user

SECRET = "whsec_" + base64.b64encode(b"made up for these tests alone").decode()
FILES = {
    "b4_config.py": """
        import os
        from b4run import Config, Principal

        url, secret = os.environ["RECEIVER"], os.environ["SECRET"]
        config = Config(
            auth=lambda request: Principal(request.headers["x-user"]),
            background={},
            database={"lease_seconds": 2},
            webhooks=[
                {"url": url + "/stuck", "secret": secret},
                {"url": url.replace("//", "//me:hunter2@") + "/all?token=hunter2", "secret": secret},
                {"url_prefix": url + "/clients", "secret": secret},
            ],
        )
    """,
    "src/app/a/index.py": agent('tools={"approve": ["pay"]}'),
    "src/app/w/index.py": """
        import os

        def workflow(state: dict) -> dict:
            if state.get("crash"):
                os._exit(1)
            return {"half": 1 / state["n"]}
    """,
    "src/tools/pay.py": 'def pay() -> str:\n    """Pays."""\n    return "paid"\n',
}
A, W, OPERATOR = "/a#agent", "/w#workflow", {"authorization": "Bearer the-operators-long-key"}


@pytest.fixture(scope="module")
def receiver():
    """`/stuck` never answers, so every test also shows that it holds up nobody."""
    never = threading.Event()

    def respond(path, headers, body):
        if path == "/stuck":
            never.wait()
        event = Webhook(SECRET).verify(body, dict(headers))
        status = server.statuses.get(event.get("data", event)["thread_id"], 204)
        server.got.append({**event, "path": path, "headers": headers, "answered": status})
        return status, b""

    with Receiver(respond) as server:
        server.got, server.statuses = [], {}
        server.of = lambda thread: [
            each for each in server.got if each.get("data", {}).get("thread_id") == thread
        ]
        yield server


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return App(tmp_path_factory.mktemp("app") / "root", FILES)


@pytest.fixture(scope="module")
def bundle(app):
    return app.build()


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def server(request, bundle, scripted, receiver):
    env = {**scripted.env, "RECEIVER": receiver.url, "SECRET": SECRET, "B4_API_KEY": "the-operators-long-key"}
    if request.param == "postgres":
        env["B4_DATABASE_URL"] = request.getfixturevalue("postgres").url
    with Server(bundle, env) as running:
        running.http.headers["x-user"] = "ann"
        yield running


def test_each_ending_has_its_event(server, receiver, model, thread):
    server.wait(W, {"n": 2}, thread)
    server.post_run(W, {"n": 0}, thread)
    model.plays(calls("pay"))
    server.wait(A, user(), thread)
    until(lambda: len(receiver.of(thread)) == 3)
    events = {each["type"]: each["data"] for each in receiver.of(thread)}
    assert events["run.succeeded"]["output"] == {"half": 0.5}
    assert "division by zero" in events["run.failed"]["error"]
    assert events["run.paused"]["interrupts"][0]["detail"]["toolName"] == "pay"
    assert (
        receiver.of(thread)[0]["headers"]["authorization"]
        == "Basic " + base64.b64encode(b"me:hunter2").decode()
    )


def test_a_failure_shows_and_events_outlive_a_crash_and_their_thread(app, server, receiver, thread):
    receiver.statuses[thread], crashed = 307, str(uuid.uuid4())
    path = "/b4/runs/" + server.post_run(W, {"n": 2}, thread).headers["x-b4-run-id"]

    def failures():
        found = server.http.get(path, headers=OPERATOR).json().get("webhooks", ())
        return [each["status"] for each in found if each["error"] == "It answered 307."]

    assert until(failures) == ["retrying"]
    assert "webhooks" not in server.http.get(path).json()
    listed = app.b4c("runs", env=server.env).stdout
    assert "It answered 307." in listed and "hunter2" not in listed + server.log
    assert server.http.delete(f"/threads/{thread}").is_success
    with pytest.raises(httpx.TransportError):
        server.post_run(W, {"crash": True}, crashed)
    server.kill()
    del receiver.statuses[thread]
    assert not any(b"hunter2" in each.read_bytes() for each in server.data.glob("*.sqlite*"))
    server.start()
    assert until(lambda: receiver.of(crashed))[0]["type"] == "run.failed"
    until(lambda: receiver.of(thread)[-1]["answered"] == 204)
    assert len({(each["headers"]["webhook-id"], each["path"]) for each in receiver.of(thread)}) == 1


def test_a_langgraph_client_names_a_webhook(server, receiver, model, thread):
    def posted(name):
        return until(lambda: [each for each in receiver.got if each["path"] == f"/clients/{thread}{name}"])[0]

    url = f"{receiver.url}/clients/{thread}"
    with get_sync_client(
        url=str(server.http.base_url.join("/langgraph")), headers={"x-user": "ann"}
    ) as client:
        model.plays(says("Hi"))
        client.runs.wait(None, A, input=user(), webhook=f"{url}/direct?token=1")
        body = posted("/direct?token=1")
        assert (body["status"], body["values"]["messages"][-1]["content"]) == ("success", "Hi")
        run = client.runs.create(None, W, input={"n": 0}, metadata={"job": 7}, webhook=f"{url}/queued")
        body = posted("/queued")
        assert (body["run_id"], body["status"], body["metadata"]["job"]) == (run["run_id"], "error", 7)
        assert "zero" not in json.dumps(body["error"]).lower()
        cron = client.crons.create(W, schedule="0 0 1 1 *", input={"n": 1}, webhook=url)
        assert cron["payload"]["webhook"] == url
    for path, more in {"runs": {}, "runs/wait": {}, "runs/crons": {"schedule": "0 0 1 1 *"}}.items():
        body = {"assistant_id": W, "input": {"n": 1}, "webhook": f"{url}/../../all", **more}
        assert refusal(server.http.post(f"/langgraph/{path}", json=body)) == (422, "webhook_not_allowed")


@pytest.mark.parametrize("store", ["sqlite", "postgres", "memory", "own"])
def test_one_sender_has_each_event_and_the_backlog_is_bounded(
    store, request, receiver, tmp_path, monkeypatch
):
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(sender, "MAX_BACKLOG", 2)
    if store == "postgres":
        monkeypatch.setenv("B4_DATABASE_URL", request.getfixturevalue("postgres").url)
    elif store == "memory":
        monkeypatch.setenv("B4_STORE", "memory")
    hooks, own = [{"url": receiver.url, "secret": SECRET}], EphemeralStore if store == "own" else None
    config = Config(webhooks=hooks, store=own, database={"schema": "backlog"})

    async def check():
        runner = Runner(AppSpec(name="app", routes=[], config=config))
        webhooks = WebhookSender(runner)
        try:
            table, key = await runner.run_table(), webhooks._receivers[0].key
            for id in "aabc":
                await table.put(replace(new_record(Thread("t"), id, W, {}), status="success", outcome="ok"))
            await table.add(replace(new_record(Thread("t"), "old", W, {}), status="success", outcome="ok"))
            await webhooks.sweep()
            outbox, runs = table.outbox(), [{"run_id": id} for id in "abc"]
            leased = await asyncio.gather(*(outbox.lease(key, 9, 60) for _ in range(3)))
            assert sorted(each.run_id for some in leased for each in some) == ["b", "c"]
            await outbox.give_up_before(time.time() + 1, "Too old.")
            await outbox.add_failures(runs)
            assert [each["webhooks"][0]["error"][:7] for each in runs] == ["Dropped", "Too old", "Too old"]
            assert [*await outbox.rows("SELECT DISTINCT body FROM {deliveries}", {})] == [("",)]
        finally:
            await runner.close()

    asyncio.run(check())


def test_data_copy_carries_the_events_that_wait(postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("B4_DATA_DIR", str(tmp_path))
    config = Config(webhooks=[{"url": "https://a.test", "secret": SECRET}], database={"schema": "copied"})

    async def check():
        runner = Runner(AppSpec(name="app", routes=[], config=config))
        key = WebhookSender(runner)._receivers[0].key
        failed = replace(new_record(Thread("t"), "a", W, {}), status="error", outcome="failed")
        await (await runner.run_table()).put(failed)
        await runner.close_stores()
        await copy_store(tmp_path, Settings.of(postgres.url, config))
        monkeypatch.setenv("B4_DATABASE_URL", postgres.url)
        [copied] = await (await runner.run_table()).outbox().lease(key, 9, 60)
        await runner.close()
        assert json.loads(copied.body)["type"] == "run.failed"

    asyncio.run(check())


def test_a_test_kit_and_a_development_server_store_no_event_for_production(monkeypatch):
    spec = AppSpec(
        name="app", routes=[], config=Config(webhooks=[{"url": "https://a.test", "secret": SECRET}])
    )
    assert create_app(spec, runner=Runner(spec)).state.runner.announce is None
    assert create_app(spec).state.runner.announce
    monkeypatch.setenv("B4_WEBHOOKS", "local")
    assert create_app(spec).state.runner.announce is None


def test_a_later_try_keeps_the_clients_webhook():
    fresh = new_record(Thread("t"), "a", W, {})
    assert taken_up(replace(fresh, webhook="https://a.test"), fresh).webhook == "https://a.test"


def test_a_prefix_is_compared_as_a_parsed_url():
    prefix = "https://a.test/hooks"
    for url in (prefix, f"{prefix}/", "https://A.test:443/hooks/x.y?next=/../z"):
        assert is_under(url, prefix) and is_under(url, f"{prefix}/"), url
    hosts = ("a.test.b.test", "a.test@b.test", "me@a.test", "a.test:8443", "a.test\\@b.test", "a.test:x")
    ends = (
        "-2",
        "/../x",
        "/%2e%2E/x",
        "/..%2fx",
        "/%252e%252e/x",
        "/..;/x",
        "/..%3f",
        "/..%23",
        "/%c0%ae%c0%ae/x",
        "/..\\x",
        "/.\t./x",
        "/..",
        "#x",
    )
    others = ("/hooks", "http://a.test/hooks", *(f"https://{each}/hooks" for each in hosts))
    assert [url for url in (*others, *(prefix + each for each in ends)) if is_under(url, prefix)] == []


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"secret": "hunter2"}, "needs a `secret`"),
        ({"url": "hunter2"}, "not an HTTP URL"),
        ({"events": ["run.pause"]}, "cannot be 'run.pause'"),
        ({"url_prefix": "https://a.test"}, "either a `url` or"),
        ({"event": []}, "no option `event`"),
    ],
)
def test_a_bad_entry_is_refused_without_its_secrets(change, said):
    [problem] = check_config({"webhooks": [{"url": "https://a.test", "secret": SECRET, **change}]})
    assert said in problem.message and "hunter2" not in str(problem)


@pytest.mark.parametrize("target", ["edge", "langgraph"])
def test_a_target_that_cannot_deliver_refuses(app, target):
    done = app.b4c("build", "--target", target, status=1)
    assert "cannot serve `webhooks`" in done.stdout + done.stderr
