"""The conformance conversation. Each step is a turn or two on one thread, through a built bundle."""

import base64
import struct
import zlib

from tests.support.server import messages, user

CHAT, FORMATTED = "/chat#agent", "/formatted#agent"
TOOL = '''
    def locker_number(city: str) -> str:
        """Look up the number of our locker in a city."""
        return {"paris": "4817", "oslo": "2093"}.get(city.strip().lower(), "There is no locker there.")
'''
_ROUTE = """{preamble}
from pydantic import BaseModel
from b4run import Agent

class Locker(BaseModel):
    city: str
    number: int

agent = Agent(model={model!r}, system_prompt="Answer briefly.", {options})
"""


def files(model, options="", preamble=""):
    return {
        "src/tools/locker_number.py": TOOL,
        "src/app/chat/index.py": _ROUTE.format(model=model, options=options, preamble=preamble),
        "src/app/formatted/index.py": _ROUTE.format(
            model=model, options=f"response_format=Locker, {options}", preamble=preamble
        ),
    }


def turn(server, thread, content, route=CHAT):
    events = server.stream(route, user(content), thread)
    assert "messages" in events.output, f"{events.output}\n{server.log}"
    return events


def said(events):
    return "".join(events.named("chunk"))


def text(server, thread):
    events = turn(server, thread, "My name is Ingrid. Greet me by name.")
    assert "ingrid" in said(events).lower()
    assert all(each["usage_metadata"]["output_tokens"] > 0 for each in events.named("usage"))
    assert events.named("usage")


def tool(server, thread):
    events = turn(server, thread, "What is the locker number in Paris?")
    assert [each["content"] for each in events.results] == ["4817"]
    assert "4817" in said(events)


def parallel_tools(server, thread):
    events = turn(server, thread, "Look up Oslo's and Lima's lockers, with both calls at once.")
    assert sorted(each["content"] for each in events.results) == ["2093", "There is no locker there."]
    asking = [each["tool_calls"] for each in messages(events.output, "AIMessage") if each.get("tool_calls")]
    assert len(asking[-1]) == 2
    assert "2093" in said(events)


def structured_output(server, thread):
    """On a thread of its own, since it is another route. Its tool must not be shut out by the format."""
    for city, number in (("Paris", 4817), ("Oslo", 2093)):
        events = turn(server, f"{thread}-formatted", f"Look up our locker in {city}.", FORMATTED)
        assert events.output["structured_response"] == {"city": city, "number": number}


def image(server, thread):
    picture = {"type": "image", "base64": base64.b64encode(_red_png()).decode(), "mime_type": "image/png"}
    events = turn(server, thread, [{"type": "text", "text": "Name this image's colour."}, picture])
    assert "red" in said(events).lower().replace(".", " ").replace("*", " ").split()


def second_turn(server, thread):
    assert "ingrid" in said(turn(server, thread, "What is my name?")).lower()


def cancel(server, thread):
    with server.streaming(CHAT, user("Count from 1 to 500 in words, and leave none out."), thread) as events:
        assert "chunk" in (name for name, _ in events)
        assert server.http.post(f"/threads/{thread}/cancel").json()["status"] == "interrupted"
        assert [*events][-1] == ("done", {"output": {"cancelled": True}, "outcome": "cancelled"})
    assert said(turn(server, thread, "Never mind. Say goodbye."))


STEPS = (text, tool, parallel_tools, structured_output, image, second_turn, cancel)


def _red_png(size=64):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", size, size, 8, 2, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\xff\0\0" * size) * size)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", pixels) + chunk(b"IEND", b"")
