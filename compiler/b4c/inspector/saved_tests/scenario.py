"""Decides what the scenario of a recorded turn is given, and what it expects."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from b4c import ir
from b4c.replay_names import INERT_TOOLS, SUMMARY_PROMPT, prompt_name
from b4run.contract.capabilities import BUILT_IN_TOOLS, TASK
from b4run.errors import unexpected

from .messages import Message, comparable, messages_of, read_message
from .turn import Json, NotReplayable, Turn

_NAME_CHARACTERS = 60
_NOT_RUN = "Error: the call was not run"
_ANSWER_FIELD = "structured_response"
_SUMMARY_FIELD = "b4_summary"


class Result(NamedTuple):
    """A `ToolCallResult` in the test."""

    name: str
    content: Any
    is_error: bool
    id: str


@dataclass
class Draft:
    name: str
    arguments: dict[str, Any] = field(default_factory=dict)  # of `Scenario`
    equal: list[tuple[str, Any]] = field(default_factory=list)  # Python about `result`, and its value
    results: list[Result] = field(default_factory=list)  # that the real tools must give
    state: Json = field(default_factory=dict)  # that a graph must end with
    tools: list[str] = field(default_factory=list)  # that would run, if the real ones do
    notes: list[str] = field(default_factory=list)
    lacks_consent: bool = False  # it needs the real tools, and they were not asked for


def draft_scenario(app: ir.App, route: ir.Route, turn: Turn, real_tools: bool) -> Draft:
    kind, last = route.entry.kind, turn.last
    error = _expected_error(turn)
    messages = messages_of(turn.after)
    start = _first_answer(turn, messages)
    said = [each.text for each in messages[:start] if each.role == "user"]
    words = " ".join(said[-1].replace("::", " ").split()) if said else ""
    draft = Draft(words[:_NAME_CHARACTERS].strip() or f"the run of {last['created_at']}")
    draft.arguments["input"] = _input(route, turn, messages[:start])
    if isinstance(last["owner"], str):
        draft.arguments["principal"] = last["owner"]
    if kind == "agent":
        _replay_agent(draft, app, turn, messages, start, real_tools)
    else:
        _replay_code(draft, kind, turn, messages[start:], real_tools)
    if error:
        draft.arguments["error"] = error
    else:
        _expect_output(draft, kind, turn, messages[start:], real_tools)
    return draft


def _expected_error(turn: Turn) -> str | None:
    last = turn.last
    if last["outcome"] != "failed":
        return None
    models = [step for step in last.get("steps", ()) if step["kind"] == "model"]
    if models and models[-1]["status"] == "error":
        raise NotReplayable(
            f"The run's last model call has no answer to replay. {models[-1]['error'] or ''}".strip()
        )
    if last["error"] == unexpected(last["run_id"]):
        raise NotReplayable("The run's error is hidden from a principal. Save it as the operator.")
    return str(last["error"]).strip().partition("\n")[0]


def _first_answer(turn: Turn, messages: list[Message]) -> int:
    """Where the messages end that the run was given, or that the thread had already."""
    answers = {step.get("message_id") for step in turn.steps("model")} - {None}
    end = next((at for at, each in enumerate(messages) if each.fields.get("id") in answers), len(messages))
    if "first_message" not in turn.runs[0]:
        return min(len(messages_of(turn.before)), end)
    return max((at for at, each in enumerate(messages[:end], 1) if each.role == "user"), default=end)


def _input(route: ir.Route, turn: Turn, history: list[Message]) -> Any:
    """A scenario starts on a new thread, so what the thread held becomes part of its input."""
    given = turn.runs[0].get("input")
    if not isinstance(given, dict | None):
        return given
    held = dict(turn.before)
    if route.entry.kind == "agent":
        held = {name: held[name] for name in (route.state and route.state.fields) or () if name in held}
    known = {**turn.after, **turn.last.get("params", {})}
    params = {each.name: known[each.name] for each in route.params if each.name in known}
    input = {**held, **params, **(given or {})}
    if history:
        input["messages"] = [each.as_input() for each in history]
    match input:
        case {"messages": [{"role": "user", "content": str(text)}]} if len(input) == 1 and history:
            return text
    return input


def _replay_agent(
    draft: Draft, app: ir.App, turn: Turn, messages: list[Message], start: int, real_tools: bool
) -> None:
    exchanges = [*_exchanges(messages, start, [*turn.subagents])]
    fixtures = [{"match": match, "response": each.as_response()} for match, each in exchanges if match]
    if summary := turn.after.get(_SUMMARY_FIELD):
        fixtures.append(
            {"match": {"systemMessage": SUMMARY_PROMPT}, "response": {"content": summary["text"]}}
        )
    calls = [call for fixture in fixtures for call in fixture["response"].get("toolCalls", ())]
    draft.tools = sorted({call["name"] for call in calls} - INERT_TOOLS)
    answered = [each for each in _prompts(turn) if real_tools or not _is_asked_inside_a_tool(each[0])]
    _undo_edits(calls, answered)
    draft.arguments["fixtures"] = fixtures
    if not real_tools:
        denied = {step.get("tool_call_id") for step in turn.steps("tool") if step["status"] == "denied"}
        results = [_result(each) for _, each in exchanges if each.role == "tool"]
        draft.arguments["tool_results"] = [each for each in results if _has_run(each, denied)]
        if any(map(_is_asked_inside_a_tool, turn.last.get("interrupts", ()))):
            draft.lacks_consent = True
            draft.notes.append("The run paused inside a tool, which only the real tool does again.")
        elif draft.tools:
            draft.notes.append("No tool runs: each call gets the result that was recorded.")
    answers: dict[str, Any] = _answers(answered)
    # An earlier Always let these calls through, and a test starts with no grants.
    guarded = {name for each in app.routes for name in dict(each.entry.scope).get("approve", ())}
    waiting = {_name(each) for each in turn.last.get("interrupts", ())}
    answers |= {name: "once" for name in draft.tools if name in guarded - waiting - answers.keys()}
    if answers:
        draft.arguments["answers"] = answers


def _exchanges(messages: list[Message], start: int, subagents: list[Json]) -> Iterator[tuple[Json, Message]]:
    """Each message from `start`, those of subagents in their place. A model's comes with what it matches."""
    question, step = "", 0
    for at, message in enumerate(messages):
        if message.role == "user" and message.text:
            question, step = message.text, 0
        if at >= start:
            yield {"userMessage": question, "step": step} if message.role == "assistant" else {}, message
            for id in (call["id"] for call in message.calls if call["name"] == TASK):
                if child := next((each for each in subagents if each["tool_call_id"] == id), None):
                    subagents.remove(child)  # some models repeat the ids of calls
                    yield from _exchanges(messages_of(child), 0, subagents)
        step += message.role == "assistant"


def _result(message: Message) -> Result:
    fields = message.fields
    return Result(fields.get("name") or "", message.content, message.is_error, fields["tool_call_id"])


def _has_run(result: Result, denied: set[Any]) -> bool:
    """A call that was refused gets no result in the test, so that the test fails if it is let through."""
    if result.name in INERT_TOOLS or (result.is_error and str(result.content).startswith(_NOT_RUN)):
        return False
    return result.id not in denied or result.name in BUILT_IN_TOOLS  # these ask from inside


def _replay_code(draft: Draft, kind: str, turn: Turn, made: list[Message], real_tools: bool) -> None:
    """For a graph, a workflow or a chain. Its prompts are unknown, so the answers take turns."""
    if any(run.get("steps_omitted") for run in turn.runs):
        raise NotReplayable("The run has more steps than the record keeps, so its calls are not all known.")
    answers = {each.fields.get("id"): each for each in made if each.role == "assistant"}
    steps = [step for step in turn.steps("model") if step["status"] == "success"]
    if kind == "chain" and len(steps) == 1 and (output := turn.last.get("output")):
        # With one model call, the output is that answer or what a parser made of it.
        text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
        answers[steps[0].get("message_id")] = read_message(output) or Message("assistant", {"content": text})
    if lost := [step for step in steps if step.get("message_id") not in answers]:
        raise NotReplayable(
            f"The {kind} called {lost[0]['name']}, and that answer is not among its thread's messages. "
            "The record keeps no answers of its own. Record them with `b4c eval --record`."
        )
    if steps:
        responses = (answers[step.get("message_id")].as_response() for step in steps)
        draft.arguments["fixtures"] = [{"match": {}, "response": each} for each in responses]
    if given := _answers(_prompts(turn)):
        draft.arguments["answers"] = given
    called = {call["name"] for each in made for call in each.calls}
    draft.tools = sorted(called | {step["name"] for step in turn.steps("tool")})
    draft.notes.append(f"Saving runs the code of the {kind}, and so does each test.")
    if draft.tools and not real_tools:
        draft.lacks_consent = True
        draft.notes.append(f"The tools of a {kind} cannot be replayed, so this test needs the real ones.")
    elif kind == "workflow" and not draft.tools:
        draft.arguments["tool_results"] = []  # in case the code has gained a call since


def _prompts(turn: Turn) -> list[tuple[Json, Any]]:
    """Each prompt that was answered, with its answer."""
    asked: list[Json] = []
    answered = []
    for run in turn.runs:
        given = run.get("answers", {})
        answered += [(each, given[each["interruptId"]]) for each in asked if each["interruptId"] in given]
        asked = run.get("interrupts", [])
    return [(prompt, answer) for prompt, answer in answered if prompt.get("kind") != "repeat"]


def _name(prompt: Json) -> str:
    return prompt_name(prompt.get("kind"), prompt.get("detail", {}))


def _answers(answered: list[tuple[Json, Any]]) -> dict[str, Any]:
    answers: dict[str, list[Any]] = {}
    for prompt, answer in answered:
        is_plain = "kind" in prompt and len(answer) == 1
        answers.setdefault(_name(prompt), []).append(answer["decision"] if is_plain else answer)
    return answers


def _is_asked_inside_a_tool(prompt: Json) -> bool:
    match prompt:
        case {"kind": "tool" | "subagent" | "repeat"}:
            return False
        case {"value": {"action_requests": _} | {"type": "tool_approval"}}:  # LangChain's review
            return False
    return True


def _undo_edits(calls: list[dict[str, Any]], answered: list[tuple[Json, Any]]) -> None:
    """The thread shows an edited call as it ran. The prompt has what the model wrote, if that was short."""
    for prompt, answer in answered:
        if prompt.get("kind") != "tool" or "input" not in answer:
            continue
        edited = (_name(prompt), answer["input"])
        if call := next((each for each in calls if (each["name"], each["arguments"]) == edited), None):
            with contextlib.suppress(ValueError):
                call["arguments"] = json.loads(prompt["detail"]["argsPreview"])


def _expect_output(draft: Draft, kind: str, turn: Turn, made: list[Message], real_tools: bool) -> None:
    last = turn.last
    output = last.get("output") if last["outcome"] == "ok" and kind != "graph" else None
    if kind == "agent" and output is not None:  # a background run's is its whole state
        answer = turn.after.get(_ANSWER_FIELD)
        output = None if answer is None else {_ANSWER_FIELD: answer}
    if output not in (None, {}):
        draft.arguments["output"] = comparable(output)
    if kind == "graph":
        own = {name: value for name, value in turn.after.items() if not (name == "messages" and made)}
        draft.state = comparable(own)
    results = [_result(each) for each in made if each.role == "tool"]
    if kind == "agent" and any(each.calls for each in made):
        draft.equal.append(("result.tool_names", [call["name"] for each in made for call in each.calls]))
        failed = sorted(each.name for each in results if each.is_error)
        draft.equal.append(("sorted(each.name for each in result.tool_errors)", failed))
    if real_tools:
        draft.results = [each for each in results if not each.is_error and each.name in draft.tools]
    if waiting := last.get("interrupts"):
        draft.equal.append(("[each.kind for each in result.interrupts]", [*(p.get("kind") for p in waiting)]))
    elif made and made[-1].role == "assistant":
        draft.equal.append(("result.final_message", made[-1].text))
    if not (draft.equal or draft.state or draft.results or "output" in draft.arguments):
        raise NotReplayable("The run left no output, answer or state that a test could check.")
    if not waiting and (draft.equal or draft.state or draft.results):  # a `check` lets a run pause
        draft.equal.insert(0, ("result.interrupts", []))
