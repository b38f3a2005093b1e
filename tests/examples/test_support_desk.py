"""The tutorial, and `examples/support-desk`, which it grows. Each bundle has only its own requirements."""

import json
import shutil
import subprocess
import sys

import pytest
from standardwebhooks import Webhook

from tests.examples import tutorial
from tests.support.apps import BIN, REPOSITORY, App, clean_environment
from tests.support.model import calls, says
from tests.support.programs import program
from tests.support.receiver import Receiver
from tests.support.server import Server, messages, until, user

SECRET = "thirty-two bytes or more, for this test alone"
WEBHOOK_SECRET = "whsec_" + "madeup00" * 4
ROUTE = "/support#agent"
EXAMPLE = REPOSITORY / "examples/support-desk"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("tutorial")


@pytest.mark.timeout(600)  # with an empty cache, it downloads every package
def test_each_command_of_the_tutorial_prints_what_the_page_shows(folder):
    program("curl")
    program("openssl")
    outage, risky_change = tutorial.follow(folder)
    assert "Is anyone there?" in outage and risky_change.startswith("b4c diff")


@pytest.mark.parametrize(("name", "text"), tutorial.final_files().items(), ids=list(tutorial.final_files()))
def test_the_example_has_what_the_tutorial_ends_with(name, text):
    example = (EXAMPLE / name).read_text()
    if name in ("b4_config.py", "src/app/support/index.py"):  # the example adds lines to these
        remaining = iter(example.splitlines())
        assert [line for line in text.splitlines() if line not in remaining] == []
    else:
        assert example == text


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    root = tmp_path_factory.mktemp("example") / "support-desk"
    leftovers = shutil.ignore_patterns(".b4", ".env", ".venv", "__pycache__")
    return App(shutil.copytree(EXAMPLE, root, ignore=leftovers))


def test_it_has_no_findings_and_its_tests_pass(desk):
    assert desk.diagnostics(status=0) == []
    assert " passed" in desk.b4c("test").stdout


def install(bundle, venv):
    """The Python of an environment that holds the bundle's requirements, at the project's pins."""
    uv, pins = BIN / "uv", REPOSITORY / "requirements-dev.txt"
    subprocess.run([uv, "venv", "--quiet", "--allow-existing", "--python", sys.executable, venv], check=True)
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
def server(desk, model, folder, tmp_path):
    bundle = shutil.move(desk.build(), tmp_path / "shipped")
    # The example needs all that the tutorial's bundle does, so it adds to that environment if there is one.
    python = install(bundle, folder / "live/.venv")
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

    def statuses(who, thread):
        output = turn(who, thread, calls("list_orders")).raise_for_status().json()
        orders = json.loads(messages(output, "ToolMessage")[-1]["content"])
        return {each["id"]: each["status"] for each in orders}

    def approved_refund(who, thread, order_id):
        """What the tool says."""
        asked = {"order_id": order_id, "reason": "Broken"}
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
    assert statuses(ann, "anns") == {"A1": "paid"} and "back door" in model.instructions()
    assert statuses(bob, "bobs") == {"B1": "paid"} and "back door" not in model.instructions()

    assert [http.get("/threads/anns/state", headers=each).status_code for each in (bob, meg)] == [404, 404]
    assert turn(bob, "anns").status_code == 403
    assert [each["thread_id"] for each in http.post("/threads/search", json={}, headers=bob).json()] == [
        "bobs"
    ]

    assert "no paid order A1" in approved_refund(bob, "bobs", "A1")
    assert approved_refund(ann, "anns", "A1") == "Refunded order A1."
    assert "no paid order A1" in approved_refund(ann, "anns", "A1")

    server.kill()
    server.start()
    assert (statuses(ann, "anns"), statuses(bob, "bobs")) == ({"A1": "refunded"}, {"B1": "paid"})
