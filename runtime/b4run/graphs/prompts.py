"""A permission prompt as a LangGraph interrupt, and each answer bound to the one prompt that was shown.

LangGraph replays a paused task from its top, hands out answers by position, and gives every pause of one
task the same id. So a prompt has an id of its own, and an answer carries it.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, Final, get_args

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.types import interrupt

from ..errors import InvalidValues
from ..jsonable import jsonable
from ..permissions import Decision, Request
from .scope import scope_of

CANCELLED: Final = object()  # the payload of an interrupt that the client dismissed
_TYPE = "permission-request"
_ANSWER = "b4_answers"
_REVIEW = ("action_requests", "review_configs")  # for LangChain's own review clients, and no other wire
_SCRATCHPAD = "__pregel_scratchpad"  # LangGraph has no public way to see a task's answers without taking one


class Interrupter:
    """The `Asker` of one tool call."""

    def __init__(self, config: RunnableConfig, call_id: str, tool: str, arguments: Mapping[str, Any]) -> None:
        self._config, self._call_id, self._tool, self._arguments = config, call_id, tool, arguments
        self._taken: set[str] = set()
        self._pause: GraphBubbleUp | None = None

    def was_asked(self, kind: str) -> bool:
        return any(answer["kind"] == kind for answer in self._answers().values())

    def answered(self, request: Request) -> Decision | None:
        answers = self._answers()
        if not answers or (id := self._id(request)) not in answers:
            return None
        if id not in self._taken:
            self._taken.add(id)
            interrupt(self._prompt(request))  # which saves it for a later replay, and keeps the positions
        decision: Decision = answers[id]["decision"]
        return decision

    def ask(self, request: Request) -> Decision:
        try:
            while self._pause is None:  # past any answer to a prompt that this replay did not repeat
                interrupt(self._prompt(request))
        except GraphBubbleUp as pause:
            self._pause = pause
        raise self._pause

    def pause_if_asked(self) -> None:
        """A tool's `except Exception`, or its task group, can swallow the exception that pauses the run."""
        if self._pause:
            raise self._pause

    def _answers(self) -> dict[str, Any]:
        given = self._config["configurable"][_SCRATCHPAD].resume
        return {each[_ANSWER]: each for each in given if isinstance(each, dict) and _ANSWER in each}

    def _id(self, request: Request) -> str:
        task = self._config["configurable"]["checkpoint_ns"]
        text = json.dumps([task, self._call_id, request], sort_keys=True)
        return f"perm-{hashlib.sha256(text.encode()).hexdigest()[:24]}"

    def _prompt(self, request: Request) -> dict[str, Any]:
        scope = scope_of(self._config)
        prompt: dict[str, Any] = {
            "interruptId": self._id(request),
            "type": _TYPE,
            "kind": request.kind,
            "detail": request.detail,
        }
        if call_id := self._call_id if request.kind == "subagent" else scope.call_id:
            prompt["callId"] = call_id
        description = f"Permission is needed: {json.dumps(request.detail, ensure_ascii=False)}"
        arguments = jsonable(self._arguments, lenient=True)
        prompt["action_requests"] = [{"name": self._tool, "args": arguments, "description": description}]
        prompt["review_configs"] = [{"action_name": self._tool, "allowed_decisions": ["approve", "reject"]}]
        return prompt


def is_permission(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("type") == _TYPE
        and "kind" in value
        and str(value.get("interruptId")).startswith("perm-")
    )


def pending(resume_key: str, value: Any) -> dict[str, Any]:
    """An interrupt as a thread records it. `resume_key` is LangGraph's id for it."""
    if not is_permission(value):
        return {"interruptId": resume_key, "resumeKey": resume_key, "value": value}
    event = {name: each for name, each in value.items() if name not in _REVIEW}
    return {
        "interruptId": value["interruptId"],
        "resumeKey": resume_key,
        "value": {name: each for name, each in event.items() if name != "callId"},
        "event": event,
        "review": {name: value[name] for name in _REVIEW if name in value},
    }


def as_raised(record: Mapping[str, Any]) -> Any:
    """The value that LangGraph has for the interrupt."""
    return {**record["event"], **record.get("review", {})} if "event" in record else record["value"]


def payloads_by_id(waiting: Sequence[tuple[str, Any]], resume: Any) -> dict[str, Any]:
    """LangGraph's clients answer by interrupt id, with one decision for each, or plainly if one waits.

    `waiting` has each interrupt's id and value. Raises `InvalidValues`.
    """
    values = dict(waiting)
    if isinstance(resume, dict) and resume and resume.keys() <= values.keys():
        given = resume
    elif len(values) == 1:
        given = dict.fromkeys(values, resume)
    elif (
        isinstance(resume, dict)
        and isinstance(many := resume.get("decisions"), list)
        and len(many) == len(values)
    ):
        given = {id: {"decisions": [one]} for id, one in zip(values, many, strict=True)}
    else:
        raise InvalidValues(
            [("resume", f"{len(values)} prompts are waiting. Answer each by its interrupt's id")]
        )
    return {id: _decision(values[id], payload) for id, payload in given.items()}


def _decision(value: Any, payload: Any) -> Any:
    match payload:
        case {"decisions": [{"type": "approve" | "reject" as kind}]} if is_permission(value):
            return "once" if kind == "approve" else "deny"
    return payload


def as_event(record: Mapping[str, Any]) -> Mapping[str, Any]:
    return record.get("event") or {"interruptId": record["interruptId"], "value": record["value"]}


def as_listed(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: record[name] for name in ("interruptId", "resumeKey", "value")}


def resume_value(value: Any, payload: Any) -> Any:
    """What the task that raised `value` is resumed with. Raises `InvalidValues`."""
    if not is_permission(value):
        return None if payload is CANCELLED else payload
    decision = "deny" if payload is CANCELLED else payload
    if decision not in get_args(Decision):
        raise InvalidValues([("payload", 'A permission is answered with "once", "always" or "deny"')])
    return {_ANSWER: value["interruptId"], "kind": value["kind"], "decision": decision}


def permission_answers(resume: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are safe to give again, because each fits only its own prompt."""
    return {key: each for key, each in resume.items() if isinstance(each, dict) and _ANSWER in each}
