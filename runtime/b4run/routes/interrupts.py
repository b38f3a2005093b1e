"""A permission prompt as a LangGraph interrupt, and each answer bound to the one prompt that was shown.

LangGraph replays a paused task from its top, and hands out answers by position. So a prompt has an id of
its own, and an answer carries it.
"""

import contextlib
import hashlib
import json
from collections.abc import Collection, Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.types import Interrupt, interrupt

from ..errors import RequestError
from ..langgraph_internals import given_answers
from ..permissions import Decision, PermissionRequest, Refusal
from ..support.jsonable import jsonable
from .scope import scope_of

ANSWER = "b4_answers"  # in a resume value: the id of the prompt that it answers
EDITABLE = ("tool", "command", "subagent")  # the kinds of prompt that are about a whole call
REPEAT = "repeat"  # the kind of prompt for a reviewed call that is about to run again
_TYPE = "permission-request"
_ASKED_BEFORE = "This was answered before, and the call may already have taken effect."
_REVIEW = ("action_requests", "review_configs", "routeId")  # not in the event of b4c's own wire


class Interrupter:
    """The `Asker` of one tool call. `route_id` is of the agent that has the tool."""

    def __init__(
        self,
        config: RunnableConfig,
        call_id: str,
        tool: str,
        arguments: Mapping[str, Any],
        route_id: str = "",
    ) -> None:
        self._config, self._call_id, self._tool, self._route_id = config, call_id, tool, route_id
        self._given = [each for each in given_answers(config) if isinstance(each, dict) and ANSWER in each]
        edits = [at for at, each in enumerate(self._given) if each.get("tool") == tool and "input" in each]
        self._edit = edits[-1] if edits else -1
        self.is_edited = bool(edits)
        self.arguments = dict(self._given[self._edit]["input"] if edits else arguments)  # those to run
        self._taken: set[int] = set()
        self._pause: GraphBubbleUp | None = None

    def was_asked(self, kind: str) -> bool:
        return any(answer["kind"] == kind for answer in self._given)

    def answered(self, request: PermissionRequest) -> Decision | Refusal | None:
        if not self._given:
            return None
        id = self._id(request)
        # An edit was given for other arguments, and so under another id. It approves the edited call.
        found = [
            at
            for at, each in enumerate(self._given)
            if each[ANSWER] == id or (at == self._edit and each["kind"] == request.kind)
        ]
        if not found:
            return None
        answer = self._given[found[-1]]
        if answer["decision"] != "deny" and not _covers(answer.get("by", ()), request.terms.by):
            return None
        for at in {*found, *range(self._edit)} - self._taken:
            self._taken.add(at)
            with contextlib.suppress(GraphBubbleUp):
                interrupt(None)  # which saves an answer for a later replay, and keeps the positions
        decision: Decision = answer["decision"]
        return Refusal(answer["reason"]) if "reason" in answer else decision

    def ask(self, request: PermissionRequest) -> Decision:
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

    def _id(self, request: PermissionRequest) -> str:
        task = self._config["configurable"]["checkpoint_ns"]
        edited = [self.arguments] if self.is_edited else []  # whole, since a preview shows only their start
        text = json.dumps([task, self._call_id, [request.kind, request.detail], *edited], sort_keys=True)
        return f"perm-{hashlib.sha256(text.encode()).hexdigest()[:24]}"

    def _prompt(self, request: PermissionRequest) -> dict[str, Any]:
        scope, detail, id = scope_of(self._config), request.shown(), self._id(request)
        if id in scope.answered:  # or the person would think that their answer was lost, and give it again
            detail["reason"] = f"{_ASKED_BEFORE} {detail.get('reason', '')}".rstrip()
        prompt: dict[str, Any] = {
            "interruptId": id,
            "type": _TYPE,
            "kind": request.kind,
            "detail": detail,
        }
        if call_id := self._call_id if request.kind == "subagent" else scope.call_id:
            prompt["callId"] = call_id
        if scope.depth:
            prompt["routeId"] = self._route_id
        description = f"Permission is needed: {json.dumps(detail, ensure_ascii=False)}"
        arguments = jsonable(self.arguments, lenient=True)
        decisions = ["approve", "edit", "reject"] if request.kind in EDITABLE else ["approve", "reject"]
        prompt["action_requests"] = [{"name": self._tool, "args": arguments, "description": description}]
        prompt["review_configs"] = [{"action_name": self._tool, "allowed_decisions": decisions}]
        return prompt


def _covers(asked: Any, needed: Any) -> bool:
    """Whether all who could answer as one of the `asked` roles have one of the `needed` roles."""
    return not needed or bool(asked and set(asked) <= set(needed))


def is_permission(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and value.get("type") == _TYPE
        and "kind" in value
        and str(value.get("interruptId")).startswith("perm-")
    )


def approver_roles(value: Any) -> list[str]:
    """The roles of which whoever answers needs one. Empty if the requester may answer."""
    return list(value["detail"].get("by", ())) if is_permission(value) else []


def pending(raised: Interrupt) -> dict[str, Any]:
    """An interrupt as a thread records it. `resumeKey` is LangGraph's id for it."""
    value = jsonable(raised.value, lenient=True)
    if not is_permission(value):
        asked_for = getattr(raised, "response_schema", None)  # only a newer LangGraph has it
        schema = {"schema": asked_for} if asked_for else {}
        return {"interruptId": raised.id, "resumeKey": raised.id, "value": value, **schema}
    event = {name: each for name, each in value.items() if name not in _REVIEW}
    return {
        "interruptId": value["interruptId"],
        "resumeKey": raised.id,
        "value": {name: each for name, each in event.items() if name != "callId"},
        "event": event,
        "review": {name: value[name] for name in _REVIEW if name in value},
    }


def as_raised(record: Mapping[str, Any]) -> Any:
    """The value that LangGraph has for the interrupt."""
    return {**record["event"], **record.get("review", {})} if "event" in record else record["value"]


def as_event(record: Mapping[str, Any]) -> Mapping[str, Any]:
    return record.get("event") or {"interruptId": record["interruptId"], "value": record["value"]}


def as_listed(record: Mapping[str, Any]) -> dict[str, Any]:
    return {name: record[name] for name in ("interruptId", "resumeKey", "value")}


def not_an_approver(roles: Collection[str]) -> RequestError:
    message = (
        f"Only someone other than the requester, with one of these roles, may answer: {', '.join(roles)}."
    )
    return RequestError(403, "approver_required", message)
