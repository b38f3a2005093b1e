"""Callers of a test app, who sign in with the header `x-user: name` or `x-user: name,role`."""

from tests.support.server import Events, read_events, until

AUTH = """
    from b4run import Config, Principal

    def auth(request):
        name, *roles = request.headers.get("x-user", "").split(",")
        return Principal(name, roles) if name else None

    config = Config(auth=auth, {options})
"""
# It appends a line to the file `MARKS` for each call, with whom the call ran as.
REFUND = '''
    import asyncio, os
    from pathlib import Path
    from langgraph.types import interrupt
    from b4run import ToolContext

    async def refund(cents: int, ctx: ToolContext, note: str = "", slow: bool = False) -> str:
        """Refund the customer."""
        if note == "ask":
            interrupt("How?")
        marks = Path(os.environ["MARKS"], ctx.thread_id)
        who = ctx.principal.id if ctx.principal else None
        with marks.open("a") as file:
            print(who, cents, *filter(None, [ctx.middleware.get("seat")]), file=file)
        while slow and not marks.with_suffix(".go").exists():
            await asyncio.sleep(0.02)
        return f"Refunded {cents}."
'''


def refunds(server, thread):
    path = server.marks / thread
    return path.read_text().splitlines() if path.exists() else []


class Person:
    def __init__(self, server, name=None, **headers):
        self.server = server
        self.headers = {name.replace("_", "-"): value for name, value in headers.items()}
        self.headers |= {"x-user": name} if name else {}

    def send(self, method, path, body=None):
        return self.server.http.request(method, path, json=body, headers=self.headers)

    def get(self, path):
        return self.send("GET", path)

    def post(self, path, **body):
        return self.send("POST", path, body)

    def run(self, route, thread, input=None, **more):
        return self.post(f"/threads/{thread}/runs/wait", route=route, input=input, **more)

    def prompts(self, thread):
        return self.get(f"/threads/{thread}/pending_interrupts").json()["interrupts"]

    def resume(self, thread, *payloads):
        """`None` cancels a prompt."""
        entries = [
            {"interruptId": prompt["interruptId"]}
            | ({"status": "cancelled"} if payload is None else {"status": "resolved", "payload": payload})
            for prompt, payload in zip(self.prompts(thread), payloads, strict=True)
        ]
        return self.post(f"/threads/{thread}/resume", route="any", resume=entries)

    def inbox(self, thread):
        return [each for each in self.get("/b4/approvals").json()["approvals"] if each["thread_id"] == thread]

    def answer(self, prompt, payload):
        return self.post(f"/b4/approvals/{prompt['interruptId']}", payload=payload)

    def own_threads(self):
        return {each["thread_id"] for each in self.post("/threads/search").json()}

    def settled(self, thread):
        """The thread's messages, once its run has ended."""
        until(lambda: self.get(f"/threads/{thread}").json()["status"] == "idle")
        return [each["kwargs"] for each in self.get(f"/threads/{thread}/state").json()["values"]["messages"]]


def events(response):
    assert response.status_code == 200, response.text
    return Events(read_events(response.iter_lines()))
