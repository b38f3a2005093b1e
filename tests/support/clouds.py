"""The scripted model behind the addresses and the sign-in of Azure OpenAI, Bedrock and Vertex AI.

Each refuses a request that lacks its made-up credential. Bedrock's answers are in AWS's event stream format.
"""

import json
import re
import struct
from urllib.parse import parse_qs, urlsplit
from zlib import crc32

from tests.support.model import Model, Reply
from tests.support.model.server import _Handler

AZURE_KEY, AZURE_TOKEN = "made-up-azure-key", "made-up-entra-token"
AWS_KEY_ID, AWS_SECRET = "AKIDMADEUP", "made-up-aws-secret"
GOOGLE_TOKEN = "made-up-google-token"
# Keeps the SDKs from asking a cloud's metadata service for credentials, and from reading this machine's.
NO_AMBIENT_CREDENTIALS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/nonexistent",
    "AWS_SHARED_CREDENTIALS_FILE": "/nonexistent",
    "CLOUDSDK_CONFIG": "/nonexistent",
    "NO_GCE_CHECK": "true",
}
_METADATA = {"usage": {"inputTokens": 5, "outputTokens": 3, "totalTokens": 8}, "metrics": {"latencyMs": 1}}
_AWS_ERRORS = {
    400: "ValidationException",
    403: "AccessDeniedException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


def _frame(payload, **headers):
    """Two lengths and their checksum, the headers, the payload, and a checksum of it all."""
    head = b""
    for name, value in {**headers, "content_type": "application/json"}.items():
        name = f":{name.replace('_', '-')}".encode()
        head += bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value.encode()  # 7 is text
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(head) + len(body), len(head))
    message = lengths + struct.pack(">I", crc32(lengths)) + head + body
    return message + struct.pack(">I", crc32(message))


def breaks_off(exception, message="scripted failure"):
    """A Bedrock answer that starts well, and then carries an exception such as `throttlingException`."""
    return Reply(finish=exception, error=message)


def _converse_stream(reply):
    def event(kind, **payload):
        return _frame(payload, message_type="event", event_type=kind)

    yield event("messageStart", role="assistant")
    if (reply.finish or "").endswith("Exception"):
        yield _frame({"message": reply.error}, message_type="exception", exception_type=reply.finish)
        return
    for word in reply.words():
        yield event("contentBlockDelta", contentBlockIndex=0, delta={"text": word})
    if reply.text:
        yield event("contentBlockStop", contentBlockIndex=0)
    for index, (id, name, text) in enumerate(reply.raw_calls(), bool(reply.text)):
        yield event(
            "contentBlockStart", contentBlockIndex=index, start={"toolUse": {"toolUseId": id, "name": name}}
        )
        for piece in (text[:3], text[3:]):
            yield event("contentBlockDelta", contentBlockIndex=index, delta={"toolUse": {"input": piece}})
        yield event("contentBlockStop", contentBlockIndex=index)
    yield event("messageStop", stopReason=_stop_reason(reply))
    yield event("metadata", **_METADATA)


def _converse(reply):
    """LangChain does not stream a model that it does not know."""
    blocks = [{"text": reply.text}] if reply.text else []
    for id, name, text in reply.raw_calls():
        blocks.append({"toolUse": {"toolUseId": id, "name": name, "input": json.loads(text)}})
    message = {"role": "assistant", "content": blocks}
    return {"output": {"message": message}, "stopReason": _stop_reason(reply), **_METADATA}


def _stop_reason(reply):
    return reply.finish or ("tool_use" if reply.calls else "end_turn")


def _converse_fault(request):
    waiting, roles = set(), [each["role"] for each in request["messages"]]
    if roles != [("user", "assistant")[index % 2] for index in range(len(roles))]:
        return "the roles must alternate, from the user's"
    for message in request["messages"]:
        blocks = message["content"]
        if not blocks or any(not each.get("text", "x").strip() for each in blocks):
            return "a message or a text block is blank"
        if waiting != {each["toolResult"]["toolUseId"] for each in blocks if "toolResult" in each}:
            return "tool calls and results do not pair up"
        waiting = {each["toolUse"]["toolUseId"] for each in blocks if "toolUse" in each}
        if waiting and "toolConfig" not in request:
            return "toolUse blocks need a toolConfig"
    return None


class _CloudHandler(_Handler):
    def do_POST(self):
        url, signed = urlsplit(self.path), self.headers.get("authorization", "")
        self.server.seen.append((self.path, self.headers))
        if url.path.startswith("/model/"):
            return self._bedrock(f"Credential={AWS_KEY_ID}/" in signed)
        if url.path.startswith("/openai/"):
            is_known = self.headers.get("api-key") == AZURE_KEY or signed == f"Bearer {AZURE_TOKEN}"
            is_found = "api-version" in parse_qs(url.query)
        else:
            is_known = signed == f"Bearer {GOOGLE_TOKEN}"
            is_found = re.match(r"/v1\w*/projects/[^/]+/locations/[^/]+/publishers/google/models/", url.path)
        if (is_known and is_found) or not self.server.checks_keys:
            return super().do_POST()
        self._read()
        status = 404 if is_known else 401
        self._answer(status, json.dumps({"error": {"code": status, "message": "refused"}}).encode())

    def _bedrock(self, is_known):
        request = json.loads(self._read())
        self.server.requests.append(request)
        reply = self.server.replies.popleft() if self.server.replies else Reply("ok")
        if not is_known:
            reply = Reply(status=403, error="the credentials are not known")
        elif fault := _converse_fault(request):
            reply = Reply(status=400, error=fault)
        if reply.status == 200 and self.path.endswith("/converse"):
            self._answer(200, json.dumps(_converse(reply)).encode())
        elif reply.status == 200:
            frames = [*_converse_stream(reply)][: reply.ends_after]
            self._answer(200, b"".join(frames), {"content-type": "application/vnd.amazon.eventstream"})
        else:
            kind = {"x-amzn-errortype": _AWS_ERRORS[reply.status]}
            self._answer(reply.status, json.dumps({"message": reply.error}).encode(), kind)

    def _read(self):
        return self.rfile.read(int(self.headers["content-length"]))

    def _answer(self, status, body, headers=None):
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": len(body)}
        for name, value in (usual | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Clouds(Model):
    """Without `checks_keys` it is the usual scripted model, and speaks Bedrock's protocol too."""

    def __init__(self, checks_keys=True):
        super().__init__()
        self.checks_keys = checks_keys
        self.RequestHandlerClass = _CloudHandler

    def plays(self, *replies):
        super().plays(*replies)
        self.seen = []  # each request's path and headers

    @property
    def environment(self):
        """Tests give Google's token in code, because with a file its SDK would sign in at Google."""
        return {
            **NO_AMBIENT_CREDENTIALS,
            "AZURE_OPENAI_ENDPOINT": self.url,
            "AZURE_OPENAI_API_KEY": AZURE_KEY,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": "eu-west-1",
            "AWS_ACCESS_KEY_ID": AWS_KEY_ID,
            "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
            "GOOGLE_CLOUD_PROJECT": "made-up-project",
        }
