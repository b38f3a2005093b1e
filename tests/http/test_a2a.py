"""A2A, through the official client against a built server."""

import asyncio
import base64
import contextlib
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from a2a import types
from a2a.client import ClientConfig, create_client
from a2a.client.errors import A2AClientError
from a2a.utils import errors
from google.protobuf.json_format import MessageToDict, ParseDict

from tests.support.apps import agent
from tests.support.model import Reply, calls
from tests.support.server import Server, refusal, until
from tests.users.people import AUTH, REFUND, Person, refunds

EXPOSE = '\nexpose = ["a2a"]\n'
CARD = "/.well-known/agent-card.json"
FILES = {
    "b4_config.py": AUTH.format(options='server={"max_body_bytes": 100_000}'),
    "src/tools/refund.py": REFUND,
    "src/app/desk/index.py": agent('description="Helps.", tools={"approve": ["refund"]}') + EXPOSE,
    "src/app/strict/index.py": agent('tools={"approve": [{"tool": "refund", "by": ["manager"]}]}') + EXPOSE,
    "src/app/shop/[tenant]/index.py": agent() + EXPOSE,
    "src/app/shop/[tenant]/tools/report.py": """
        from b4run import ToolContext

        async def report(ctx: ToolContext) -> str:
            await ctx.files.write("the report.txt", b"%d bytes" % len(await ctx.files.read("scan.png")))
            return "Written."
    """,
    "src/app/hidden/index.py": agent(),
    "src/app/repeat/index.py": """
        from pydantic import BaseModel

        expose = ["a2a"]

        class Order(BaseModel):
            times: int

        def workflow(order: Order) -> dict:
            if order.times < 0:
                raise ValueError("a private detail")
            return {"text": "x" * order.times}
    """,
    "src/app/ask/index.py": """
        from typing import TypedDict
        from langgraph.graph import START, StateGraph
        from langgraph.types import interrupt

        expose = ["a2a"]

        class State(TypedDict, total=False):
            item: str
            size: object

        graph = StateGraph(State).add_node("ask", lambda _: {"size": interrupt("Which size?")})
        graph.add_edge(START, "ask")
    """,
}


@pytest.fixture(scope="module")
def server(bundle, scripted, tmp_path_factory):
    marks = tmp_path_factory.mktemp("marks")
    with Server(bundle, scripted.env | {"MARKS": str(marks)}) as running:
        running.marks = marks
        yield running


class Peer:
    """Another agent, which finds ours by its card. It gives and takes the protocol's JSON."""

    def __init__(self, server, name, user="ann", prefix="", **headers):
        self.url, self.headers = f"{server.http.base_url}{prefix}/a2a/{name}", {"x-user": user, **headers}

    def call(self, method, request, streaming=False, on_event=lambda event: None):
        async def use():
            async with httpx.AsyncClient(headers=self.headers, trust_env=False, timeout=60) as http:
                config = ClientConfig(httpx_client=http, streaming=streaming)
                client = await create_client(self.url, config)
                if asyncio.iscoroutine(result := getattr(client, method)(request)):
                    return MessageToDict(await result)
                events = []
                async for event in result:
                    events.append(MessageToDict(event))
                    on_event(events[-1])
                return events

        return asyncio.run(use())

    def events(self, *parts, streaming=True, configuration=None, **fields):
        parts = [{"text": each} if isinstance(each, str) else each for each in parts]
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": parts, **fields}
        request = ParseDict({"message": message, "configuration": configuration}, types.SendMessageRequest())
        return self.call("send_message", request, streaming)

    def send(self, *parts, **fields):
        return self.events(*parts, streaming=False, **fields)[0]["task"]

    def get(self, task):
        return self.call("get_task", types.GetTaskRequest(id=task["id"]))

    def cancel(self, task):
        return self.call("cancel_task", types.CancelTaskRequest(id=task["id"]))

    def subscribe(self, task, on_event=lambda event: None):
        return self.call("subscribe", types.SubscribeToTaskRequest(id=task["id"]), True, on_event)

    def listed(self, **query):
        found = self.call("list_tasks", types.ListTasksRequest(**query))
        return [each["id"] for each in found.get("tasks", ())]


@pytest.fixture
def desk(server):
    return Peer(server, "desk")


def state(task):
    return task["status"]["state"].removeprefix("TASK_STATE_")


def results(task):
    return {each["artifactId"]: each["parts"][0] for each in task.get("artifacts", ())}


def refund(cents, **more):
    return calls("refund", cents=cents, **more)


def rpc(server, method, params, version="1.0"):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return server.http.post("/a2a/desk", json=body, headers={"x-user": "ann", "a2a-version": version})


def test_the_card_has_the_address_that_its_reader_used(server):
    proxy = {"x_forwarded_proto": "https", "x_forwarded_host": "example.com", "x_forwarded_prefix": "/ai"}
    card = Person(server, "ann", **proxy).get(f"/a2a/desk{CARD}").json()
    assert {each["url"] for each in card["supportedInterfaces"]} == {"https://example.com/ai/a2a/desk"}
    assert card["description"] == "Helps."
    assert '"times"' in Person(server, "ann").get(f"/a2a/repeat{CARD}").json()["skills"][0]["description"]
    assert Person(server, "ann").get(f"/a2a/hidden{CARD}").status_code == 404
    assert Person(server).get(f"/a2a/desk{CARD}").status_code == 401


def test_a_context_is_a_thread_and_each_task_keeps_its_own_answer(desk, model):
    model.plays(Reply("One."), Reply("Two."))
    first = desk.send("First", messageId="m1")
    second = desk.send("Second", contextId=first["contextId"])
    assert (state(first), results(second)) == ("COMPLETED", {"answer": {"text": "Two."}})
    assert "First" in json.dumps(model.requests[-1])
    assert desk.get(first) == first and first["history"][0]["messageId"] == "m1"
    assert [each["parts"] for each in second["history"]] == [[{"text": "Second"}], [{"text": "Two."}]]
    assert desk.listed(context_id=first["contextId"]) == [second["id"], first["id"]]
    for asks in (False, True):
        query = types.ListTasksRequest(context_id=first["contextId"], include_artifacts=asks)
        assert ("artifacts" in desk.call("list_tasks", query)["tasks"][0]) == asks
    with pytest.raises(errors.UnsupportedOperationError):
        desk.send("More", taskId=first["id"])
    with pytest.raises(errors.UnsupportedOperationError):
        desk.subscribe(first)
    with pytest.raises(errors.TaskNotCancelableError):
        desk.cancel(first)


def test_a_stream_sends_the_answer_once(desk, model):
    model.plays(Reply("Good morning to you."))
    first, *updates, last = desk.events("Hello")
    pieces = [each["artifactUpdate"] for each in updates]
    assert (state(first["task"]), state(last["statusUpdate"])) == ("WORKING", "COMPLETED")
    assert "".join(each["artifact"]["parts"][0]["text"] for each in pieces) == "Good morning to you."
    assert "append" not in pieces[0] and pieces[-1]["append"] and pieces[-1]["lastChunk"]


def test_a_task_keeps_its_id_through_pauses_and_a_restart(server, desk, model):
    model.plays(refund(1), refund(2), Reply("Done."))
    task = desk.send("Refund twice")
    question = task["status"]["message"]["parts"][0]["text"]
    assert state(task) == "INPUT_REQUIRED" and question.startswith('Allow refund({"cents": 1})?')
    assert question.endswith('Answer "approve" or "deny".')
    with pytest.raises(errors.InvalidParamsError):
        desk.send("yes, but less", taskId=task["id"])
    server.kill()
    desk = Peer(server.start(), "desk")
    for _retry in range(2):  # which must not approve the second call
        again = desk.send("Approve", taskId=task["id"], messageId="yes")
        assert (again["id"], state(again)) == (task["id"], "INPUT_REQUIRED")
    (prompt,) = again["status"]["message"]["parts"][1]["data"]["interrupts"]
    edit = {prompt["interruptId"]: {"decision": "once", "input": {"cents": 5}}}
    done = desk.send({"data": edit}, taskId=task["id"])
    assert (done["id"], results(done)) == (task["id"], {"answer": {"text": "Done."}})
    assert refunds(server, task["contextId"]) == ["ann 1", "ann 5"]
    assert desk.get(task) == done and desk.listed(context_id=task["contextId"]) == [task["id"]]


def test_the_task_that_changed_last_is_listed_first(desk, model):
    model.plays(refund(1), Reply("Hello."), Reply("Done."))
    older, newer = desk.send("Refund"), desk.send("Hello")
    desk.send("approve", taskId=older["id"])
    assert desk.listed(page_size=3) == [older["id"], newer["id"]]


def test_a_subscriber_sees_the_task_end_once_an_approver_answers(server, model):
    model.plays(refund(7), Reply("Done."))
    ann, mia = Peer(server, "strict", "ann,manager"), Person(server, "mia,manager")
    task = ann.send("Refund")
    with pytest.raises(A2AClientError, match="403"):
        ann.send("approve", taskId=task["id"])
    (prompt,) = mia.inbox(task["contextId"])
    *_, answer, last = ann.subscribe(task, lambda event: "task" in event and mia.answer(prompt, "once"))
    assert answer["artifactUpdate"]["artifact"]["parts"] == [{"text": "Done."}]
    assert (last["statusUpdate"]["taskId"], state(last["statusUpdate"])) == (task["id"], "COMPLETED")
    assert refunds(server, task["contextId"]) == ["ann 7"]


def test_a_file_cannot_be_swapped_while_an_approver_decides(server, model):
    model.plays(refund(7))
    ann, as_ann = Peer(server, "strict"), {"x-user": "ann"}
    task = ann.send("Refund", {"raw": base64.b64encode(b"7 cents").decode(), "filename": "bill.txt"})
    bill = f"/threads/{task['contextId']}/files/bill.txt"
    for method in ("PUT", "DELETE"):
        assert refusal(server.http.request(method, bill, headers=as_ann)) == (409, "approval_pending")
    assert server.http.put(f"{bill}.note", content="More", headers=as_ann).is_success
    ann.cancel(task)
    assert server.http.put(bill, content="9 cents", headers=as_ann).is_success


def test_another_process_cancels_a_working_task(server, model):
    model.plays(refund(1, slow=True))
    at_once = {"returnImmediately": True}
    task = Peer(server, "shop").send("Refund", metadata={"tenant": "acme"}, configuration=at_once)
    assert state(task) == "WORKING"
    until(lambda: refunds(server, task["contextId"]))
    with Server(server.bundle, server.env) as replica:
        assert state(Peer(replica, "shop").get(task)) == "WORKING"
        assert state(Peer(replica, "shop").cancel(task)) == "CANCELED"


def test_a_paused_task_ends_when_it_is_cancelled_or_replaced(server, desk, model):
    model.plays(refund(1), refund(2), Reply("Fine."))
    cancelled = desk.send("Refund")
    assert state(desk.cancel(cancelled)) == "CANCELED"
    replaced = desk.send("Again", contextId=cancelled["contextId"])
    assert state(desk.send("Never mind", contextId=cancelled["contextId"])) == "COMPLETED"
    for task in (cancelled, replaced):
        assert state(desk.get(task)) == "CANCELED"
        with pytest.raises(errors.UnsupportedOperationError):
            desk.send("approve", taskId=task["id"])
    assert refunds(server, cancelled["contextId"]) == []


def test_a_task_is_its_owners_and_its_agents_alone(server, desk, model):
    model.plays(refund(1))
    task = desk.send("Refund")
    for other in (Peer(server, "desk", "bob"), Peer(server, "strict")):
        for use in (other.get, other.cancel, other.subscribe):
            with pytest.raises(errors.TaskNotFoundError):
                use(task)
        with pytest.raises(errors.TaskNotFoundError):
            other.send("approve", taskId=task["id"])
        assert other.listed(context_id=task["contextId"]) == []
    with pytest.raises(A2AClientError, match="403"):
        Peer(server, "desk", "bob").send("Hello", contextId=task["contextId"])
    assert state(desk.get(task)) == "INPUT_REQUIRED"


def test_parts_reach_the_model_and_a_link_stays_text(server, model):
    model.plays(Reply("Seen."))
    image, link = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(50)).decode(), "https://example.com/a.png"
    shop = Peer(server, "shop")
    with pytest.raises(errors.InvalidParamsError, match="tenant"):
        shop.send("Look")
    files = {"raw": image, "filename": "scan.png"}, {"url": link, "mediaType": "image/png"}
    assert state(shop.send("Look", {"data": {"tenant": "acme", "order": 7}}, *files)) == "COMPLETED"
    asked = json.dumps(model.requests[-1])
    assert f"data:image/png;base64,{image}" in asked and json.dumps('{"order": 7}') in asked
    assert f"A link to a file: {link}" in asked


def test_a_file_is_kept_in_the_thread_and_a_written_one_is_an_artifact(server, model):
    model.plays(calls("report"), Reply("Here."), Reply("Seen."))
    shop, ann = Peer(server, "shop"), Person(server, "ann")
    scan = {"raw": base64.b64encode(b"\x89PNG\r\n\x1a\n").decode(), "filename": "inbox/scan.png"}
    task = shop.send("Report", scan, metadata={"tenant": "acme"})
    assert [*results(task)] == ["answer", "file:the report.txt"]
    assert ann.get(results(task)["file:the report.txt"]["url"]).text == "8 bytes"
    assert [*results(shop.send(scan, contextId=task["contextId"]))] == ["answer"]
    with pytest.raises(errors.InvalidParamsError, match="name"):
        shop.send(scan, scan | {"filename": ".."}, contextId=task["contextId"])
    assert ann.get(f"/threads/{task['contextId']}/files").text.count('"scan') == 2


def test_of_two_messages_at_once_the_refused_one_takes_no_file_of_the_other(server, model):
    model.plays(*[Reply("Seen.")] * 9)
    context, ann = (
        Peer(server, "shop").send("Hi", metadata={"tenant": "acme"})["contextId"],
        Person(server, "ann"),
    )

    def send(text):
        part = {"raw": base64.b64encode(text.encode()).decode(), "filename": "bill.txt"}
        with contextlib.suppress(errors.A2AError):  # the thread is busy
            return Peer(server, "shop").send(part, contextId=context) and text

    with ThreadPoolExecutor(8) as pool:
        accepted = sorted(filter(None, pool.map(send, "abcdefgh")))
    names = [each["name"] for each in ann.get(f"/threads/{context}/files").json()["files"]]
    assert accepted and sorted(ann.get(f"/threads/{context}/files/{name}").text for name in names) == accepted


def test_a_workflow_takes_and_gives_data(server):
    repeat = Peer(server, "repeat")
    assert results(repeat.send('{"times": 2}'))["output"]["data"] == {"text": "xx"}
    assert len(results(repeat.send({"data": {"times": 200_000}}))["output"]["data"]["text"]) == 200_000
    failed = repeat.send({"data": {"times": -1}})
    assert state(failed) == "FAILED" and "private" not in json.dumps([failed, repeat.get(failed)])
    with pytest.raises(errors.InvalidParamsError, match="times"):
        repeat.send({"data": {"times": "many"}})
    with pytest.raises(errors.ContentTypeNotSupportedError):
        repeat.send({"raw": "AAAA"})


def test_a_graphs_question_is_answered_with_text(server):
    ask = Peer(server, "ask")
    task = ask.send({"data": {"item": "hat"}})
    assert task["status"]["message"]["parts"][0] == {"text": "Which size?"}
    assert results(ask.send("large", taskId=task["id"]))["output"]["data"] == {"item": "hat", "size": "large"}


def test_the_wire_has_the_specifications_codes_and_the_servers_limits(server, model):
    model.plays(Reply("New."), Reply("Old."))
    message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "Hello"}]}
    sent = rpc(server, "SendMessage", {"message": message})
    assert sent.headers["x-b4-run-id"] == sent.json()["result"]["task"]["id"]
    old = {"messageId": "m", "role": "user", "parts": [{"kind": "text", "text": "Hello"}]}
    assert (
        rpc(server, "message/send", {"message": old}, "").json()["result"]["status"]["state"] == "completed"
    )
    for code, *request in (
        (-32601, "Dance", {}),
        (-32602, "SendMessage", {"message": message | {"parts": []}}),
        (-32602, "SendMessage", {"message": message | {"contextId": "a/b"}}),
        (-32001, "GetTask", {"id": "none"}),
        (-32001, "tasks/get", {"id": "none"}, ""),
        (-32003, "CreateTaskPushNotificationConfig", {"taskId": "t", "url": "https://example.com"}),
        (-32009, "GetTask", {"id": "none"}, "2.0"),
    ):
        assert rpc(server, *request).json()["error"]["code"] == code, request
    broken = server.http.post("/a2a/desk", content="{", headers={"x-user": "ann"})
    assert broken.json()["error"]["code"] == -32700
    assert rpc(server, "GetTask", {"id": "x" * 100_000}).status_code == 413


MOUNTED = """
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from asgi import app

uvicorn.run(Starlette(routes=[Mount("/ai", app)]), port=0)
"""


def test_an_edge_app_under_a_mount_names_its_address_and_its_key(make_app, model):
    model.plays(Reply("Hello there."), Reply("Again."))
    bundle = make_app({"src/app/desk/index.py": agent() + EXPOSE}).build("edge")
    (bundle / "mounted.py").write_text(MOUNTED)
    with Server(bundle, model.env | {"B4_API_KEY": "k", "B4_STORE": "memory"}, ["mounted.py"]) as server:
        desk = Peer(server, "desk", prefix="/ai", authorization="Bearer k")
        card = server.http.get(f"/ai/a2a/desk{CARD}", headers=desk.headers).json()
        assert card["securitySchemes"]["bearer"]["httpAuthSecurityScheme"] == {"scheme": "Bearer"}
        assert state(desk.events("Hello")[-1]["statusUpdate"]) == "COMPLETED"
        assert state(desk.send("Hello", configuration={"returnImmediately": True})) == "COMPLETED"
