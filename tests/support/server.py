"""A built bundle, running as a process, and a client for it."""

import json
import os
import re
import sys
import tempfile
import time
import uuid
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.support import forks
from tests.support.apps import clean_environment


def until(condition, seconds=60):
    """The condition's value, once it is true."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never became true"
        time.sleep(0.01)
    return value


def user(text="Hello", **fields):
    """An agent's input."""
    return {"messages": [{"role": "user", "content": text}], **fields}


def messages(output, kind=None):
    return [each["kwargs"] for each in output["messages"] if kind in (None, each["id"][2])]


def answer(output):
    return messages(output)[-1]["content"]


def refusal(response):
    error = response.json()["error"]
    assert error["kind"] == "request_error"
    return response.status_code, error["details"]["code"]


def read_events(lines):
    name = None
    for line in lines:
        if line.startswith("event: "):
            name = line.removeprefix("event: ")
        elif line.startswith("data: "):
            yield name, json.loads(line.removeprefix("data: "), parse_constant=_not_json)


def _not_json(constant):
    raise AssertionError(f"{constant} is not JSON")


class Events(list):
    def named(self, name):
        return [data for each, data in self if each == name]

    @property
    def output(self):
        assert self[-1][0] == "done"
        return self[-1][1]["output"]

    @property
    def results(self):
        return [data["output"]["kwargs"] for data in self.named("tool_result")]


class Server:
    """Use it in a `with`. Its data is in `data`, unless `env` says otherwise.

    `cold` starts a fresh interpreter, for a test of what gets imported.
    """

    ADDRESS = r"(?:Listening|running) on (http://\S+:\d+)\s"
    python = sys.executable

    def __init__(self, bundle, env=None, arguments=("server.py", "--port", "0"), cold=False):
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        self._arguments = arguments
        self._libraries = () if cold else forks.RUNTIME
        self.bundle = bundle
        self.env = clean_environment(**{"B4_DATA_DIR": f"{self._folder.name}/data", **(env or {})})
        self.data = Path(self.env["B4_DATA_DIR"])
        self.http = httpx.Client(trust_env=False, timeout=60)

    def __enter__(self):
        return self.start()

    def __exit__(self, *error):
        self.kill()
        self.http.close()
        self._folder.cleanup()

    @property
    def log(self):
        return self._log.read_text()

    def start(self):
        with self._log.open("w") as log, open(os.devnull) as nothing:
            streams = {"stdin": nothing, "stdout": log, "stderr": log}
            self.process = forks.start(
                self._arguments,
                cwd=self.bundle,
                env=self.env,
                libraries=self._libraries,
                python=self.python,
                **streams,
            )
        address = re.compile(self.ADDRESS)
        until(lambda: address.search(self.log) or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.http.base_url = address.search(self.log)[1]
        return self

    def kill(self):
        self.process.kill()
        self.process.wait()

    def post_run(self, route, input=None, thread=None):
        """The response of `runs/wait`, whatever its status."""
        return self.http.post(f"/threads/{thread or uuid.uuid4()}/runs/wait", json=_body(route, input))

    def wait(self, route, input=None, thread=None):
        response = self.post_run(route, input, thread)
        assert response.status_code == 200, f"{response.text}\n{self.log}"
        return response.json()

    def stream(self, route, input=None, thread=None):
        with self.streaming(route, input, thread) as events:
            return Events(events)

    @contextmanager
    def streaming(self, route, input=None, thread=None):
        path = f"/threads/{thread or uuid.uuid4()}/runs/stream"
        with self.http.stream("POST", path, json=_body(route, input)) as response:
            assert response.status_code == 200, response.read()
            yield read_events(response.iter_lines())

    def begin(self, route, input, thread, until_event="tool_call"):
        """Starts a run, and disconnects at the first such event."""
        with self.streaming(route, input, thread) as events:
            assert until_event in (name for name, _ in events)

    def resume(self, route, thread, entries):
        response = self.http.post(f"/threads/{thread}/resume", json={"route": route, "resume": entries})
        assert response.status_code == 200, response.text
        return Events(read_events(response.iter_lines()))

    def status(self, thread):
        return self.http.get(f"/threads/{thread}").json()["status"]

    def state(self, thread):
        return self.http.get(f"/threads/{thread}/state").json()["values"]

    def pending(self, thread):
        return self.http.get(f"/threads/{thread}/pending_interrupts").json()["interrupts"]


def _body(route, input):
    return {"route": route} if input is None else {"route": route, "input": input}
