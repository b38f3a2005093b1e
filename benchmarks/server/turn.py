"""The turn that every server is given: a tool call, and then a streamed answer of 50 tokens."""

import time
import uuid
from collections.abc import Callable
from typing import Any, NamedTuple

import httpx

from tests.support.model import Model, Reply, calls, says
from tests.support.server import read_events, user

TOKENS = 50
_QUESTION = "Where is parcel P7?"
_INPUT = user(_QUESTION)


class Wire(NamedTuple):
    """How a server is asked for the turn, and how it streams it."""

    body: dict[str, Any]
    token: Callable[[str, Any], str]  # the text in an event, if it has any

    def is_whole(self, events: list[tuple[str, Any]]) -> bool:
        """Whether each token came as an event of its own, the tool answered, and nothing failed."""
        tokens = [text.strip() for event in events if (text := self.token(*event))]
        others = [(name, data) for name, data in events if not self.token(name, data)]
        failed = any(name == "error" or "error" in (data or ()) for name, data in others)
        answered = any("in the van" in str(data) for _, data in others)
        return tokens == ["soon"] * TOKENS and answered and not failed


def _chunk(name: str, data: Any) -> str:
    return data if name == "chunk" else ""


def _message_chunk(name: str, data: Any) -> str:
    return data[0]["content"] if name == "messages" and data[0]["type"] == "AIMessageChunk" else ""


B4C_WIRE = Wire({"route": "/parcels#agent", "input": _INPUT}, _chunk)
B4C_RUN_ONLY_WIRE = Wire({**B4C_WIRE.body, "messages": "new"}, _chunk)
BY_HAND_WIRE = Wire({"route": "parcels", "input": _INPUT}, _chunk)
# The others end with the thread's state. `values` would send it after every step, so it is not asked for.
LANGGRAPH_WIRE = Wire(
    {"assistant_id": "parcels", "input": _INPUT, "stream_mode": "messages-tuple", "if_not_exists": "create"},
    _message_chunk,
)


class Courier(Model):
    """The model's side of the turn. It writes each token separately, `pause` seconds apart."""

    pause = 0.0
    last_request: Any = None

    @property
    def anthropic_env(self) -> dict[str, str]:
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": "sk-scripted-model"}

    def next_reply(self, request: Any) -> Reply:
        self.requests.clear()
        self.last_request = request
        if _QUESTION in str(request["messages"][-1]):
            return calls("track", parcel="P7")
        return says(" ".join(["soon"] * TOKENS), pause=self.pause)

    @property
    def turns_seen(self) -> int:
        """How long the last turn's thread was, by the history that the server sent."""
        return sum(each["role"] == "user" for each in self.last_request["messages"])


def stream_path(thread: str | None = None) -> str:
    return f"/threads/{thread or uuid.uuid4()}/runs/stream"


def take_turn(http: httpx.Client, wire: Wire, thread: str | None = None) -> float:
    """The seconds to its first token. It is on a new thread, unless one is named."""
    started, first, events = time.perf_counter(), 0.0, []
    with http.stream("POST", stream_path(thread), json=wire.body) as response:
        assert response.status_code == 200, response.read()
        for event in read_events(response.iter_lines()):
            if not first and wire.token(*event):
                first = time.perf_counter() - started
            events.append(event)
    assert wire.is_whole(events), events[-3:]
    return first
