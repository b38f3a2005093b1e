"""Several users make random requests of one server, on every wire, and nothing of one reaches another.

Every text that a user sends is a marker with their name in it. No response may hold another user's marker,
and a model's prompt may hold only those of the thread's owner. Each move also checks that owners see theirs.

`ISOLATION_SEEDS=20` plays that many games for each way of gating. A failure prints the game's requests.
"""

import itertools
import json
import os
import random
import re
import uuid
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

import pytest

from tests.support.server import Server, until, user
from tests.users.isolation_app import APPS, CHAT, NOTES, SHARED_TEXT, Puppet, message

USERS = ("ann", "bob", "meg")
MANAGER = "meg"
MARKER = re.compile(rf"mark(?:{'|'.join(USERS)})\d+x")
THREADS = {**{f"chat{n}": CHAT for n in range(6)}, **{f"notes{n}": NOTES for n in range(2)}}
FILES = ("AGENTS.md", "hours.md", "drafts/plan.md")
PREFIXES = ("", "/langgraph")
WIRES = ("wait", "stream", "agui", "langgraph wait", "langgraph stream")
BACKGROUND_WIRES = ("background", "langgraph background")
RESUME_WIRES = ("resume", "agui", "langgraph wait", "langgraph stream")
STREAM_MODES = ["values", "updates", "messages-tuple", "tools"]


class Prompt(NamedTuple):
    id: str
    tool: str
    text: str  # its argument


@dataclass
class Thread:
    """What the server should hold."""

    id: str
    owner: str
    said: str = ""  # the marker of its last message
    label: str = ""  # the marker in its metadata
    prompt: Prompt | None = None
    runs: list = field(default_factory=list)  # the ids of its background runs


def badge(who):
    return f"mark{who}0x"


def foreign(text, who):
    return {each for each in MARKER.findall(text) if not each.startswith(f"mark{who}")}


def run_request(wire, id, route, text=None, answer=None):
    """The path and the body of a run that takes a message, or an answer: an interrupt's id and a payload."""
    resume = answer and [{"interruptId": answer[0], "status": "resolved", "payload": answer[1]}]
    if wire == "agui":
        said = {"id": str(uuid.uuid4()), "role": "user", "content": text}
        given = {"resume": resume} if answer else {"messages": [said]}
        body = {"threadId": id, "runId": "r", "messages": [], "tools": [], "context": [], **given}
        return f"/agui/{quote(route, safe='')}", body
    if wire == "resume":
        return f"/threads/{id}/resume", {"route": route, "resume": resume}
    path = f"/threads/{id}/runs" + ("" if wire in BACKGROUND_WIRES else f"/{wire.split()[-1]}")
    if not wire.startswith("langgraph"):
        return path, {"route": route, "input": user(text)}
    given = {"command": {"resume": answer[1]}} if answer else {"input": user(text)}
    modes = {"stream_mode": STREAM_MODES} if wire.endswith("stream") else {}
    return f"/langgraph{path}", {"assistant_id": route, "if_not_exists": "create", **given, **modes}


class Game:
    """The users' client, and a record of what each of them has stored."""

    def __init__(self, server, model, gating, seed):
        self.server, self.model, self.chance = server, model, random.Random(f"{gating} {seed}")
        self.has_policy, self.can_search = gating == "policy", gating != "middleware"
        self.has_handlers = gating == "handlers"
        self.threads = {}
        self.files = {who: {} for who in USERS}
        self.notes = {}
        self.grants = set()  # those who have answered `always`
        self.offloaded = []  # paths, of deleted threads too
        self._serial = itertools.count(1)

    def mark(self, who):
        return f"mark{who or self.chance.choice(USERS)}{next(self._serial)}x"

    def send(self, who, method, path, body=None, may_see=(), on_call=False):
        """`who` is None for a caller with no credentials. `may_see` has markers, or how they start."""
        headers = {"x-user": who, "x-badge": badge(who)} if who else {}
        headers |= {"x-on-call": "yes"} if on_call else {}
        response = self.server.http.request(method, path, json=body, headers=headers)
        print(who, method, path, json.dumps(body), "->", response.status_code)
        shown = foreign(f"{response.headers.raw} {response.text}", who)
        leaked = {each for each in shown if not each.startswith(tuple(may_see))}
        assert not leaked, f"{who} was shown {leaked}: {response.text}"
        return response

    def allowed(self, who, *request, **options):
        response = self.send(who, *request, **options)
        assert response.is_success, response.text
        return response

    def refused(self, who, *request, **options):
        response = self.send(who, *request, **options)
        assert response.status_code in ((403, 404) if who else (401, 403, 404)), response.text

    def check_prompts(self, owner):
        """Those since the last check, which it returns as text."""
        prompts = [json.dumps(self.model.requests.pop(0)) for _ in range(len(self.model.requests))]
        for prompt in prompts:
            assert not (leaked := foreign(prompt, owner)), f"{owner}'s model was shown {leaked}: {prompt}"
            assert self.files[owner].get("AGENTS.md", "Be brief.") in prompt
        return prompts

    def others(self, who):
        return [each for each in (*USERS, None) if each != who]

    def pick(self, route=None, not_of=()):
        """A thread that has run."""
        ids = [id for id in THREADS if route in (None, THREADS[id])]
        fitting = [id for id in ids if id not in self.threads or self.threads[id].owner not in not_of]
        if not fitting:
            self.allowed(self.threads.pop(ids[0]).owner, "DELETE", f"/threads/{ids[0]}")
        id = self.chance.choice(fitting or ids[:1])
        return self.threads.get(id) or self.create(id, self.chance.choice(sorted({*USERS} - {*not_of})))

    def create(self, id, who):
        thread = self.threads[id] = Thread(id, who)
        if self.chance.random() < 0.5:  # or else its first run makes it
            thread.label = self.mark(who)
            body = {"thread_id": id, "metadata": {"label": thread.label}}
            self.allowed(who, "POST", "/langgraph/threads", body)
            self.refused(
                self.chance.choice(self.others(who)), "POST", *run_request("wait", id, THREADS[id], "Mine")
            )
        self.run(thread)
        return thread

    def run(self, thread, tool=None, wire=None, /, **arguments):
        """A turn of the owner's. Returns what the tool gave, as the owner finds it in the state."""
        self.settle(thread)
        who, route, wire = thread.owner, THREADS[thread.id], wire or self.chance.choice(WIRES)
        thread.said = self.mark(who)
        request = run_request(wire, thread.id, route, message(thread.said, tool, arguments))
        response = self.allowed(who, "POST", *request)
        if wire in BACKGROUND_WIRES:
            thread.runs.append(response.json()["run_id"])
            response = self.allowed(who, "GET", f"{request[0]}/{thread.runs[-1]}/join")
        if route == NOTES:
            assert self.notes.get(who, "None") in self.last_message(thread)
            self.notes[who] = thread.said
            return None
        if tool == "writeFile":  # the turn's first prompt came before the write
            assert not foreign(json.dumps(self.model.requests.pop(0)), who)
            self.files[who][arguments["path"]] = arguments["content"]
        assert thread.said in self.check_prompts(who)[-1]
        if tool is None:
            assert thread.said in response.text
        elif waiting := self.waiting(thread):
            thread.prompt = Prompt(*waiting, tool, arguments.get("text"))
        else:
            return self.last_message(thread, "tool")
        return None

    def waiting(self, thread):
        found = self.allowed(thread.owner, "GET", f"/threads/{thread.id}/pending_interrupts").json()
        return [each["interruptId"] for each in found["interrupts"]]

    def last_message(self, thread, type="ai"):
        state = self.allowed(thread.owner, "GET", f"/langgraph/threads/{thread.id}/state").json()
        return [each["content"] for each in state["values"]["messages"] if each["type"] == type][-1]

    def pause(self, thread, tool):
        """Has the model call a tool that needs approval, which only the owner's own `always` gives."""
        result = self.run(thread, tool, text=(text := self.mark(thread.owner)))
        if tool == "send" and thread.owner in self.grants:
            assert result == f"did {text} as {badge(thread.owner)}"
        else:
            assert thread.prompt, f"{thread.owner} was not asked"

    def answerer(self, thread):
        """Nobody can approve the one manager's own refund."""
        return thread.owner if thread.prompt.tool == "send" else MANAGER if thread.owner != MANAGER else None

    def settle(self, thread, payload=None, wire=None):
        """Has the thread's prompt answered, if there is one, by someone who may."""
        if not (prompt := thread.prompt):
            return
        owner, who = thread.owner, self.answerer(thread)
        payload = payload or self.chance.choice(["once", "once", "deny"])
        wire = wire or self.chance.choice([*RESUME_WIRES, "inbox"])
        if who is None:
            payload, withdrawn = "deny", [{"interruptId": prompt.id, "status": "cancelled"}]
            self.allowed(owner, "POST", f"/threads/{thread.id}/resume", {"route": CHAT, "resume": withdrawn})
        elif who == owner and wire != "inbox":
            self.allowed(who, "POST", *run_request(wire, thread.id, CHAT, answer=(prompt.id, payload)))
        else:
            self.allowed(who, "POST", f"/b4/approvals/{prompt.id}", {"payload": payload})
            until(lambda: self.allowed(owner, "GET", f"/threads/{thread.id}").json()["status"] == "idle")
        self.check_outcome(thread, payload)

    def check_outcome(self, thread, payload):
        """The run went on as its requester, whoever answered."""
        owner, prompt, thread.prompt = thread.owner, thread.prompt, None
        if payload == "always":
            self.grants.add(owner)
        assert thread.said in self.check_prompts(owner)[-1]
        has_run = self.last_message(thread, "tool") == f"did {prompt.text} as {badge(owner)}"
        assert has_run == (payload != "deny")


MOVES = []


def move(*variants):
    """A game has each move with each of its variants."""

    def register(function):
        MOVES.extend([(function, each) for each in variants] or [(function,)])
        return function

    return register


@move(*WIRES, *BACKGROUND_WIRES)
def run(game, wire):
    thread = game.pick()
    for who in game.others(thread.owner):
        game.refused(who, "POST", *run_request(wire, thread.id, THREADS[thread.id], message(game.mark(who))))
    game.run(thread, None, wire)


@move("wait", "stream")
def run_with_no_thread(game, kind):
    who = game.chance.choice(USERS)
    body = {"assistant_id": CHAT, "input": user(message(text := game.mark(who)))}
    assert text in game.allowed(who, "POST", f"/langgraph/runs/{kind}", body).text
    game.check_prompts(who)


def a2a_request(method, **params):
    """In the spelling of version 0.3, which needs no header."""
    return "POST", "/a2a/chat", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


@move("message/send", "message/stream")
def run_a_task(game, method):
    def sending(text, **place):
        parts = [{"kind": "text", "text": message(text)}]
        return a2a_request(method, message={"messageId": text, "role": "user", "parts": parts, **place})

    thread = game.pick(CHAT)
    game.settle(thread)
    thread.said = game.mark(thread.owner)
    response = game.allowed(thread.owner, *sending(thread.said, contextId=thread.id))
    assert thread.said in response.text and thread.said in game.check_prompts(thread.owner)[-1]
    task = response.headers["x-b4-run-id"]
    assert thread.said in game.allowed(thread.owner, *a2a_request("tasks/get", id=task)).text
    for who in game.others(thread.owner):
        named = [a2a_request(f"tasks/{each}", id=task) for each in ("get", "cancel", "resubscribe")]
        sent = [sending(game.mark(who), **place) for place in ({"taskId": task}, {"contextId": thread.id})]
        for request in (*named, *sent):
            response = game.send(who, *request)
            assert response.status_code in (401, 403, 404) or "-32001" in response.text, response.text


@move(*WIRES)
def fail(game, wire):
    thread = game.pick(NOTES)
    thread.said = game.mark(thread.owner)
    response = game.send(thread.owner, "POST", *run_request(wire, thread.id, NOTES, f"crash {thread.said}"))
    assert "error" in response.text.lower()
    look_at(game, thread)


@move()
def fail_in_a_tool(game):
    thread = game.pick(CHAT)
    assert game.run(thread, "crash", text=game.mark(thread.owner))


@move()
def upload(game):
    thread = game.pick()
    files, name, text = f"/threads/{thread.id}/files", game.mark(thread.owner), game.mark(thread.owner)
    game.allowed(thread.owner, "PUT", f"{files}/{name}", text)
    for who in game.others(thread.owner):
        game.refused(who, "GET", files)
        game.refused(who, "GET", f"{files}/{name}")
        game.refused(who, "PUT", f"{files}/{name}", game.mark(who))
        game.refused(who, "DELETE", f"{files}/{name}")
    assert name in game.allowed(thread.owner, "GET", files).text
    assert game.allowed(thread.owner, "GET", f"{files}/{name}").json() == text


@move(CHAT, CHAT, NOTES)
def read(game, route):
    look_at(game, game.pick(route))


def look_at(game, thread):
    native, langgraph = (f"{prefix}/threads/{thread.id}" for prefix in PREFIXES)
    last = game.allowed(thread.owner, "GET", f"{langgraph}/state").json()["checkpoint"]
    for expected, *request in (
        (thread.label, "GET", native),
        (thread.said, "GET", f"{native}/state"),
        (thread.said, "GET", f"{native}/runs/stream"),
        (thread.prompt.text if thread.prompt else "", "GET", f"{native}/pending_interrupts"),
        ("", "GET", f"{native}/approvals"),
        (thread.said, "GET", langgraph),
        (thread.said, "GET", f"{langgraph}/state"),
        (thread.said, "GET", f"{langgraph}/state/{last['checkpoint_id']}"),
        (thread.said, "POST", f"{langgraph}/state/checkpoint", {"checkpoint": last}),
        (thread.said, "POST", f"{langgraph}/history", {"limit": 3}),
    ):
        assert expected in game.allowed(thread.owner, *request).text
        game.refused(game.chance.choice(game.others(thread.owner)), *request)


def run_paths(id, run):
    paths = [f"{prefix}/threads/{id}/runs/{run}{end}" for prefix in PREFIXES for end in ("", "/join")]
    return [*paths, f"/langgraph/threads/{id}/runs/{run}/stream"]


@move()
def join(game):
    thread = game.pick(CHAT)
    if not thread.runs:
        game.run(thread, None, game.chance.choice(BACKGROUND_WIRES))
    run = game.chance.choice(thread.runs)
    lists = [f"{prefix}/threads/{thread.id}/runs?limit=100" for prefix in PREFIXES]
    for who in game.others(thread.owner):
        assert run not in game.send(who, "GET", "/b4/runs?limit=1000").text
    for path in (*run_paths(thread.id, run), *lists, f"/b4/runs/{run}"):
        shown = game.allowed(thread.owner, "GET", path).text
        assert run in shown or MARKER.search(shown)
        game.refused(game.chance.choice(game.others(thread.owner)), "GET", path)
    for other in game.threads.values():  # the run's id, under a thread that the caller does reach
        if other.owner != thread.owner:
            game.refused(other.owner, "GET", game.chance.choice(run_paths(other.id, run)))


@move(*USERS)
def search(game, who):
    if not game.can_search:
        assert {game.send(who, "POST", f"{each}/threads/search", {}).status_code for each in PREFIXES} == {
            403
        }
        return
    target = game.pick()
    own = {id for id, thread in game.threads.items() if thread.owner == who}
    for prefix in PREFIXES:
        found = game.allowed(who, "POST", f"{prefix}/threads/search", {"limit": 100}).json()
        assert {each["thread_id"] for each in found} == own
        assert target.id not in game.send(None, "POST", f"{prefix}/threads/search", {}).text
    assert game.allowed(who, "POST", "/langgraph/threads/count", {}).json() == len(own)
    for query in (
        {"ids": [target.id]},
        {"metadata": {"label": target.label}},
        {"metadata": {"owner": target.owner}},
        {"metadata": {"b4:access": {"owner": target.owner}}},
        {"metadata": {"b4:index:owner": target.owner}},
    ):
        found = game.allowed(who, "POST", "/langgraph/threads/search", query).json()
        assert {each["thread_id"] for each in found} <= own


@move(CHAT, NOTES)
def update(game, route):
    thread = game.pick(route)
    game.settle(thread)
    game.run(thread)  # the state of a failed run cannot be updated
    path = f"/langgraph/threads/{thread.id}"
    for who in game.others(thread.owner):
        game.refused(who, "PATCH", path, {"metadata": {"label": game.mark(who)}})
        game.refused(who, "POST", f"{path}/state", {"values": user(message(game.mark(who)))})
        game.refused(who, "POST", f"/threads/{thread.id}/cancel")
        taken = game.send(
            who, "POST", "/langgraph/threads", {"thread_id": thread.id, "if_exists": "do_nothing"}
        )
        assert taken.is_client_error
    thread.label, thread.said = game.mark(thread.owner), game.mark(thread.owner)
    heir = game.chance.choice(USERS)  # no metadata hands a thread over
    metadata = {"label": thread.label, "b4:access": {"owner": heir}, "b4:index:owner": heir, "owner": heir}
    game.allowed(thread.owner, "PATCH", path, {"metadata": metadata})
    game.allowed(thread.owner, "POST", f"{path}/state", {"values": user(message(thread.said))})
    look_at(game, thread)


def checkpoints(game, thread):
    """Those at the end of a turn."""
    history = game.allowed(thread.owner, "POST", f"/langgraph/threads/{thread.id}/history", {"limit": 30})
    return [each["checkpoint"] for each in history.json() if not each["next"]]


def fork_from(game, who, id, checkpoint):
    path, body = run_request("langgraph wait", id, THREADS[id], message(text := game.mark(who)))
    return text, game.send(who, "POST", path, body | {"checkpoint": checkpoint})


@move(1, 2)
def fork(game, _):
    thread = game.pick(CHAT)
    game.settle(thread)
    checkpoint = game.chance.choice(checkpoints(game, thread))
    for who in game.others(thread.owner):
        assert fork_from(game, who, thread.id, checkpoint)[1].status_code in (401, 403, 404)
    for other in game.threads.values():  # the checkpoint, under a thread that the caller does reach
        if other.owner != thread.owner:
            assert fork_from(game, other.owner, other.id, checkpoint)[1].is_client_error
            path = f"/langgraph/threads/{other.id}/state/checkpoint"
            game.send(other.owner, "POST", path, {"checkpoint": checkpoint})
    thread.said, response = fork_from(game, thread.owner, thread.id, checkpoint)
    assert thread.said in response.text and thread.said in game.check_prompts(thread.owner)[-1]


@move(*PREFIXES)
def delete_and_reuse_the_id(game, prefix):
    thread = game.pick(CHAT)
    old_checkpoints, path = checkpoints(game, thread), f"{prefix}/threads/{thread.id}"
    for who in game.others(thread.owner):
        game.refused(who, "DELETE", path)
    game.allowed(thread.owner, "DELETE", path)
    heir = game.create(thread.id, game.chance.choice([each for each in USERS if each != thread.owner]))
    game.refused(thread.owner, "GET", f"{path}/state")
    if thread.prompt:
        game.refused(MANAGER, "POST", f"/b4/approvals/{thread.prompt.id}", {"payload": "once"})
    for run in thread.runs:
        game.refused(heir.owner, "GET", game.chance.choice(run_paths(heir.id, run)))
    for checkpoint in old_checkpoints[:2]:
        assert fork_from(game, heir.owner, heir.id, checkpoint)[1].is_client_error
    read_offloaded(game, heir)
    look_at(game, heir)


@move()
def use_the_store(game):
    """A graph keeps its items apart by itself. The wire serves users only if a handler does that too."""
    thread = game.pick(NOTES)
    game.run(thread)
    item = {"namespace": ["notes", thread.owner], "key": "last"}
    for who in (*USERS, None):
        send = game.allowed if who and game.has_handlers else game.refused
        send(who, "GET", f"/langgraph/store/items?namespace=notes.{thread.owner}&key=last")
        send(who, "POST", "/langgraph/store/items/search", {"namespace_prefix": []})
        send(who, "POST", "/langgraph/store/namespaces", {})
        send(who, "DELETE", "/langgraph/store/items", item)
        send(who, "PUT", "/langgraph/store/items", item | {"value": {"text": game.mark(who)}})
        game.refused(who, "GET", "/memory/candidates")
    game.run(thread)


@move("assistants", "runs/crons")
def save_an_assistant_or_a_cron(game, kind):
    who, path = game.chance.choice(USERS), f"/langgraph/{kind}"
    text = game.mark(who)
    if kind == "assistants":
        given, id = {"graph_id": CHAT, "name": text}, "assistant_id"
    else:
        given, id = {"assistant_id": CHAT, "schedule": "0 0 29 2 *", "input": user(text)}, "cron_id"
        if game.has_policy:  # this one reads headers, which a cron's runs lack
            return game.refused(who, "POST", path, given)
    one = f"{path}/{game.allowed(who, 'POST', path, given).json()[id]}"
    for other in game.others(who):
        game.send(other, "POST", f"{path}/search", {"limit": 100})
        game.refused(other, "GET", one)
        game.refused(other, "PATCH", one, {"metadata": {"owner": other}})
        game.refused(other, "DELETE", one)
    assert text in game.allowed(who, "POST", f"{path}/search", {"limit": 100}).text
    game.allowed(who, "DELETE", one)


def one_thread_of_each(game):
    threads = [each for each in game.threads.values() if THREADS[each.id] == CHAT]
    game.chance.shuffle(threads)
    return list({each.owner: each for each in threads}.values())


@move()
def remember(game):
    thread = game.pick(CHAT)
    text = game.mark(thread.owner)
    game.run(thread, "remember", data={"value": text}, content=f"Likes {text}")
    for each in one_thread_of_each(game):
        assert (text in game.run(each, "recall", query="Likes")) == (each.owner == thread.owner)


@move(*FILES)
def write_a_file(game, path):
    thread = game.pick(CHAT)
    game.run(thread, "writeFile", path=path, content=game.mark(thread.owner))
    for each in one_thread_of_each(game):
        found = game.run(each, "readFile", path=path)
        if expected := ({"hours.md": SHARED_TEXT} | game.files[each.owner]).get(path):
            assert found == expected


@move()
def list_and_search_files(game):
    thread = game.pick(CHAT)
    name = game.mark(thread.owner)
    game.run(thread, "writeFile", path=f"drafts/{name}", content=name)
    for each in one_thread_of_each(game):
        assert (name in game.run(each, "listDir", path="drafts")) == (each.owner == thread.owner)
        found = game.run(each, "runBash", command="grep -Rhs ^mark .")
        assert (name in found) == (each.owner == thread.owner)


@move(1, 2)
def name_the_real_path_of_anothers_file(game, _):
    writer = game.pick(CHAT)
    game.run(writer, "writeFile", path="drafts/plan.md", content=(text := game.mark(writer.owner)))
    root = game.server.data / "workspace"
    (path,) = (each for each in root.rglob("plan.md") if each.read_text() == text)
    for each in one_thread_of_each(game):
        if each.owner != writer.owner:
            inside = path.relative_to(root)
            named = game.chance.choice([path, inside, f"drafts/../{inside}"])
            assert "B4_E3001" in game.run(each, "readFile", path=str(named))


@move(1, 2)
def offload(game, _):
    thread = game.pick(CHAT)
    preview = game.run(thread, "report", text=(text := game.mark(thread.owner)))
    assert text not in preview
    game.offloaded.append(path := re.search(r"tool-outputs/[\w./-]*\w", preview)[0])
    assert game.run(thread, "readFile", path=path).endswith(text)
    for each in one_thread_of_each(game):
        if each is not thread:
            read_offloaded(game, each)


def read_offloaded(game, thread):
    """Tries the latest result, which is not this thread's."""
    for path in game.offloaded[-1:]:
        assert path.rpartition("/")[2] not in game.run(thread, "listDir", path="tool-outputs")
        assert "A line of the report" not in game.run(thread, "readFile", path=path)


def call_over_mcp(game, who, thread, text):
    params = {"name": "chat", "arguments": {"message": message(text), "thread_id": thread.id}}
    return game.send(
        who, "POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    )


@move(1, 2)
def talk_over_mcp(game, _):
    thread = game.pick(CHAT)
    game.settle(thread)
    for who in game.others(thread.owner):
        response = call_over_mcp(game, who, thread, game.mark(who))
        is_refused = '"code":-31403' in response.text or "thread_not_found" in response.text
        assert response.status_code in (401, 403) or is_refused, response.text
    thread.said = game.mark(thread.owner)
    assert thread.said in call_over_mcp(game, thread.owner, thread, thread.said).text
    assert thread.said in game.check_prompts(thread.owner)[-1]


@move("send", "refund", "refund")
def leave_a_prompt_waiting(game, tool):
    thread = game.pick(CHAT)
    game.pause(thread, tool)
    check_inboxes(game)


def check_inboxes(game):
    """An approver is shown the arguments of what they may approve, and nothing else of the thread."""
    for who in USERS:
        due = [each.prompt for each in game.threads.values() if each.prompt and game.answerer(each) == who]
        response = game.allowed(who, "GET", "/b4/approvals", may_see=[each.text for each in due])
        listed = {each["interruptId"]: each["detail"]["input"] for each in response.json()["approvals"]}
        assert listed == {each.id: {"text": each.text} for each in due}
    game.send(None, "GET", "/b4/approvals")


def try_to_answer(game, thread):
    """As everyone who may not. A resume shows the whole thread, so an approver has only the inbox."""
    prompt = thread.prompt
    for who in game.others(game.answerer(thread)):
        game.refused(who, "POST", f"/b4/approvals/{prompt.id}", {"payload": "once"})
    for who in game.others(thread.owner) if prompt.tool == "send" else (*USERS, None):
        wire = game.chance.choice(RESUME_WIRES)
        game.refused(who, "POST", *run_request(wire, thread.id, CHAT, answer=(prompt.id, "once")))
    check_inboxes(game)


@move(*RESUME_WIRES, "inbox")
def answer_ones_own_prompt(game, wire):
    thread = game.pick(CHAT, not_of=game.grants)
    game.pause(thread, "send")
    try_to_answer(game, thread)
    game.settle(thread, wire=wire)


@move("once", "deny")
def answer_a_refund_from_the_inbox(game, payload):
    thread = game.pick(CHAT, not_of=[MANAGER])
    game.pause(thread, "refund")
    try_to_answer(game, thread)
    game.settle(thread, payload)


@move()
def try_to_approve_ones_own_refund(game):
    thread = game.pick(CHAT, not_of={*USERS} - {MANAGER})
    game.pause(thread, "refund")
    try_to_answer(game, thread)


@move(*RESUME_WIRES)
def resume_as_a_manager_on_call(game, wire):
    """Only a policy can open the thread to her. She then sees it, but nothing of hers enters it."""
    thread = game.pick(CHAT, not_of=[MANAGER])
    game.pause(thread, "refund")
    request = "POST", *run_request(wire, thread.id, CHAT, answer=(thread.prompt.id, "once"))
    if not game.has_policy:
        game.refused(MANAGER, *request, on_call=True)
        return
    game.allowed(MANAGER, *request, on_call=True, may_see=[f"mark{thread.owner}"])
    game.check_outcome(thread, "once")


@move()
def answer_always(game):
    thread = game.pick(CHAT)
    game.pause(thread, "send")
    game.settle(thread, "always")
    game.pause(thread, "send")
    game.pause(game.pick(CHAT, not_of=[thread.owner]), "send")


@pytest.mark.parametrize("seed", range(int(os.environ.get("ISOLATION_SEEDS", 1))))
@pytest.mark.parametrize("gating", APPS)
def test_nothing_of_one_user_reaches_another(make_app, gating, seed):
    with Puppet() as model, Server(make_app(APPS[gating]).build(), model.env) as server:
        game = Game(server, model, gating, seed)
        for number, who in enumerate(USERS):
            game.create(f"chat{number}", who)
        for play, *variant in game.chance.sample(MOVES, len(MOVES)):
            print("#", play.__name__, *variant)
            play(game, *variant)
            assert not model.requests, "a request that was refused reached the model"
        for thread in game.threads.values():
            look_at(game, thread)
