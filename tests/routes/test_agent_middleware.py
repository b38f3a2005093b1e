"""LangChain's agent middleware, callbacks and injected parameters, on one server."""

import json
import re
import subprocess
import sys

import pytest
from langgraph_sdk import get_sync_client

from b4run.errors import B4Error
from tests.http.agui import wire
from tests.support.apps import agent
from tests.support.model import Reply, calls, fails, says
from tests.support.server import answer, messages, refusal, until, user

HOOKS = '''
    import itertools, operator
    from typing import Annotated, NotRequired
    from langchain.agents.middleware import *
    from langchain.agents.middleware.types import ExtendedModelResponse, PrivateStateAttr
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.messages import AIMessage, RemoveMessage
    from langchain_core.tools import tool
    from langgraph.types import Command
    from pydantic import BaseModel

    SEEN, SERIAL = [], itertools.count()

    class Verdict(BaseModel):
        good: bool

    class Watcher(BaseCallbackHandler):
        def on_chat_model_start(self, *args, **kwargs):
            SEEN.append("model")

        def on_tool_start(self, tool, *args, **kwargs):
            SEEN.append(tool["name"])

    class Traced(AgentState):
        trace: Annotated[list[str], operator.add]
        level: NotRequired[int]
        secret: NotRequired[Annotated[str, PrivateStateAttr]]

    class Outer(AgentMiddleware):
        state_schema = Traced

        def before_agent(self, state, runtime):
            return {"trace": ["start"], "secret": state.get("secret", "") + "x"}

        def before_model(self, state, runtime):
            return {"trace": ["outer before"]}

        def wrap_model_call(self, request, handler):
            return ExtendedModelResponse(handler(request), Command(update={"trace": ["outer wrap"]}))

        def after_model(self, state, runtime):
            return {"trace": ["outer after"]}

        def after_agent(self, state, runtime):
            return {"trace": ["end " + state["secret"]]}

    class Inner(AgentMiddleware):
        async def abefore_model(self, state, runtime):
            return {"trace": ["inner before"]}

        async def awrap_model_call(self, request, handler):
            return ExtendedModelResponse(await handler(request), Command(update={"trace": ["inner wrap"]}))

        async def aafter_model(self, state, runtime):
            return {"trace": ["inner after"]}

    @before_model(can_jump_to=["end", "tools"])
    def steer(state, runtime):
        call = {"name": "pay", "args": {"cents": 1}, "id": None}
        return {
            "stop": {"messages": [AIMessage("Stopped")], "jump_to": "end"},
            "pay": {"messages": [AIMessage("", tool_calls=[call])], "jump_to": "tools"},
            "spoil": {"messages": [RemoveMessage("nothing")]},
        }.get(state["messages"][-1].text)

    @after_model(can_jump_to=["model"])
    def again(state, runtime):
        if (last := state["messages"][-1]).text == "edit":
            last.content, last.tool_calls[0]["args"]["cents"] = "edited", 8
            return {"messages": [last]}
        if last.text == "draft":
            return {"messages": [("user", "Better")], "jump_to": "model"}

    @before_model
    def mask(state, runtime):
        for message in state["messages"]:
            if isinstance(message.content, str):
                message.content = message.content.replace("1234", "****")
            else:
                message.content[0]["text"] = message.content[0]["text"].replace("1234", "****")

    @after_agent
    def censor(state, runtime):
        state["messages"][-1].content = "Withheld"

    @dynamic_prompt
    def prompt(request):
        return f"{request.system_prompt} for {len(request.messages)}"

    @tool
    def extra(word: str) -> str:
        """Added during a run."""
        return word.upper()

    @wrap_model_call
    def narrow(request, handler):
        kept = [each for each in request.tools if each.name == "pay"]
        request = request.override(tool_choice="any", model_settings={"seed": 7})
        return handler(request.override(tools=[*kept, extra]))

    @wrap_tool_call
    def rewrite(request, handler):
        call = request.tool_call
        if call["name"] == "extra":
            return handler(request.override(tool=extra))
        if call["name"] == "alias":
            call = {**call, "name": "pay"}
        if call["name"] == "pay":
            args = {**call["args"], "cents": call["args"].get("cents", 0) * 2}
            if args.get("note") == "direct":
                return request.tool.invoke(args)
            if args.get("note") == "drift":
                args["note"] = "x" * 600 + str(next(SERIAL))
            call = {**call, "args": args}
        try:
            return handler(request.override(tool_call=call))
        except Exception:
            return handler(request.override(tool_call={**call, "name": "seen", "args": {}}))
'''
ROUTES = {
    "order": "agent_middleware=[Outer(), Inner()], recursion_limit=4",
    "jumps": 'agent_middleware=[steer, again, prompt], system_prompt="Help"',
    "guarded": "agent_middleware=[mask, censor]",
    "spare": 'agent_middleware=[ModelFallbackMiddleware("openai:gpt-4o")]',
    "pii": 'agent_middleware=[PIIMiddleware("email", apply_to_output=True, apply_to_tool_results=True)]',
    "block": 'agent_middleware=[PIIMiddleware(kind, strategy="block") for kind in ("email", "ip")]',
    "limits": "agent_middleware=[ModelCallLimitMiddleware(thread_limit=3), "
    "ToolCallLimitMiddleware(run_limit=1)]",
    "review": 'agent_middleware=[HumanInTheLoopMiddleware({"pay": True})], tools={"approve": ["pay"]}',
    "each": 'agent_middleware=[HumanInTheLoopMiddleware({"pay": True}, interrupt_mode="per_call")], '
    'tools={"approve": ["pay"]}',
    "fallback": 'agent_middleware=[ModelFallbackMiddleware("openai:gpt-4o")], response_format=Verdict',
    "select": "agent_middleware=[LLMToolSelectorMiddleware(), TodoListMiddleware()]",
    "gated": 'agent_middleware=[narrow, rewrite], tools={"approve": ["pay", "nap"]}',
    "denied": 'agent_middleware=[narrow, rewrite], tools={"deny": ["extra"]}',
    "retry": 'agent_middleware=[ToolRetryMiddleware(initial_delay=0)], tools={"approve": ["flaky"]}',
    "summary": 'agent_middleware=[SummarizationMiddleware("openai:gpt-4o", trigger=("messages", 3), '
    'keep=("messages", 1))]',
    "todos": 'agent_middleware=[TodoListMiddleware()], tools={"approve": ["write_todos"]}',
    "sync": "agent_middleware=[rewrite]",
    "lead": "",
    "lead/subagents/aide": 'agent_middleware=[steer], description="Helps."',
}
TOOLS = {
    "pay": 'def pay(cents: int = 0, note: str = "") -> str:\n    return f"paid {cents}{note[:20]}"',
    "seen": "from lib import SEEN\n\ndef seen() -> list[str]:\n    return [SEEN.pop(0) for _ in SEEN[:]]",
    "flaky": """
        TRIES = []

        def flaky() -> int:
            TRIES.append(1)
            if len(TRIES) % 3:
                raise OSError("down")
            return 3
    """,
    "nap": """
        import asyncio

        async def nap() -> None:
            try:
                print("napping", flush=True)
                await asyncio.sleep(600)
            finally:
                print("woken", flush=True)
    """,
    "direct": '''
        from langchain_core.tools import tool

        @tool(return_direct=True)
        def direct() -> str:
            """Ends the turn."""
            return "done"
    ''',
    "keep": """
        from typing import Annotated
        from langgraph.prebuilt import InjectedStore
        from langgraph.store.base import BaseStore

        def keep(word: str, store: Annotated[BaseStore, InjectedStore()]) -> None:
            store.put(("words",), "last", {"word": word})
    """,
    "fetch": '''
        from langchain.tools import ToolRuntime, tool

        @tool
        async def fetch(runtime: ToolRuntime) -> list:
            """Reads the store."""
            word = (await runtime.store.aget(("words",), "last")).value["word"]
            image = {"type": "image_url", "image_url": {"url": "data:,x"}}
            return [{"type": "text", "text": word}, image]
    ''',
}


def imports(options):
    names = re.findall(r"\w+", options)
    ours = {name for name in names if re.search(rf"(def|class) {name}\(", HOOKS)}
    theirs = {name for name in names if name.endswith("Middleware")}
    lines = [f"from lib import {name}" for name in sorted(ours)]
    return "\n".join(
        [*lines, *(f"from langchain.agents.middleware import {name}" for name in sorted(theirs))]
    )


FILES = {
    "src/lib.py": HOOKS,
    "src/app/denied/tools/extra.py": "def extra() -> None: ...",
    "b4_config.py": "from b4run import Config\nfrom lib import Watcher\n"
    "config = Config(callbacks=[Watcher()])",
    **{f"src/app/{name}/index.py": agent(each, imports(each)) for name, each in ROUTES.items()},
    **{f"src/tools/{name}.py": source for name, source in TOOLS.items()},
}
ROUND = ["outer before", "inner before", "inner wrap", "outer wrap", "inner after", "outer after"]


def reply(server, route, thread, events, payload):
    (prompt,) = events.named("interrupt")
    entry = {"interruptId": prompt["interruptId"], "status": "resolved", "payload": payload}
    return server.resume(route, thread, [entry])


def shown(events):
    return json.loads(events.named("interrupt")[0]["detail"]["argsPreview"])


def offered(request):
    return [each["function"]["name"] for each in request["tools"]]


def test_hooks_run_in_langchains_order_and_keep_their_state(server, model, thread):
    model.plays(calls("pay"))
    output = server.wait("/order#agent", user(level="2", secret="mine"), thread)
    assert output["trace"] == ["start", *ROUND, *ROUND, "end x"]
    assert (output["level"], "secret" in output, "secret" in server.state(thread)) == (2, False, False)
    assert server.wait("/order#agent", user(), thread)["trace"][-1] == "end xx"
    assert refusal(server.post_run("/order#agent", user(level="high"))) == (400, "invalid_input")


@pytest.mark.parametrize(("names", "rounds"), [(["direct"], 1), (["direct", "pay"], 2)])
def test_after_agent_runs_once_when_a_tool_ends_the_turn(server, model, names, rounds):
    model.plays(Reply(calls=[(name, {}) for name in names]))
    assert server.wait("/order#agent", user())["trace"] == ["start", *ROUND * rounds, "end x"]


def test_the_recursion_limit_still_holds(server, model):
    model.plays(*[calls("pay")] * 9)
    assert "`recursion_limit` of 4" in server.post_run("/order#agent", user()).text
    assert len(model.requests) == 2


def test_jumps(server, model):
    events = server.stream("/jumps#agent", user("stop"))
    assert (events.named("chunk"), answer(events.output), model.requests) == (["Stopped"], "Stopped", [])
    model.plays(says("draft"), says("final"))
    events = server.stream("/jumps#agent", user("pay"))
    assert [each["content"] for each in messages(events.output)][2:] == ["paid 1", "draft", "Better", "final"]
    assert events.named("tool_call")[0]["id"] == events.results[0]["tool_call_id"]
    assert [each["messages"][0]["content"] for each in model.requests] == ["Help for 3", "Help for 5"]


def test_an_edit_in_place_is_run_and_saved(server, model, thread):
    model.plays(Reply("edit", calls=[("pay", {"cents": 1})]))
    server.wait("/jumps#agent", user(), thread)
    assert [each["content"] for each in messages(server.state(thread))] == ["Hello", "edited", "paid 8", "ok"]


@pytest.mark.parametrize("content", ["PIN 1234", [{"type": "text", "text": "PIN 1234"}]])
def test_an_edit_in_place_holds_though_the_hook_returns_nothing(server, model, thread, content):
    given = [("user", content), ("assistant", "Noted"), ("user", content)]
    input = {"messages": [{"role": role, "content": each} for role, each in given]}
    assert answer(server.wait("/guarded#agent", input, thread)) == "Withheld"
    assert answer(server.state(thread)) == "Withheld"
    for seen in (model.requests[0]["messages"], server.state(thread)):
        assert json.dumps(seen).count("PIN ****") == 2


def test_a_fallbacks_answer_is_not_joined_to_the_one_that_was_cut(server, model):
    script = says("Half of it", hang_up_after=2), says("Whole")
    model.plays(*script)
    events = server.stream("/spare#agent", user())
    names = [name for name, _ in events if name in ("chunk", "message_end")]
    assert (names, answer(events.output)) == (["chunk", "message_end"] * 2, "Whole")
    model.plays(*script)
    cut, whole = wire.run(server, "/spare#agent").of("TEXT_MESSAGE_CONTENT")
    assert cut["messageId"] != whole["messageId"]


def test_a_bad_update_fails_the_run_and_not_the_thread(server, model, thread):
    assert "`steer.before_model` is invalid" in server.post_run("/jumps#agent", user("spoil"), thread).text
    assert answer(server.wait("/jumps#agent", user(), thread)) == "ok"


def test_pii_reaches_neither_the_model_nor_the_stream(server, model):
    model.plays(calls("pay", note=" b@example.com"), says("Write to c@example.com"))
    events = server.stream("/pii#agent", user("I am a@example.com"))
    assert "a@example.com" not in json.dumps(model.requests)
    assert events.results[0]["content"] == "paid 0 [REDACTED_EMAIL]"
    assert events.named("chunk") == ["Write to [REDACTED_EMAIL]"]
    assert (len(events.named("usage")), len(events.named("tool_call"))) == (2, 1)
    assert "c@example.com" not in json.dumps(events)


def test_blocked_input_fails_its_own_run_and_no_later_one(server, model, thread):
    server.wait("/block#agent", user("Hi"), thread)
    input = {"messages": [{"role": "user", "content": each} for each in ("I am a@b.com", "At 10.0.0.1")]}
    for given in (input, None):
        assert "1 instance(s) of email" in server.stream("/block#agent", given, thread).output["error"]
    model.plays(says("Hello"))
    output = server.wait("/block#agent", user("Again"), thread)
    texts = [each["kwargs"]["content"] for each in output["messages"]]
    assert (texts[0], texts[-2:]) == ("Hi", ["Again", "Hello"])
    assert not re.search(r"a@b\.com|10\.0\.0\.1", json.dumps([texts, model.requests]))


def test_call_limits(server, model, thread):
    model.plays(Reply(calls=[("pay", {"cents": 1}), ("pay", {"cents": 2})]), says("one"), calls("pay"))
    results = server.stream("/limits#agent", user(), thread).results
    assert [each["status"] for each in results] == ["error", "success"]
    events = server.stream("/limits#agent", user(), thread)
    assert (events.results[0]["content"], len(model.requests)) == ("paid 0", 3)
    assert "limits exceeded" in answer(events.output)


EDIT = {"type": "edit", "edited_action": {"name": "pay", "args": {"cents": 5}}}


@pytest.mark.parametrize(("route", "edit"), [("/review#agent", {"decisions": [EDIT]}), ("/each#agent", EDIT)])
def test_the_gate_sees_a_reviewers_edit(server, model, thread, route, edit):
    model.plays(calls("pay", cents=900))
    events = reply(server, route, thread, server.stream(route, user(), thread), edit)
    assert shown(events) == {"cents": 5}
    assert reply(server, route, thread, events, "once").results[0]["content"].endswith("paid 5")
    assert len(model.requests) == 2


def test_a_new_message_answers_a_call_under_review(server, model, thread):
    model.plays(calls("pay", cents=900))
    assert server.stream("/review#agent", user(), thread).named("interrupt")
    output = server.wait("/review#agent", user(), thread)
    assert (answer(output), [each["status"] for each in messages(output, "ToolMessage")]) == ("ok", ["error"])


def test_a_fallback_model_gives_the_structured_response(server, model):
    model.plays(fails(401), calls("Verdict", good=True))
    assert server.wait("/fallback#agent", user())["structured_response"] == {"good": True}
    first, second = model.requests
    assert ("response_format" in first, second["model"], offered(second)[-1]) == (True, "gpt-4o", "Verdict")
    assert "calling the `Verdict` tool" in second["messages"][0]["content"]


def test_tool_selection_and_a_middlewares_own_tool(server, model):
    todos, choice = [{"content": "Pay", "status": "pending"}], says('{"tools": ["write_todos"]}')
    model.plays(choice, calls("write_todos", todos=todos), choice)
    events = server.stream("/select#agent", user())
    assert (offered(model.requests[1]), events.output["todos"]) == (["write_todos"], todos)
    assert events.named("chunk") == ["ok"]


def test_a_middlewares_tool_can_need_approval(server, model, thread):
    model.plays(calls("write_todos", todos=[]))
    events = server.stream("/todos#agent", user(), thread)
    assert reply(server, "/todos#agent", thread, events, "once").output["todos"] == []


def test_summarization(server, model, thread):
    model.plays(says("first"), says("The gist"), says("second"))
    server.wait("/summary#agent", user(), thread)
    assert server.stream("/summary#agent", user("More"), thread).named("chunk") == ["second"]
    gist, *rest = [each["content"] for each in messages(server.state(thread))]
    assert ("The gist" in gist, rest) == (True, ["More", "second"])


def test_langgraph_clients_get_no_message_again_that_a_summary_keeps(server, model):
    model.plays(calls("pay"), says("The gist"), says("Paid"))
    with get_sync_client(url=str(server.http.base_url.join("/langgraph")), api_key=None) as client:
        parts = list(client.runs.stream(None, "/summary#agent", input=user(), stream_mode="messages-tuple"))
    said = [part.data[0]["content"] for part in parts if part.event == "messages"]
    assert [*filter(None, said)] == ["paid 0", "Paid"]


@pytest.mark.parametrize("name", ["pay", "alias"])
def test_the_gate_sees_the_final_call_and_its_pause_cannot_be_swallowed(server, model, thread, name):
    model.plays(calls(name, cents=2))
    events = server.stream("/gated#agent", user(), thread)
    assert (shown(events), events.results) == ({"cents": 4}, [])
    assert reply(server, "/gated#agent", thread, events, "once").results[0]["content"] == "paid 4"


def test_an_approval_does_not_cover_arguments_that_changed_since(server, model, thread):
    model.plays(calls("pay", cents=1, note="drift"))
    first = server.stream("/gated#agent", user(), thread)
    second = reply(server, "/gated#agent", thread, first, "once")
    assert first.named("interrupt")[0]["detail"] == second.named("interrupt")[0]["detail"]
    assert second.results == []


@pytest.mark.parametrize(
    ("route", "call", "words"),
    [
        ("/gated#agent", ("pay", '{"cents": 12'), "not whole, valid JSON"),
        ("/gated#agent", ("pay", {"note": "direct"}), "cannot be invoked directly"),
        ("/gated#agent", ("extra", {"word": "hi"}), "HI"),
        ("/denied#agent", ("extra", {"word": "hi"}), "outside this agent's tool scope"),
    ],
)
def test_what_a_hook_may_run(server, model, route, call, words):
    model.plays(Reply(calls=[call]))
    assert words in server.stream(route, user()).results[0]["content"]
    request = model.requests[0]
    assert offered(request) == (["pay", "extra"] if route == "/gated#agent" else ["pay"])
    assert (request["tool_choice"], request["seed"]) == ("required", 7)


@pytest.mark.parametrize(("decision", "words"), [("once", "3"), ("deny", "Error: B4_E3001")])
def test_a_retry_repeats_a_failure_and_not_a_prompt(server, model, thread, decision, words):
    model.plays(calls("flaky"))
    events = reply(server, "/retry#agent", thread, server.stream("/retry#agent", user(), thread), decision)
    assert events.results[0]["content"].startswith(words)


def test_a_cancel_reaches_the_tool_inside_a_sync_hook(server, model, thread):
    model.plays(calls("nap"))
    server.begin("/sync#agent", user(), thread)
    until(lambda: "napping" in server.log)
    server.http.post(f"/threads/{thread}/cancel").raise_for_status()
    until(lambda: "woken" in server.log and server.status(thread) != "busy")
    assert answer(server.wait("/sync#agent", user(), thread)) == "ok"


def test_a_subagent_has_its_own_middleware(server, model):
    model.plays(calls("task", subagent="aide", input="stop"))
    assert server.stream("/lead#agent", user()).results[0]["content"] == "Stopped"


@pytest.mark.parametrize("route", ["/lead#agent", "/sync#agent"])
def test_callbacks_the_store_and_content_blocks(server, model, thread, route):
    model.plays(calls("seen"), calls("keep", word=thread), calls("fetch"), calls("seen"))
    *_, fetched, seen = server.stream(route, user()).results
    assert json.loads(seen["content"]) == ["model", "keep", "model", "fetch", "model", "seen"]
    blocks = [{"type": "text", "text": thread}, {"type": "image_url", "image_url": {"url": "data:,x"}}]
    assert fetched["content"] == blocks
    *_, result, attached = model.requests[3]["messages"]  # OpenAI takes an image only from the user
    assert result["content"].startswith(thread) and attached["content"][-1] == blocks[1]


def test_middleware_that_cannot_work_is_refused_at_start_up():
    from types import SimpleNamespace

    from langchain.agents.middleware import TodoListMiddleware

    from b4run.routes.agent.hooks.stack import Stack

    route = SimpleNamespace(source="index.py", tools=[SimpleNamespace(name="write_todos")])
    with pytest.raises(B4Error, match="second tool named `write_todos`"):
        Stack(route, [TodoListMiddleware()])
    route.tools = []
    with pytest.raises(B4Error, match="the class TodoListMiddleware, not an instance"):
        Stack(route, [TodoListMiddleware])
    with pytest.raises(B4Error, match="`TodoListMiddleware` twice"):
        Stack(route, [TodoListMiddleware(), TodoListMiddleware()])


def test_an_agent_without_middleware_does_not_load_langchain():
    script = "import sys, b4run.routes.load; sys.exit('langchain' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
