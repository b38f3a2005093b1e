"""A model for load: it calls the tool after a user's message, and answers after the tool's.

It is a process of its own, and its two responses are made once, so it takes little from the server's CPU.
"""

import asyncio
import json
import re
from typing import Any

import uvloop

from .turn import TOKENS

_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


def _response(deltas: list[dict[str, Any]], finish: str) -> bytes:
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "gpt-5-mini"}
    chunks = [{**head, "choices": [{"index": 0, "delta": each}]} for each in ({"role": "assistant"}, *deltas)]
    usage = {"prompt_tokens": 5, "completion_tokens": 3, "total_tokens": 8}
    chunks.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}], "usage": usage})
    body = "".join(f"data: {each}\n\n" for each in (*map(json.dumps, chunks), "[DONE]"))
    headers = f"content-type: text/event-stream\r\ncontent-length: {len(body)}"
    return f"HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}".encode()


_FUNCTION = {"name": "track", "arguments": '{"parcel": "P7"}'}
_CALL = {"index": 0, "id": "call_1", "type": "function", "function": _FUNCTION}
_AFTER = {
    "user": _response([{"tool_calls": [_CALL]}], "tool_calls"),
    "tool": _response([{"content": " soon"}] * TOKENS, "stop"),
}


async def _read_body(reader: asyncio.StreamReader) -> bytes:
    length = _LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
    return await reader.readexactly(int(length[1]) if length else 0)


async def _answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while True:
            writer.write(_AFTER[json.loads(await _read_body(reader))["messages"][-1]["role"]])
    except (asyncio.IncompleteReadError, ConnectionError):
        writer.close()


async def _serve() -> None:
    server = await asyncio.start_server(_answer, "127.0.0.1", 0, backlog=1024)
    print(f"Listening on http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(_serve())
