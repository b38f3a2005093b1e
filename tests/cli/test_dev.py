import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.compiler import tool
from tests.support.dev import Dev
from tests.support.processes import is_alive
from tests.support.server import until

W = "/w#workflow"


def workflow(expression, before=""):
    source = f"import os, time\n{before}\ndef workflow(state: dict):\n    return {expression}\n"
    return {"src/app/w/index.py": source}


def test_the_request_after_a_save_gets_the_new_code_and_threads_last(make_app):
    app = make_app(workflow(0), fixture="apps/demo")
    with Dev(app) as dev:
        for number in (1, 2, 3):
            app.write(workflow(number))
            assert dev.wait(W) == number
            assert dev.wait("/counter#graph", {"visits": 0}, "t") == {"visits": number}


def test_a_save_is_noticed_without_a_request_and_types_are_written(make_app):
    app = make_app(workflow(0))
    with Dev(app) as dev:
        dev.wait(W)
        app.write({"src/tools/fresh.py": tool("fresh")})
        until(lambda: dev.log.count("ready at") == 2)
        assert "def fresh(" in (app.root / "src/app/w/_route.pyi").read_text()


@pytest.mark.parametrize(
    ("mistake", "shown"),
    [("x = (", "src/app/w/index.py:2:"), ("1 / 0", "ZeroDivisionError")],
    ids=["syntax", "import"],
)
def test_the_last_good_server_outlives_a_mistake(make_app, mistake, shown):
    app = make_app(workflow(1))
    with Dev(app) as dev:
        assert dev.wait(W) == 1
        app.write(workflow(2, before=mistake))
        assert dev.wait(W) == 1
        assert shown in dev.log
        app.write(workflow(3))
        assert dev.wait(W) == 3


def test_a_fix_outside_the_sources_is_noticed(make_app):
    config = "from b4run import Config\nconfig = Config(env='local.env')"
    broken = {"constraints.txt": "pydantic==1.0", "local.env": "WORD: mended"}
    app = make_app({**workflow("os.environ['WORD']"), "b4_config.py": config, **broken})
    with Dev(app) as dev:
        assert dev.post_run(W).status_code == 503
        app.write({"constraints.txt": "pydantic>=2"})
        assert dev.post_run(W).status_code == 503
        app.write({"local.env": "WORD=mended"})
        assert dev.wait(W) == "mended"


def test_a_broken_start_and_a_hanging_import_wait_for_the_fix(make_app):
    app = make_app(workflow(1, before="x = ("))
    with Dev(app) as dev:
        assert dev.post_run(W).status_code == 503
        app.write(workflow(2, before="print('hanging'); time.sleep(600)"))
        until(lambda: "hanging" in dev.log)
        app.write(workflow(3))
        assert dev.wait(W) == 3


def test_env_is_reloaded_and_the_workspace_is_not_watched(make_app):
    app = make_app(
        {**workflow("[os.getpid(), os.environ['WORD']]"), ".env": "WORD=one", "workspace/a.md": ""}
    )
    with Dev(app) as dev:
        first = dev.wait(W)
        app.write({"workspace/a.md": "edited", "src/app/w/.index.py.swp": ""})
        assert dev.wait(W) == first
        app.write({".env": b"\xef\xbb\xbfWORD=two\r\n"})
        assert dev.wait(W)[1] == "two"


def test_a_run_in_flight_finishes_on_the_old_server(make_app):
    app = make_app(workflow("print('began') or time.sleep(3) or 'old'"))
    with Dev(app, {"B4_DEV_SHUTDOWN_TIMEOUT_MS": "30000"}) as dev, ThreadPoolExecutor() as pool:
        slow = pool.submit(dev.wait, W)
        until(lambda: "began" in dev.log)
        app.write(workflow("'new'"))
        assert (dev.wait(W), slow.result()) == ("new", "old")


def test_a_server_that_died_is_started_again(make_app):
    with Dev(make_app(workflow("os.getpid()"))) as dev:
        os.kill(first := dev.wait(W), signal.SIGKILL)
        until(lambda: not is_alive(first) and dev.post_run(W).is_success)
        assert dev.wait(W) != first


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_child_is_left(make_app, number):
    children = "[os.getpid(), subprocess.Popen(['sleep', '600']).pid]"
    with Dev(make_app(workflow(children, before="import subprocess"))) as dev:
        pids = dev.wait(W)
        dev.process.send_signal(number)
        assert dev.process.wait() == (0 if number == signal.SIGINT else -number)
        until(lambda: not any(map(is_alive, pids)), 10)
        assert "Traceback" not in dev.log


def test_foreign_hosts_and_origins_are_refused(make_app):
    with Dev(make_app(workflow(1))) as dev:
        own = str(dev.http.base_url).rstrip("/")
        allowed = [{}, {"host": "LocalHost:3000"}, {"origin": own}]
        refused = [{"host": "localhost.other.test"}, {"origin": "http://other.test"}, {"origin": "null"}]
        statuses = [dev.http.post("/threads", headers=each).status_code for each in allowed + refused]
        assert statuses == [200] * 3 + [403] * 3


def test_a_port_in_use(make_app):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        shown = make_app(workflow(1)).b4c("dev", "--port", taken.getsockname()[1], status=2).stderr
    assert "already in use" in shown


def test_a_failed_start_leaves_the_last_good_servers_files_alone(make_app):
    read = "open(os.path.dirname(__file__) + '/data.txt').read()"
    app = make_app(workflow(read) | {"src/app/w/data.txt": "kept"})
    with Dev(app) as dev:
        assert dev.wait(W) == "kept"
        app.write(workflow(0, "raise RuntimeError"))
        (app.root / "src/app/w/data.txt").unlink()
        assert dev.wait(W) == "kept"


def test_endless_headers_are_refused(make_app):
    with Dev(make_app(workflow(0))) as dev:
        dev.wait(W)
        with socket.create_connection(("127.0.0.1", dev.http.base_url.port), timeout=30) as client:
            client.sendall(b"GET /healthz HTTP/1.1\r\nx: " + b"a" * 2**22)
            assert client.recv(12) == b"HTTP/1.1 431"
