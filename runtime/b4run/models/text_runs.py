"""Sends an answer's tokens to its viewers straight from the provider's event stream.

An SDK and LangChain make several objects for each token, and hold 3 KB of them until the answer ends. So
when events differ only in their text, the first takes that usual way, and the others follow it as one event
when the run of them ends. The answer, and whatever wraps the SDK, thus still get all of the text.
"""

import json
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from httpx2 import AsyncByteStream, Response
from pydantic_core import from_json

from .reply import Reply, unwatched_reply

_LONGEST_FRAME = 4096  # a longer one is no token, and is not worth parsing twice
_CHAT_FIELDS = ("content", "reasoning_content", "reasoning")
_CLAUDE_FIELDS = {"text_delta": "text", "thinking_delta": "thinking"}
_RESPONSES_TYPES = ("response.output_text.delta", "response.reasoning_summary_text.delta")


async def join_text_runs(response: Response) -> None:
    """A response hook, for the HTTP client of an SDK."""
    reply, headers = unwatched_reply.get(), response.headers
    if not (reply and response.is_success and isinstance(response.stream, AsyncByteStream)):
        return
    if headers.get("content-type", "").startswith("text/event-stream") and "content-encoding" not in headers:
        response.stream = _JoinedStream(response.stream, reply)


@dataclass(slots=True)
class _Token:
    """An event that carries a piece of text, and nothing else that adds up."""

    head: bytes  # the frame, up to its data
    event: dict[str, Any]  # without the text
    holder: dict[str, Any]  # the part of the event that had it
    name: str
    text: str
    followers: list[str] = field(default_factory=list)

    def frame_of_followers(self) -> bytes:
        self.holder[self.name] = "".join(self.followers)
        return b"%bdata: %b\n\n" % (self.head, json.dumps(self.event).encode())


class _JoinedStream(AsyncByteStream):
    def __init__(self, stream: AsyncByteStream, reply: Reply) -> None:
        self._stream = stream
        self._reply = reply

    def __getattr__(self, name: str) -> Any:
        """httpx keeps the response's elapsed time on its stream."""
        return getattr(self._stream, name)

    async def aclose(self) -> None:
        await self._stream.aclose()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Nothing reads ahead, so the reply has had all that was yielded by the time that this goes on."""
        reply, source, rest = self._reply, aiter(self._stream), bytearray()
        first: _Token | None = None
        try:
            async for data in source:
                rest += data
                if b"\r" in data:  # such line ends are rare, and are left to the SDK
                    break
                if (end := rest.rfind(b"\n\n", -len(data) - 1)) < 0:
                    continue
                frames = bytes(rest[:end]).split(b"\n\n")
                del rest[: end + 2]
                for frame in frames:
                    token = _read_token(frame)
                    if first and token and (token.event, token.head) == (first.event, first.head):
                        reply.send_ahead(token.text)
                        first.followers.append(token.text)
                        continue
                    if first and first.followers:
                        yield first.frame_of_followers()
                    yield frame + b"\n\n"
                    first = token if token and token.text == reply.last_piece else None
            if first and first.followers:
                yield first.frame_of_followers()
            yield bytes(rest)
            async for data in source:
                yield data
        finally:
            if isinstance(source, AsyncGenerator):
                await source.aclose()


def _read_token(frame: bytes) -> _Token | None:
    if len(frame) > _LONGEST_FRAME:
        return None
    head, _, data = frame.partition(b"data: ")
    try:
        event = from_json(data)
        holder, name = _find_text(event)
        text = holder[name]
    except (ValueError, LookupError, TypeError, AttributeError):
        return None
    if not (text and isinstance(text, str)):
        return None
    holder[name] = True  # so that a text's events differ from its reasoning's
    event.pop("obfuscation", None)  # OpenAI's random padding
    if "sequence_number" in event:
        event["sequence_number"] = 0
    return _Token(head, event, holder, name, text)


def _find_text(event: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Raises if the event is of another kind, or of a shape that is not known."""
    if "choices" in event:
        (choice,) = event["choices"]
        if event.get("usage") or choice.get("finish_reason") or choice.get("logprobs"):
            raise LookupError
        delta = choice["delta"]
        (name,) = [name for name, value in delta.items() if value and name != "role"]
        if name in _CHAT_FIELDS:
            return delta, name
    elif event["type"] == "content_block_delta":
        return event["delta"], _CLAUDE_FIELDS[event["delta"]["type"]]
    elif event["type"] in _RESPONSES_TYPES and not event.get("logprobs"):
        return event, "delta"
    raise LookupError
