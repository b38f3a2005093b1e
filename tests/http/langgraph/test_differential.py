"""Every method of the Python SDK, against LangGraph's own server and against b4c."""

import inspect
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import httpx
import pytest
from langgraph_sdk import get_client, get_sync_client

from tests.http.langgraph.side_by_side import PROJECT, SCRIPTS
from tests.support.apps import REPOSITORY, App
from tests.support.hosts import LangGraphServer
from tests.support.server import Server

PAGE = REPOSITORY / "docs/reference/langgraph-clients.md"
ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(-\d+)?|\b[0-9a-f]{32}\b")
TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+(\+00:00|Z)")  # a cron's next tick has no fraction
# What a server notes for itself in a `metadata` or a `configurable`.
OWN = re.compile(
    r"(run|thread|assistant|cron|user)_id|route|created_by|run_attempt|__\w+"
    r"|langgraph_(version|plan|host|request_id|api_\w+|auth_\w+)"
)


def normalized(value, within=None):
    if isinstance(value, str):
        return TIME.sub("TIME", ID.sub("ID", value))
    if isinstance(value, list):
        return [normalized(each) for each in value]
    if not isinstance(value, dict):
        return value
    if within == "payload" and [*value.get("config", {}).get("configurable", ())] == ["cron_id"]:
        value = {name: each for name, each in value.items() if name != "config"}
    has_notes = within == "metadata" or (within == "configurable" and "checkpoint_ns" not in value)
    has_notes |= "langgraph_node" in value  # a streamed message's metadata
    return {
        normalized(name): normalized(each, name)
        for name, each in value.items()
        if not (has_notes and OWN.fullmatch(name))
    }


def methods_of(client):
    """`http` is the transport that the others share."""
    parts = {name: part for name, part in vars(client).items() if name != "http" and name[0] != "_"}
    return {
        f"{name}.{method}"
        for name, part in parts.items()
        for method, _ in inspect.getmembers(part, inspect.ismethod)
        if method[0] != "_"
    }


class Recorder:
    """Stands for a client, and keeps the answers of each method."""

    def __init__(self, client):
        self.answers = defaultdict(list)
        for name in methods_of(client):
            part, method = name.split(".")
            call = partial(self._call, name, getattr(getattr(client, part), method))
            setattr(vars(self).setdefault(part, SimpleNamespace()), method, call)

    def note(self, name, answer):
        self.answers[name].append(json.loads(json.dumps(answer)))

    def _call(self, name, method, /, *arguments, until=lambda part: False, **options):
        """`until` ends a stream that the server keeps open."""
        try:
            answer = method(*arguments, **options)
            if isinstance(answer, Iterator):
                parts, answer = answer, []
                for part in parts:
                    answer.append(part._replace(id=part.id and "ID"))
                    if until(part):
                        parts.close()
        except httpx.HTTPStatusError as error:
            self.note(name, {"refused": error.response.status_code})
            raise
        self.note(name, answer)
        return answer


def record(url):
    with get_sync_client(url=str(url), api_key=None, timeout=30) as client:
        sdk = Recorder(client)
        for script in SCRIPTS:
            script(sdk, client)
    return normalized(sdk.answers)


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    """LangGraph's, and those of the same project once it has moved to b4c."""
    original, moved = (App(tmp_path_factory.mktemp(name) / "root", PROJECT) for name in ("theirs", "ours"))

    def theirs():
        with LangGraphServer(original.root, {}) as server:
            return record(server.http.base_url)

    with ThreadPoolExecutor() as pool:
        expected = pool.submit(theirs)
        moved.b4c("init", "--from-langgraph")
        with Server(moved.build()) as server:
            actual = record(server.http.base_url.join("/langgraph"))
        return expected.result(), actual


def test_every_method_is_called(answers):
    assert {*answers[0]} == {*answers[1]} == methods_of(get_client(url="http://127.0.0.1", api_key=None))


def test_the_manual_has_the_share_that_agree_and_those_that_do_not(answers):
    theirs, ours = answers
    section = PAGE.read_text().partition("## Compared with `langgraph dev`")[2]
    listed = set(re.findall(r"`(\w+\.\w+)`", " ".join(re.findall(r"^\|([^|]*)", section, re.M))))
    agreeing = theirs.keys() - listed
    assert {name: ours[name] for name in agreeing} == {name: theirs[name] for name in agreeing}
    assert [name for name in listed if ours[name] == theirs[name]] == []
    assert f"{len(agreeing)} of its {len(theirs)} methods ({len(agreeing) / len(theirs):.0%})" in section
