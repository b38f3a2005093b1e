"""The guide of `b4c add slack`, built and run against a stand-in for Slack."""

import base64
import hmac
import json
import socket
import time
from urllib.parse import urlencode

import jwt

from tests.cli.test_guides import files
from tests.support.apps import agent
from tests.support.model import calls, says
from tests.support.receiver import Receiver
from tests.support.server import Server, until, user

ENV = {
    "JWT_SECRET": "thirty-two bytes or more, for this test alone",
    "WEBHOOK_SECRET": "whsec_" + base64.b64encode(b"made up for this test alone").decode(),
    "SLACK_BOT_TOKEN": "made-up",
    "SLACK_SIGNING_SECRET": "also-made-up",
    "SLACK_CHANNEL": "C1",
}
NEEDS = {"/chat.postMessage": "text", "/chat.postEphemeral": "user", "/chat.update": "ts"}


def slacks_refusal(path, headers, message):
    blocks = message.get("blocks", [])
    buttons = [each for block in blocks for each in block.get("elements", ())]
    faults = {
        "invalid_auth": headers["authorization"] != "Bearer made-up",
        "invalid_arguments": NEEDS.get(path) not in message or "json" not in headers["content-type"],
        "channel_not_found": message.get("channel") != "C1",
        "invalid_blocks": any(not 0 < len(each["text"]["text"]) <= 3000 for each in blocks if "text" in each)
        or any(len(each["value"]) > 2000 or each["text"]["type"] != "plain_text" for each in buttons)
        or len({each["action_id"] for each in buttons}) < len(buttons),
    }
    return next((name for name, is_so in faults.items() if is_so), None)


def test_an_approval_is_posted_and_only_an_approvers_click_answers_it(make_app, model):
    posts = []

    def respond(path, headers, body):
        if not (error := slacks_refusal(path, headers, message := json.loads(body))):
            posts.append((path, message))
        return 200, json.dumps({"ok": not error, "error": error}).encode()

    def click(member, secret="also-made-up", age=0):
        action = message["blocks"][1]["elements"][0]
        payload = {"user": {"id": member}, "actions": [action], "message": {**message, "ts": "1.2"}}
        body, sent = urlencode({"payload": json.dumps(payload)}), str(int(time.time()) - age)
        signature = hmac.new(secret.encode(), f"v0:{sent}:{body}".encode(), "sha256").hexdigest()
        headers = {"x-slack-request-timestamp": sent, "x-slack-signature": f"v0={signature}"}
        return server.http.post("/slack/clicked", content=body, headers=headers).status_code

    def next_post():
        until(lambda: posts)
        return posts.pop()

    app = make_app(
        {
            **files("slack"),
            "src/app/a/index.py": agent('tools={"approve": [{"tool": "pay", "by": ["manager"]}]}'),
            "src/tools/pay.py": 'def pay(note: str) -> str:\n    """Pays."""\n    return "paid"\n',
        }
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    env = {**ENV, **model.env, "APP_URL": f"http://127.0.0.1:{port}"}
    with (
        Receiver(respond) as slack,
        Server(app.build(), {**env, "SLACK_API_URL": slack.url}, ("server.py", "--port", port)) as server,
    ):
        token = jwt.encode({"sub": "ann", "exp": int(time.time()) + 600}, ENV["JWT_SECRET"])
        server.http.headers["authorization"] = f"Bearer {token}"
        model.plays(calls("pay", note="<!channel>"), says("Paid"))
        server.wait("/a#agent", user(), "t")
        _, message = next_post()
        shown = message["blocks"][0]["text"]
        assert (shown["type"], shown["text"]) == ("plain_text", 'ann asks for pay: {"note": "<!channel>"}')
        assert server.http.post("/slack/paused", json={}).status_code == 401
        assert click("U012MEG", secret="forged") == click("U012MEG", age=400) == 401
        for member in ("U999", "U034LEO"):
            assert (click(member), next_post()[0]) == (200, "/chat.postEphemeral")
        assert (click("U012MEG"), next_post()[0]) == (200, "/chat.update")
        [answered] = server.http.get("/threads/t/approvals").json()["approvals"]
        assert (answered["answered_by"], answered["payload"]) == ("meg", "once")
        until(lambda: server.http.get("/threads/t").json()["status"] == "idle")

        model.plays(calls("pay", note="long " * 1000))
        server.wait("/a#agent", user(), "u")
        assert [each["type"] for each in next_post()[1]["blocks"]] == ["section"]
