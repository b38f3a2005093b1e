"""Two AG-UI clients: one on the Python package's models, and the official one."""

import json
import subprocess
import uuid
from pathlib import Path
from urllib.parse import quote

from ag_ui.core import Event
from pydantic import TypeAdapter

from tests.support.apps import BIN, clean_environment
from tests.support.programs import missing, program

_EVENT = TypeAdapter(Event)
_MODULES = BIN.parent / "node/node_modules"


def path(route):
    return f"/agui/{quote(route, safe='')}"


def body(thread=None, content="Hello", **fields):
    messages = [{"id": str(uuid.uuid4()), "role": "user", "content": content}]
    return {"threadId": thread or str(uuid.uuid4()), "runId": "r", "messages": messages, **fields}


class Events(list):
    def of(self, type):
        return [event for event in self if event["type"] == type]

    def joined(self, type):
        return "".join(event["delta"] for event in self.of(type))

    def activities(self, id):
        return [event["content"] for event in self.of("ACTIVITY_SNAPSHOT") if event["messageId"] == id]

    @property
    def types(self):
        return [event["type"] for event in self]

    def answers(self, **entry):
        return [{"interruptId": each["id"], **entry} for each in self[-1]["outcome"]["interrupts"]]


def read(response):
    """The events, which must be valid and must close all that they open."""
    assert response.status_code == 200, response.text
    assert b"\r" not in response.content and response.text.endswith("\n\n")
    frames = [frame for frame in response.text.split("\n\n") if frame.startswith("data: ")]
    events = Events(json.loads(frame.removeprefix("data: ")) for frame in frames)
    opened = set()
    for event in events:
        assert not _EVENT.validate_python(event).model_extra
        kind, _, step = event["type"].rpartition("_")
        key = kind, event.get("toolCallId") or event.get("messageId")
        if step in ("START", "CONTENT", "ARGS", "END"):
            assert (key in opened) == (step != "START"), event
            (opened.remove if step == "END" else opened.add)(key)
    assert not opened and events.types[0] == "RUN_STARTED"
    assert events.of("RUN_FINISHED") + events.of("RUN_ERROR") == events[-1:]
    return events


def run(server, route, *arguments, **fields):
    return read(server.http.post(path(route), json=body(*arguments, **fields)))


def official(server, route, thread, *turns, state=None, tools=()):
    """Each run's last event, and the client's messages after them all."""
    node = program("node")
    if not _MODULES.exists():
        missing("@ag-ui/client")
    url = str(server.http.base_url).rstrip("/") + path(route)
    script = {"modules": str(_MODULES), "url": url, "threadId": thread, "state": state or {}, "turns": turns}
    done = subprocess.run(
        [node, Path(__file__).with_name("client.mjs")],
        input=json.dumps({**script, "tools": tools}),
        env=clean_environment(),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")  # it warns there of whatever it strips or repairs
    printed = json.loads(done.stdout)
    return printed["ends"], printed["messages"]
