"""Scripts, fixture files, and which fixture answers."""

import json

import pytest
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from b4c.testing.models import (
    FixtureError,
    ModelMiss,
    ModelRequest,
    Models,
    as_fixtures,
    load_fixtures,
    script,
    write_fixtures,
)
from b4run.routes.agent.summarizer import _INSTRUCTION

TOOL_ROUND = [AIMessage(""), ToolMessage("found", tool_call_id="1")]
FIRST_TURN = [HumanMessage("hi"), AIMessage("hello")]


def said(models, *messages):
    messages = [HumanMessage(each) if isinstance(each, str) else each for each in messages]
    response = models.answer(ModelRequest.of(None, messages, {}))
    return response.content or response.tool_calls[0].name


def test_a_later_turn_matches_in_a_thread_and_alone():
    models = Models(
        script().user("hi").replies("hello").user("hi again").calls_tool("a").calls_tool("b").replies("c")
    )
    assert said(models, "oh, hi") == "hello"
    for before in (FIRST_TURN, []):
        assert [said(models, *before, "hi again", *TOOL_ROUND * n) for n in range(3)] == ["a", "b", "c"]


def test_equal_fixtures_take_turns():
    models = Models(script().user("more").replies("one").user("more").replies("two"))
    assert [said(models, "more") for _ in range(3)] == ["one", "two", "one"]


def test_a_message_without_text_is_skipped():
    picture = HumanMessage([{"type": "image", "base64": "AA==", "mime_type": "image/png"}])
    assert said(Models(script().user("look").replies("a cat")), "look", picture) == "a cat"


@pytest.mark.parametrize("first", [0, 1], ids=["per turn", "per thread"])
def test_turn_index(first):
    responses = [{"toolCalls": [{"name": "a"}]}, {"toolCalls": [{"name": "b"}]}, {"content": "c"}]
    models = Models(
        [
            {"match": {"userMessage": "go", "turnIndex": first + n, "hasToolResult": n > 0}, "response": each}
            for n, each in enumerate(responses)
        ]
    )
    assert [said(models, *FIRST_TURN, "go", *TOOL_ROUND * n) for n in range(3)] == ["a", "b", "c"]


def test_a_strict_turn_index_notices_a_lost_history(monkeypatch):
    models = Models([{"match": {"userMessage": "go", "turnIndex": 1}, "response": {"content": "second"}}])
    monkeypatch.setenv("B4_STRICT_TURN_INDEX", "0")
    assert said(models, "go") == "second"
    monkeypatch.setenv("B4_STRICT_TURN_INDEX", "1")
    assert said(models, *FIRST_TURN, "go") == "second"
    with pytest.raises(ModelMiss, match=r"turnIndex +0 +1 +<- differs"):
        said(models, "go")


def test_the_summarizer_takes_no_turns_fixture():
    request = (SystemMessage(_INSTRUCTION), "human: hi")
    turns = script().user("hi").replies("hello")
    with pytest.raises(ModelMiss, match="summarizes"):
        said(Models(turns), *request)
    assert said(Models(turns.summarizes("They met.")), *request) == "They met."


def test_a_miss_shows_the_request_beside_the_nearest_fixture():
    models = Models(script().user("weather").replies("rain").user("List open orders").calls_tool("orders"))
    models.add(script().summarizes("Never the nearest."))
    with pytest.raises(ModelMiss, match=r'"List open order!" +"List open orders" +<- differs'):
        said(models, "List open order!")
    with pytest.raises(ModelMiss, match=r"step +1 +0 +<- differs"):
        said(models, "List open orders", *TOOL_ROUND)
    assert len(models.misses) == 2


def test_a_file_round_trips_with_bom_and_crlf(tmp_path):
    written = script().user("héllo").calls_tool("a", {"x": None}).fails(status=500).replies({"n": 1})
    path = tmp_path / "new/a.json"
    write_fixtures(path, written)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert as_fixtures("new/a.json", tmp_path) == written.build()


GOOD = {"match": {}, "response": {"content": ""}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[\n{", r"a\.json:2:2: not JSON"),
        ('{"fixture": []}', r"a\.json: expected a list"),
        (json.dumps([GOOD, {**GOOD, "match": {"userMesage": "x"}}]), r"a\.json, entry 2: match\.userMesage"),
        (json.dumps([{**GOOD, "response": {}}]), r"a\.json, entry 1: response.*`content`"),
        (None, r"a\.json: .*cannot be read"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    if text:
        (tmp_path / "a.json").write_text(text)
    with pytest.raises(FixtureError, match=message):
        load_fixtures(tmp_path / "a.json")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda: script().replies("x"), "start with"),
        (lambda: script().user("x").build(), "nothing answers"),
        (lambda: script().user("x").calls_tool("a", {"x": object()}), "only JSON"),
        (lambda: script().user("x").calls_tools("a", {}), "pairs"),
    ],
)
def test_a_bad_script_is_refused(write, message):
    with pytest.raises(FixtureError, match=message):
        write()
