"""A scripted model on loopback. It speaks OpenAI's chat completions, and Anthropic's, Gemini's and Ollama's
streaming protocols.

A test gives it replies to play in order. With none left, it says "ok".

    model.plays(calls("lookup", order="A1"), says("It has shipped"))
"""

import itertools
import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_serial = itertools.count(1)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)  # (name, arguments as a dict or as raw text[, id])
    reasoning: str = ""
    status: int = 200
    error: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    hang_up_after: int | None = None  # this many frames
    finish: str | None = None
    ends_after: int | None = None  # this many frames, and then the body ends in good order
    pause: float = 0  # seconds between frames

    def words(self):
        return [" " * bool(index) + word for index, word in enumerate(self.text.split(" ")) if self.text]

    def raw_calls(self):
        for name, arguments, *id in self.calls:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            yield id[0] if id else f"call_{next(_serial)}", name, text


def says(text, **options):
    return Reply(text, **options)


def calls(tool, /, **arguments):
    return Reply(calls=[(tool, arguments)])


def fails(status, **options):
    return Reply(status=status, **options)


def _sse(data, event=None):
    return (f"event: {event}\n" if event else "") + f"data: {json.dumps(data)}\n\n"


def _openai(reply, request):
    head = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": request["model"]}
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": reply.reasoning}] if reply.reasoning else []
    deltas += [{"content": word} for word in reply.words()]
    for index, (id, name, text) in enumerate(reply.raw_calls()):
        first = {
            "index": index,
            "id": id,
            "type": "function",
            "function": {"name": name, "arguments": text[:3]},
        }
        deltas.append({"tool_calls": [first]})
        deltas.append({"tool_calls": [{"index": index, "function": {"name": "", "arguments": text[3:]}}]})
    for delta in deltas:
        yield _sse({**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
    finish = reply.finish or ("tool_calls" if reply.calls else "stop")
    usage = {"prompt_tokens": 5, "completion_tokens": 3, "total_tokens": 8}
    last = {"index": 0, "delta": {"content": ""}, "finish_reason": finish}
    yield _sse({**head, "choices": [last], "usage": usage, "x_groq": {"usage": usage}})
    yield "data: [DONE]\n\n"


def _openai_whole(reply, request):
    message = {"role": "assistant", "content": reply.text}
    if reply.calls:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": text}}
            for id, name, text in reply.raw_calls()
        ]
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return {"id": f"chatcmpl-{next(_serial)}", "model": request["model"], "choices": [choice]}


def _anthropic(reply, request):
    def event(kind, **fields):
        return _sse({"type": kind, **fields}, kind)

    usage = {"input_tokens": 5, "output_tokens": 3}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "usage": usage}
    yield event("message_start", message={**message, "model": request["model"]})
    blocks = []
    if reply.reasoning:
        thinking = {"type": "thinking", "thinking": "", "signature": ""}
        blocks.append((thinking, [{"type": "thinking_delta", "thinking": reply.reasoning}]))
    if reply.text:
        blocks.append(
            ({"type": "text", "text": ""}, [{"type": "text_delta", "text": w} for w in reply.words()])
        )
    for id, name, text in reply.raw_calls():
        pieces = [{"type": "input_json_delta", "partial_json": piece} for piece in (text[:3], text[3:])]
        blocks.append(({"type": "tool_use", "id": id, "name": name, "input": {}}, pieces))
    for index, (block, deltas) in enumerate(blocks):
        yield event("content_block_start", index=index, content_block=block)
        for delta in deltas:
            yield event("content_block_delta", index=index, delta=delta)
        yield event("content_block_stop", index=index)
    yield event(
        "message_delta", delta={"stop_reason": "tool_use" if reply.calls else "end_turn"}, usage=usage
    )
    yield event("message_stop")


def _gemini(reply, request):
    parts = [{"text": word} for word in reply.words()]
    parts += [
        {"functionCall": {"name": name, "args": json.loads(text)}} for _, name, text in reply.raw_calls()
    ]
    for part in parts:
        yield _sse({"candidates": [{"content": {"role": "model", "parts": [part]}}]})
    usage = {"promptTokenCount": 5, "candidatesTokenCount": 3, "totalTokenCount": 8}
    last = {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": "STOP"}
    yield _sse({"candidates": [last], "usageMetadata": usage})


def _ollama(reply, request):
    def line(done=False, **message):
        end = {"done_reason": "stop", "prompt_eval_count": 5, "eval_count": 3} if done else {}
        message = {"role": "assistant", "content": "", **message}
        return json.dumps({"model": request["model"], "message": message, "done": done, **end}) + "\n"

    for word in reply.words():
        yield line(content=word)
    for _, name, text in reply.raw_calls():
        yield line(tool_calls=[{"function": {"name": name, "arguments": json.loads(text)}}])
    yield line(done=True)


_PROTOCOLS = {"/chat/completions": _openai, "/messages": _anthropic, ":stream": _gemini, "/api/chat": _ollama}


def _is_sound(messages):
    """Like the real service, it refuses a history in which calls and results do not pair up."""
    waiting = []
    for message in messages:
        if message["role"] != "tool":
            if waiting:
                return False
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
        elif message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        else:
            return False
    return not waiting


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        protocol = next(each for path, each in _PROTOCOLS.items() if path in self.path)
        reply = self.server.next_reply(request)
        if protocol is _openai and not _is_sound(request["messages"]):
            reply = fails(400, error="tool calls and results do not pair up")
        if reply.status != 200:
            body = {"error": {"message": reply.error, "code": reply.status}}
            self._send(reply, "application/json", [json.dumps(body)])
        elif protocol is _openai and not request.get("stream"):
            self._send(reply, "application/json", [json.dumps(_openai_whole(reply, request))])
        else:
            self._send(reply, "text/event-stream", list(protocol(reply, request))[: reply.ends_after])

    def _send(self, reply, content_type, frames):
        self.send_response(reply.status)
        length = len("".join(frames).encode())
        for name, value in {"content-type": content_type, "content-length": length, **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for frame in frames[: reply.hang_up_after]:
            self.wfile.write(frame.encode())
            if reply.pause:
                time.sleep(reply.pause)
        self.close_connection = reply.hang_up_after is not None

    def handle(self):
        try:
            super().handle()
        except ConnectionError:  # the server under test was killed
            self.close_connection = True

    def log_message(self, *arguments):
        pass


class Model(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": "sk-scripted-model"}
        self.plays()

    def plays(self, *replies, **by_first_message):
        """Starts a new script, and forgets the earlier requests.

        Conversations that run side by side get a script each, named by their first user message.
        """
        self.replies = deque(replies)
        self.scripts = {text: deque(each) for text, each in by_first_message.items()}
        self.requests = []

    def next_reply(self, request):
        said = (each["content"] for each in request.get("messages", ()) if each["role"] == "user")
        script = self.scripts.get(str(next(said, "")), self.replies)
        return script.popleft() if script else says("ok")

    def offered(self, index=0):
        return [tool["function"]["name"] for tool in self.requests[index].get("tools", ())]

    def instructions(self, index=0):
        roles = ("system", "developer")
        return "\n".join(
            each["content"] for each in self.requests[index]["messages"] if each["role"] in roles
        )

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
