"""The scripted model behind the addresses and the sign-in of Azure OpenAI, Bedrock and Vertex AI.

Each refuses a request that lacks its made-up credential. Bedrock's answers are in AWS's event stream format.
"""

import json
import re
import struct
from urllib.parse import parse_qs, urlsplit
from zlib import crc32

from tests.support.model import Model, Reply, _Handler

AZURE_KEY, AZURE_TOKEN = "made-up-azure-key", "made-up-entra-token"
AWS_KEY_ID, AWS_SECRET, BEDROCK_KEY = "AKIDMADEUP", "made-up-aws-secret", "made-up-bedrock-key"
GOOGLE_TOKEN = "made-up-google-token"
# Keeps the SDKs from asking a cloud's metadata service for credentials, and from reading this machine's.
NO_AMBIENT_CREDENTIALS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": "/nonexistent",
    "AWS_SHARED_CREDENTIALS_FILE": "/nonexistent",
    "CLOUDSDK_CONFIG": "/nonexistent",
    "NO_GCE_CHECK": "true",
}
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
    yield event("messageStop", stopReason=reply.finish or ("tool_use" if reply.calls else "end_turn"))
    usage = {"inputTokens": 5, "outputTokens": 3, "totalTokens": 8}
    yield event("metadata", usage=usage, metrics={"latencyMs": 1})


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
        if url.path == "/token":  # where Google's SDK trades a service account's signature for a token
            self._read()
            return self._answer(200, json.dumps({"access_token": GOOGLE_TOKEN, "expires_in": 3600}).encode())
        self.server.seen.append((self.path, self.headers))
        if url.path.startswith("/model/"):
            return self._bedrock(f"Credential={AWS_KEY_ID}/" in signed or signed == f"Bearer {BEDROCK_KEY}")
        if url.path.startswith("/openai/"):
            is_known = self.headers.get("api-key") == AZURE_KEY or signed == f"Bearer {AZURE_TOKEN}"
            is_found = "api-version" in parse_qs(url.query)
        else:
            is_known = signed == f"Bearer {GOOGLE_TOKEN}"
            is_found = re.match(r"/v1\w*/projects/[^/]+/locations/[^/]+/publishers/google/models/", url.path)
        if is_known and is_found:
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
        if reply.status == 200:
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
    def __init__(self):
        super().__init__()
        self.RequestHandlerClass = _CloudHandler

    def plays(self, *replies):
        super().plays(*replies)
        self.seen = []  # each request's path and headers

    def environment(self, folder):
        """Credentials for all three, as a deployment holds them. Google's file is written to `folder`."""
        from cryptography.hazmat.primitives import serialization
        from cryptography.hazmat.primitives.asymmetric import rsa

        key = rsa.generate_private_key(65537, 2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        account = {
            "type": "service_account",
            "project_id": "made-up-project",
            "client_email": "agent@example.test",
            "private_key": key.decode(),
            "token_uri": f"{self.url}/token",
        }
        (folder / "account.json").write_text(json.dumps(account))
        return {
            **NO_AMBIENT_CREDENTIALS,
            "AZURE_OPENAI_ENDPOINT": self.url,
            "AZURE_OPENAI_API_KEY": AZURE_KEY,
            "AWS_ENDPOINT_URL": self.url,
            "AWS_REGION": "eu-west-1",
            "AWS_ACCESS_KEY_ID": AWS_KEY_ID,
            "AWS_SECRET_ACCESS_KEY": AWS_SECRET,
            "GOOGLE_APPLICATION_CREDENTIALS": str(folder / "account.json"),
            "GOOGLE_CLOUD_PROJECT": "made-up-project",
        }
