"""`src/api.py`, its order with `src/lifespan.py`, and the server under a prefix."""

import asyncio
import contextlib
import subprocess
import sys

import httpx
import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from b4run.client import Client
from b4run.errors import B4Error
from b4run.http.access.local_only import LocalOnly
from b4run.http.hosting.lifespans import Started
from b4run.http.hosting.own_api import OwnApi
from tests.support.apps import REPOSITORY, clean_environment
from tests.support.hosts import EdgeServer
from tests.support.server import Server, refusal, until

KEY = {"authorization": "Bearer k"}
FILES = {
    "src/story.py": """
        import os

        told = []

        def tell(what):
            told.append(what)
            print("STORY", what, flush=True)
            if os.environ.get("FAIL_AT") == what:
                raise RuntimeError("no database")
    """,
    "src/lifespan.py": """
        from contextlib import asynccontextmanager
        from story import tell

        @asynccontextmanager
        async def lifespan():
            tell("open")
            try:
                yield
            finally:
                tell("close")
    """,
    "src/api.py": """
        from contextlib import asynccontextmanager
        from fastapi import FastAPI, Request, WebSocket
        from story import tell, told

        @asynccontextmanager
        async def lifespan(app):
            tell("api-open")
            yield {"pool": "ready"}
            tell("api-close")

        app = FastAPI(lifespan=lifespan)

        @app.get("/items/{number}")
        def item(number: int, request: Request):
            link = request.url_for("item", number=number + 1).path
            return {"next": link, "pool": request.state.pool, "told": told}

        @app.api_route("/healthz", methods=["GET", "POST"])
        def shadowed():
            return "mine"

        @app.websocket("/echo")
        @app.websocket("/healthz")
        async def echo(socket: WebSocket):
            await socket.accept()
            await socket.send_text(f"{await socket.receive_text()} {socket.state.pool}")
            await socket.close()
    """,
    "src/app/w/index.py": """
        import asyncio, os
        from langgraph.config import get_stream_writer
        from story import tell, told

        async def workflow(state: dict) -> list:
            if "path" in state:
                get_stream_writer()("waiting")
                while not os.path.exists(state["path"]):
                    await asyncio.sleep(0.01)
                tell("run-end")
            return told
    """,
}
MOUNTING = (REPOSITORY / "docs/how-to/hosting.md").read_text().partition("```py\n")[2].partition("```")[0]
HOST = MOUNTING + "import uvicorn\nuvicorn.run(host, port=0, access_log=False)"


def story(log):
    return [line.split()[1] for line in log.splitlines() if line.startswith("STORY")]


@pytest.mark.parametrize("host", ["server", "mounted", "edge"])
def test_a_fastapi_app_beside_the_routes(host, bundle, make_app, tmp_path):
    env = {"B4_API_KEY": "k"}
    running = {
        "server": lambda: Server(bundle, env),
        "mounted": lambda: Server(bundle, env, ["-c", HOST]),
        "edge": lambda: EdgeServer(make_app(FILES).build("edge"), env | {"B4_STORE": "memory"}),
    }[host]()
    prefix = "" if host == "server" else "/v1"
    with running as server:
        http = server.http
        http.base_url = url = str(http.base_url.join(prefix or "/")).rstrip("/")
        assert refusal(http.get("/items/1")) == (401, "unauthorized")
        assert http.get("/healthz").json() == {"status": "ready"}
        assert http.post("/healthz").status_code == 405

        http.headers.update(KEY)
        started = ["open", "api-open"]
        assert http.get("/items/1").json() == {"next": f"{prefix}/items/2", "pool": "ready", "told": started}
        assert http.get("/items/one").status_code == 422
        assert http.get("/nowhere").json() == {"detail": "Not Found"}
        assert f"'{prefix}/openapi.json'" in http.get("/docs").text

        sockets = url.replace("http", "ws", 1)
        with connect(f"{sockets}/echo", additional_headers=KEY, proxy=None) as socket:
            socket.send("pool")
            assert socket.recv() == "pool ready"
        for path in ("/echo", "/healthz"):
            with pytest.raises(InvalidStatus):
                connect(sockets + path, proxy=None)

        client = Client(url, api_key="k", http=http)
        assert client.wait(None, "/w#workflow", {}) == started
        if host == "edge":  # its host sends no lifespan events
            assert "FORBIDDEN" not in server.log
            return
        server.begin("/w#workflow", {"path": str(tmp_path / "go")}, "t", until_event="custom")
        server.process.terminate()
        until(lambda: has_stopped_listening(http))
        assert story(server.log) == started
        (tmp_path / "go").touch()
        server.process.wait(60)
        assert story(server.log) == [*started, "run-end", "api-close", "close"]


def has_stopped_listening(http):
    try:
        http.get("/healthz")
    except httpx.TransportError:
        return True
    return False


def test_a_failed_start_names_the_file_and_leaves_what_was_entered(bundle):
    env = clean_environment(FAIL_AT="api-open", B4_STORE="memory")
    command = [sys.executable, "server.py", "--port", "0"]
    done = subprocess.run(command, cwd=bundle, env=env, capture_output=True, text=True, timeout=60)
    assert (done.returncode, story(done.stdout)) == (1, ["open", "api-open", "close"])
    assert "src/api.py failed to start" in done.stderr
    assert "no database" in done.stderr.splitlines()[-1]


def test_with_no_lifespan_events_a_failed_start_is_tried_again():
    attempts = []

    @contextlib.asynccontextmanager
    async def lifespan(app):
        attempts.append(app)
        if len(attempts) < 3:
            raise RuntimeError("no database")
        yield

    api = OwnApi(Starlette(lifespan=lifespan))

    async def visit():
        transport = httpx.ASGITransport(Started(PlainTextResponse("served"), api.open))
        async with httpx.AsyncClient(transport=transport, base_url="http://b4c.test") as http:
            assert (await http.get("/healthz")).status_code == 200
            probe = await http.get("/readyz")
            assert (probe.status_code, "database" in probe.text) == (503, False)
            assert (await http.get("/x")).json()["error"]["code"] == "B4_E1123"
            together = await asyncio.gather(*(http.get("/x") for _ in range(5)))
            assert ([each.text for each in together], len(attempts)) == (["served"] * 5, 3)
        await api.close()

    asyncio.run(visit())


async def refuses_the_scope(scope, receive, send):
    assert scope["type"] == "http"
    await PlainTextResponse("plain")(scope, receive, send)


@pytest.mark.parametrize("plain", [refuses_the_scope, PlainTextResponse("plain")])
def test_an_app_that_knows_no_lifespan(plain):
    api, outer = OwnApi(plain), Starlette()
    api.serve_as_fallback(outer.router)
    assert TestClient(Started(outer, api.open)).get("/x").text == "plain"


def test_a_value_that_is_no_app():
    with pytest.raises(B4Error, match="must be an ASGI app, not dict"):
        OwnApi({})


def test_a_foreign_page_gets_no_websocket_from_the_development_server():
    async def greet(scope, receive, send):
        socket = WebSocket(scope, receive, send)
        await socket.accept()
        await socket.send_text("hello")

    dial = TestClient(LocalOnly(greet, [])).websocket_connect
    with dial("ws://localhost/echo") as socket:
        assert socket.receive_text() == "hello"
    with pytest.raises(WebSocketDisconnect), dial("ws://localhost/echo", headers={"origin": "http://a.test"}):
        pass
