"""`examples/support-desk`: its own checks, and its bundle with nothing but its own requirements."""

import json
import shutil
import subprocess
import sys

import pytest
from standardwebhooks import Webhook

from tests.support.apps import BIN, REPOSITORY, App, clean_environment
from tests.support.model import calls, says
from tests.support.receiver import Receiver
from tests.support.server import Server, messages, until, user

SECRET = "thirty-two bytes or more, for this test alone"
WEBHOOK_SECRET = "whsec_" + "madeup00" * 4
ROUTE = "/support#agent"


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    root = tmp_path_factory.mktemp("example") / "support-desk"
    leftovers = shutil.ignore_patterns(".b4", ".env", ".venv", "__pycache__")
    return App(shutil.copytree(REPOSITORY / "examples/support-desk", root, ignore=leftovers))


def test_it_has_no_findings_and_its_tests_pass(desk):
    assert desk.diagnostics(status=0) == []
    assert " passed" in desk.b4c("test").stdout


def install(bundle, venv):
    """The Python of a new environment that holds the bundle's requirements, at the project's pins."""
    uv, pins = BIN / "uv", REPOSITORY / "requirements-dev.txt"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, venv], check=True)
    command = [uv, "pip", "install", "--quiet", "--python", venv, "-r", "requirements.txt", "-c", pins]
    subprocess.run(command, cwd=bundle, check=True)
    return venv / "bin/python"


def signed_in(desk, *name_and_roles):
    command = [sys.executable, "make_token.py", *name_and_roles]
    token = subprocess.check_output(
        command, cwd=desk.root, env=clean_environment(JWT_SECRET=SECRET), text=True
    )
    return {"authorization": f"Bearer {token.strip()}"}


@pytest.fixture
def server(desk, model, tmp_path):
    bundle = shutil.move(desk.build(), tmp_path / "shipped")
    python = install(bundle, tmp_path / "venv")
    assert subprocess.run([python, "-c", "import b4c"], cwd=bundle, capture_output=True).returncode
    # `Server` starts this interpreter, which then replaces itself with the new one.
    arguments = (
        "-c",
        "import os, sys; os.execv(sys.argv[1], sys.argv[1:])",
        python,
        "server.py",
        "--port",
        "0",
    )
    env = {**model.env, "JWT_SECRET": SECRET, "PATH": str(python.parent)}
    events = []

    def respond(path, headers, body):
        events.append(Webhook(WEBHOOK_SECRET).verify(body, dict(headers)))
        return 204, b""

    with Receiver(respond) as receiver:
        env |= {"APPROVALS_URL": receiver.url, "WEBHOOK_SECRET": WEBHOOK_SECRET}
        with Server(bundle, env, arguments, cold=True) as server:
            server.events = events
            yield server


@pytest.mark.timeout(600)  # with an empty cache, it downloads every package
def test_its_bundle_serves_two_customers_and_a_manager(desk, server, model):
    ann, bob, meg = signed_in(desk, "ann"), signed_in(desk, "bob"), signed_in(desk, "meg", "manager")
    http = server.http

    def turn(who, thread, *replies):
        model.plays(*replies)
        return http.post(f"/threads/{thread}/runs/wait", json={"route": ROUTE, "input": user()}, headers=who)

    def refunds(who, thread):
        output = turn(who, thread, calls("list_orders")).raise_for_status().json()
        orders = json.loads(messages(output, "ToolMessage")[-1]["content"])
        return {each["id"]: each["refunded_cents"] for each in orders}

    def approved_refund(who, thread, order_id, cents):
        """What the tool says."""
        asked = {"order_id": order_id, "cents": cents, "reason": "Broken"}
        turn(who, thread, calls("refund", **asked), says("Settled.")).raise_for_status()
        (waiting,) = http.get("/b4/approvals", headers=meg).json()["approvals"]
        assert waiting["detail"]["input"] == asked
        until(lambda: waiting["interruptId"] in json.dumps(server.events))
        path, once = f"/b4/approvals/{waiting['interruptId']}", {"payload": "once"}
        assert [http.post(path, json=once, headers=each).status_code for each in (ann, bob)] == [403, 403]
        assert http.post(path, json=once, headers=meg).status_code == 202
        until(lambda: http.get(f"/threads/{thread}", headers=who).json()["status"] == "idle")
        *_, result, answer = messages(http.get(f"/threads/{thread}/state", headers=who).json()["values"])
        assert answer["content"] == "Settled."
        return result["content"]

    assert turn({}, "anns").status_code == 401
    note = calls("remember", data={"topic": "delivery", "value": "back door"}, content="Use the back door.")
    turn(ann, "anns-first", note).raise_for_status()
    assert refunds(ann, "anns") == {"A1": 0, "A2": 0} and "back door" in model.instructions()
    assert refunds(bob, "bobs") == {"B1": 0} and "back door" not in model.instructions()

    assert [http.get("/threads/anns/state", headers=each).status_code for each in (bob, meg)] == [404, 404]
    assert turn(bob, "anns").status_code == 403
    assert [each["thread_id"] for each in http.post("/threads/search", json={}, headers=bob).json()] == [
        "bobs"
    ]

    assert "no order A1" in approved_refund(bob, "bobs", "A1", 3500)
    assert approved_refund(ann, "anns", "A1", 3500) == "Refunded 3500 cents for order A1."
    assert "already been refunded" in approved_refund(ann, "anns", "A1", 3500)

    server.kill()
    server.start()
    assert (refunds(ann, "anns"), refunds(bob, "bobs")) == ({"A1": 3500, "A2": 0}, {"B1": 0})
