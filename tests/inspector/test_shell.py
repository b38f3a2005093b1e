"""What the pages stand on: the command, its guard, and the way to the app's server."""

import asyncio
import json
import os
import re
import signal
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from click.testing import CliRunner

from b4c.cli import main
from b4c.cli.attaching import attached_backend
from b4c.dev import private
from b4c.errors import EnvironmentFault
from b4c.inspector.app import create_inspector
from tests.support.apps import App, agent
from tests.support.dev import Dev, Inspector
from tests.support.processes import is_alive
from tests.support.server import refusal, until

FOREIGN = [
    {"host": "localhost.other.test"},
    {"origin": "http://other.test"},
    {"origin": "http://127.0.0.1:1"},
    {"origin": "null"},
    {"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"},
    {"sec-fetch-site": "same-site", "sec-fetch-dest": "script"},
]


@pytest.mark.parametrize("path", ["/", "/static/api.js", "/api/app", "/api/server/healthz", "/nothing"])
def test_every_path_is_guarded(inspector, path):
    own = inspector.http.get(path, headers={"origin": inspector.url, "sec-fetch-site": "same-origin"})
    refused = [inspector.http.get(path, headers=each) for each in FOREIGN]
    assert own.status_code == (404 if path == "/nothing" else 200)
    assert {each.status_code for each in refused} == {403}
    for each in (own, *refused):
        assert each.headers["content-security-policy"].startswith("default-src 'none'")
        assert each.headers["x-content-type-options"] == "nosniff"
        assert "the-servers-key" not in each.text


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="only root can act as another user")
def test_another_user_of_the_machine_is_refused(inspector):
    def status(user, path):
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{inspector.http.base_url.port}"
        script = f"{connect}; printf 'GET {path} HTTP/1.0\\r\\nhost: localhost\\r\\n\\r\\n' >&3; head -1 <&3"
        return subprocess.check_output(["bash", "-c", script], user=user, cwd="/", text=True).split()[1]

    for path in ("/", "/api/memory/records", "/api/server/b4/runs"):
        assert [status(user, path) for user in (0, 65534)] == ["200", "403"]
    assert status(65534, "/static/../api/app") == "404"


def test_another_site_can_link_to_a_page_but_not_to_the_api(inspector):
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert [inspector.http.get(path, headers=link).status_code for path in ("/", "/api/app")] == [200, 403]


def test_the_apps_own_port_wants_its_key_and_hides_the_memory_api(inspector):
    server = inspector.http.get("/api/app").json()["server"]
    assert inspector.http.post("/api/server/threads").status_code == 200
    assert inspector.http.post(f"{server}/threads").status_code == 401
    assert inspector.http.get("/api/memory/records").status_code == 200
    wrong = {"authorization": "Bearer the-servers-key", private.SECRET_HEADER: "wrong"}
    for base in (server, "/api/server"):
        assert inspector.http.get(f"{base}{private.PREFIX}/records", headers=wrong).status_code == 404


def test_a_file_over_the_limit_gets_the_servers_refusal(inspector):
    own = {"origin": inspector.url}
    thread = (
        "/api/server/threads/" + inspector.http.post("/api/server/threads", headers=own).json()["thread_id"]
    )
    answer = inspector.http.put(f"{thread}/files/big", content=bytes(26 * 2**20), headers=own)
    assert inspector.http.delete(thread, headers=own).is_success
    assert refusal(answer) == (413, "file_too_large")


def test_dev_shows_a_broken_app_then_its_fix_and_leaves_no_child(make_app):
    config = "from b4run import Config\nconfig = Config(server={'cors': {'origins': '*'}})"
    app = make_app({"src/app/w/index.py": "x = (", "src/app/a/index.py": agent(), "b4_config.py": config})
    with Dev(app) as dev:
        url = until(lambda: re.search(r"inspector at (\S+)\s", dev.log))[1]
        about = dev.http.get(f"{url}/api/app").json()
        assert (about["running"], about["error_count"]) == (False, 1)
        assert dev.http.get(f"{url}/routes").status_code == 200
        assert "src/app/w/index.py" in dev.http.get(f"{url}/api/routes").text
        assert refusal(dev.http.post(f"{url}/api/server/threads")) == (503, "server_down")

        app.write({"src/app/w/index.py": "import os\ndef workflow(state: dict):\n    return os.getpid()"})
        pid = dev.http.post(f"{url}/api/server/threads/t/runs/wait", json={"route": "/w#workflow"}).json()
        about = dev.http.get(f"{url}/api/app").json()
        assert (about["running"], about["error_count"]) == (True, 0)
        assert about["missing_keys"] == [{"provider": "openai", "variable": "OPENAI_API_KEY"}]
        origin = {"origin": "http://other.test"}
        assert dev.http.post("/threads", headers=origin).status_code == 200
        assert dev.http.post(f"{url}/api/server/threads", headers=origin).status_code == 403

        dev.process.send_signal(signal.SIGINT)
        assert (dev.process.wait(), is_alive(pid)) == (0, False)
        assert "Traceback" not in dev.log


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen = self.path, self.headers
        self.send_response(302 if self.path.endswith("/moved") else 200)
        self.send_header(
            "content-type", "text/event-stream" if self.path.endswith("/events") else "text/html"
        )
        self.send_header("set-cookie", "a=b")
        self.send_header("location", "/base/page")
        self.end_headers()
        self.wfile.write(b"<b>first</b>\n")
        if self.path.endswith("/events"):
            self.rfile.read()
            self.server.left.set()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def stand_in():
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.url, server.left = f"http://127.0.0.1:{server.server_port}", threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_attached_it_adds_the_secrets_and_passes_on_only_data(stand_in, tmp_path):
    app = App(tmp_path, {".env": "B4_API_KEY=secret"})
    options = ("--url", f"{stand_in.url}/base/", "--header", "X-User: ann")
    with Inspector(app, *options, env={"HTTP_PROXY": stand_in.url}) as attached:
        http = attached.http
        answer = http.get("/api/server/a%2Fb?q=%26", headers={"cookie": "c=d", "authorization": "mine"})
        path, sent = stand_in.seen
        assert path == "/base/a%2Fb?q=%26"
        assert (sent["authorization"], sent["x-user"], sent["cookie"]) == ("Bearer secret", "ann", None)
        assert answer.headers["content-type"].startswith("text/plain")
        assert "sandbox" in answer.headers["content-security-policy"]
        assert "set-cookie" not in answer.headers
        assert refusal(http.get("/api/server/moved")) == (502, "redirected")
        assert refusal(http.get("/api/server/%2e%2e/other")) == (400, "invalid_path")
        assert refusal(http.get("/api/memory/records")) == (409, "attached")

        with http.stream("GET", "/api/server/events") as events:
            assert next(events.iter_lines()) == "<b>first</b>"
        assert stand_in.left.wait(30)
        with http.stream("GET", "/api/server/events"):
            attached.process.terminate()
            assert attached.process.wait() == 0
        assert "Traceback" not in attached.log


def ask(backend, *paths):
    async def run():
        transport = httpx.ASGITransport(create_inspector(backend))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            return [await http.get(path) for path in paths]

    return asyncio.run(run())


def test_with_no_folder_the_server_names_its_routes(inspector, tmp_path):
    local = inspector.http.get("/api/app").json()
    backend = attached_backend(local["server"], tmp_path, None, {"authorization": "Bearer the-servers-key"})
    about, routes, page = ask(backend, "/api/app", "/api/routes", "/routes")
    listed = [[(each["key"], each["is_subagent"]) for each in app["routes"]] for app in (about.json(), local)]
    assert sorted(listed[0]) == sorted(listed[1])
    assert (routes.json(), page.status_code) == ({"routes": None}, 200)


@pytest.mark.parametrize(
    ("files", "headers", "words"),
    [
        ({".env": "B4_API_KEY=wrong"}, {}, "/.env."),
        ({".env": "B4_API_KEY=wrong"}, {"authorization": "Bearer x"}, "from --header authorization."),
        ({}, {}, "Set B4_API_KEY"),
    ],
)
def test_a_refusal_names_where_the_key_came_from(inspector, make_app, monkeypatch, files, headers, words):
    monkeypatch.delenv("B4_API_KEY", raising=False)
    server = inspector.http.get("/api/app").json()["server"]
    [alerts] = ask(attached_backend(server, make_app(files).root, None, headers), "/api/alerts")
    assert words in alerts.json()["refusal"]["advice"]


def test_a_server_that_is_down(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        backend = attached_backend(f"http://127.0.0.1:{deaf.getsockname()[1]}", tmp_path, None, {})
        about, health = ask(backend, "/api/app", "/api/server/healthz")
    assert (about.json()["running"], refusal(health)) == (False, (503, "server_down"))


def test_with_auth_the_key_in_env_does_not_turn_a_user_into_the_operator(make_app, monkeypatch):
    monkeypatch.delenv("B4_API_KEY", raising=False)
    config = "from b4run import Config\nfrom lib.users import sign_in\nconfig = Config(auth=sign_in)"
    files = {"b4_config.py": config, "src/lib/users.py": "def sign_in(req): ...", ".env": "B4_API_KEY=secret"}
    root = make_app(files).root
    for given, sent in [({"x-user": "ann"}, {"x-user": "ann"}), ({}, {"authorization": "Bearer secret"})]:
        backend = attached_backend("http://localhost", root, None, given)
        assert asyncio.run(backend.upstream()).headers == sent


def test_the_key_in_env_leaves_the_machine_only_when_asked(make_app, monkeypatch):
    monkeypatch.delenv("B4_API_KEY", raising=False)
    root = make_app({".env": "B4_API_KEY=secret"}).root
    backends = [attached_backend("https://other.test", root, file, {}) for file in (None, f"{root}/.env")]
    sent = [json.dumps(asyncio.run(each.upstream()).headers) for each in backends]
    assert ["secret" in each for each in sent] == [False, True]


@pytest.mark.parametrize("url", ["", "localhost:8000", "ftp://a", "http://a?b", "http://a:b", "http://u:p@a"])
def test_a_url_that_is_no_servers_address(tmp_path, url):
    with pytest.raises(EnvironmentFault, match="--url"):
        attached_backend(url, tmp_path, None, {})


@pytest.mark.parametrize("line", ["secret", "a: secret\r\nb: c", "a b: secret", ": secret"])
@pytest.mark.parametrize("command", [["inspect"], ["threads", "tail", "t"]])
def test_a_bad_header_is_refused_without_being_shown(command, line):
    done = CliRunner().invoke(main, [*command, "--header", line])
    assert done.exit_code == 2
    assert "name: value" in done.output and "secret" not in done.output


def test_a_port_in_use(make_app):
    app = make_app()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        shown = app.b4c("inspect", "--no-open", "--port", taken.getsockname()[1], status=2).stderr
    assert "already in use" in shown
    assert not (app.root / ".b4").exists()
