"""The HTTP server, and the script that it plays."""

import json
import threading
import time
from collections import deque
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .anthropic import Anthropic
from .chat import chat
from .gemini import Gemini
from .ollama import Ollama
from .protocol import Refused, count_tokens
from .replies import fails, says
from .responses import Responses

_PROTOCOLS = {
    "/chat/completions": chat,
    "/responses": Responses,
    "/messages": Anthropic,
    ":streamGenerateContent": Gemini,
    ":generateContent": Gemini,
    "/api/chat": Ollama,
}


class _Request(dict):
    """A request's body. `protocol` has its path and headers."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        length = int(self.headers["content-length"])
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionError
        request = _Request(json.loads(body))
        speaker = next(each for path, each in _PROTOCOLS.items() if path in self.path)
        protocol = request.protocol = speaker(self.path, self.headers, request)
        self.server.requests.append(request)
        reply = self._reply(protocol)
        if reply.status != 200:
            body = protocol.error(reply.status, reply.error) if reply.body is None else reply.body
            self._send(reply, "application/json", [body if isinstance(body, str) else json.dumps(body)])
        elif protocol.streams:
            self._send(reply, "text/event-stream", list(protocol.frames(reply))[: reply.ends_after])
        else:
            self._send(reply, "application/json", [json.dumps(protocol.whole(reply))])

    def _reply(self, protocol):
        model, reply = self.server, None
        try:
            protocol.check()
            if model.window and (tokens := count_tokens(protocol.request)) > model.window:
                model.overflows += 1
                if refusal := protocol.too_long(tokens, model.window):
                    raise refusal
            reply = model.next_reply(protocol.request)
            protocol.check_prompt(reply)
        except Refused as refused:
            if reply is None:
                model.refusals.append(str(refused))
            return fails(refused.status, body=protocol.error(refused.status, str(refused), **refused.details))
        return reply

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
    """`window` is the most tokens that a request may hold. It is None, for no limit, until a test sets it."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"OPENAI_BASE_URL": f"{self.url}/v1", "OPENAI_API_KEY": "sk-scripted-model"}
        self.window = None
        self.plays()

    def plays(self, *replies, **by_first_message):
        """Starts a new script, and forgets the earlier requests and refusals.

        Conversations that run side by side get a script each, named by their first user message.
        """
        self.replies = deque(replies)
        self.scripts = {text: deque(each) for text, each in by_first_message.items()}
        self.requests = []
        self.refusals = []
        self.overflows = 0  # how many of the refusals were for the window

    def next_reply(self, request):
        script = self.scripts.get(next(iter(request.protocol.said("user")), ""), self.replies)
        return script.popleft() if script else says("ok")

    def offered(self, index=0):
        return self.requests[index].protocol.offered()

    def instructions(self, index=0):
        return "\n".join(self.requests[index].protocol.said("system", "developer"))

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()
