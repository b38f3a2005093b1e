"""One app on each target's real host, behind one small interface."""

import shutil
import socket
import uuid
from contextlib import ExitStack, contextmanager

from langgraph_sdk import get_sync_client

from tests.support.server import Server, until

# As a function host runs it: from a zip, under a prefix, with no lifespan, and with writes forbidden.
EDGE_HOST = """
import os, sys, uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount

def read_only(event, arguments):
    writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR) and arguments[0] != os.devnull
    if writes or event in ("os.mkdir", "sqlite3.connect", "subprocess.Popen", "os.fork"):
        print("FORBIDDEN", event, arguments[0], flush=True)
        raise PermissionError(event)

import platform; platform.platform()  # the standard library runs `uname` once
sys.addaudithook(read_only)
sys.path.insert(0, "edge.zip")
from asgi import app
uvicorn.run(Starlette(routes=[Mount("/v1", app)]), port=0, lifespan="off", access_log=False)
"""


class RunFailed(Exception):
    pass


class EdgeServer(Server):
    def __init__(self, bundle, env):
        shutil.make_archive(str(bundle.parent / "edge"), "zip", bundle)
        super().__init__(bundle.parent, env, ["-B", "-c", EDGE_HOST])

    def start(self):
        super().start()
        self.http.base_url = self.http.base_url.join("/v1")
        return self


class LangGraphServer(Server):
    ADDRESS = r"API: \S*?(http://127\.0\.0\.1:\d+)"

    def __init__(self, bundle, env):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        quiet = {"LANGGRAPH_CLI_NO_ANALYTICS": "1", "LANGGRAPH_NO_VERSION_CHECK": "true"}
        command = ["-m", "langgraph_cli", "dev", "--no-browser", "--no-reload", "--port", str(port)]
        super().__init__(bundle, env | quiet, command)
        self._clients = ExitStack()

    def __exit__(self, *error):
        self._clients.close()
        super().__exit__(*error)

    def start(self):
        super().start()
        until(lambda: self._answers() or self.process.poll() is not None, 120)
        assert self.process.poll() is None, self.log
        return self

    def client(self, **headers):
        """It is closed with the server."""
        client = get_sync_client(url=str(self.http.base_url), api_key=None, headers=headers)
        return self._clients.enter_context(client)

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.http.base_url.port)) == 0


class OwnWire:
    def __init__(self, server):
        self.server = server

    def run(self, route, input=None, thread=None):
        response = self.server.post_run(route, input, thread)
        if response.status_code != 200:
            raise RunFailed(response.json()["error"]["message"])
        return _plain(response.json())

    def tokens(self, route, input):
        return self.server.stream(route, input).named("chunk")

    def pending(self, thread):
        return [each["value"] for each in self.server.pending(thread)]

    def resume(self, route, thread, *payloads):
        pending = zip(self.server.pending(thread), payloads, strict=True)
        entries = [
            {"interruptId": one["interruptId"], "status": "resolved", "payload": p} for one, p in pending
        ]
        return _plain(self.server.resume(route, thread, entries).output)


class LangGraphWire:
    def __init__(self, server, **headers):
        self.server = server
        self.client = server.client(**headers)

    def run(self, route, input=None, thread=None, **options):
        thread = thread or str(uuid.uuid4())
        output = self.client.runs.wait(
            thread, route, input=input, if_not_exists="create", raise_error=False, **options
        )
        if isinstance(output, dict) and "__error__" in output:
            raise RunFailed(output["__error__"]["message"])
        return output

    def tokens(self, route, input):
        parts = self.client.runs.stream(None, route, input=input, stream_mode="messages-tuple")
        chunks = (part.data[0] for part in parts if part.event == "messages")
        return [each["content"] for each in chunks if each["type"] == "AIMessageChunk" and each["content"]]

    def pending(self, thread):
        return [each["value"] for each in self.client.threads.get_state(thread)["interrupts"]]

    def resume(self, route, thread, *payloads):
        ids = [each["id"] for each in self.client.threads.get_state(thread)["interrupts"]]
        return self.run(route, thread=thread, command={"resume": dict(zip(ids, payloads, strict=True))})


@contextmanager
def hosted(app, target, env):
    bundle = app.build(target)
    server = {
        "server": lambda: Server(bundle, env),
        "edge": lambda: EdgeServer(bundle, env | {"B4_STORE": "memory"}),
        "langgraph": lambda: LangGraphServer(bundle, env),
    }[target]()
    with server:
        yield LangGraphWire(server) if target == "langgraph" else OwnWire(server)
        assert "FORBIDDEN" not in server.log


def results(output):
    """What the tools answered, in the order of their calls."""
    return [each["content"] for each in output["messages"] if each["type"] == "tool"]


def _plain(output):
    """With messages as LangGraph's server spells them."""
    if isinstance(output, dict) and "messages" in output:
        kinds = {"HumanMessage": "human", "AIMessage": "ai", "ToolMessage": "tool"}
        return output | {
            "messages": [each["kwargs"] | {"type": kinds[each["id"][2]]} for each in output["messages"]]
        }
    return output
