"""Who may answer a prompt, and what a thread keeps of the answer."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from langgraph.types import Command

from ..errors import InvalidValues, RequestError
from ..routes import Program
from ..routes.answers import CANCELLED, resume_value, reviewed_calls
from ..routes.interrupts import approver_roles, as_raised, is_permission, not_an_approver
from ..stores import Thread
from ..support.logs import log
from ..support.times import timestamp
from . import refusals
from .owners import Caller, is_requester

Answers = Sequence[tuple[str, Any]]  # each an interrupt's id and a payload


class Resumption(NamedTuple):
    program: Program  # the route that paused is the one that continues
    values: dict[str, Any]  # all that the thread has been answered by now, by `resumeKey`
    entries: list[Mapping[str, Any]]  # for `Thread.approvals`

    @property
    def command(self) -> Command[Any]:
        return Command(resume=self.values)


def awaits_approval(thread: Thread) -> bool:
    """Whether a new run would throw away a prompt for an approver, or an answer that has been accepted."""
    return bool(thread.interrupts and thread.answers) or any(
        approver_roles(each["value"]) for each in thread.interrupts
    )


def may_approve(thread: Thread, roles: Sequence[str], caller: Caller) -> bool:
    if caller.is_operator:
        return True
    has_role = caller.principal is not None and not set(roles).isdisjoint(caller.principal.roles)
    return has_role and not is_requester(thread, caller)


def resumption(
    programs: Mapping[str, Program], thread: Thread, answers: Answers, caller: Caller, whole: bool = True
) -> Resumption:
    """Checks the answers, and stores nothing. If `whole`, they must leave no prompt waiting."""
    waiting = {each["interruptId"]: each for each in thread.waiting}
    named = sorted(id for id, _ in answers)
    if not thread.interrupts or (named != sorted(waiting) if whole else not waiting.keys() >= set(named)):
        raise refusals.wrong_interrupts()
    if not (program := programs.get(thread.route or "")):
        raise refusals.never_run()
    for id, payload in answers:
        roles = approver_roles(waiting[id]["value"])
        # Whoever reaches the thread may withdraw a request, since that runs nothing.
        if roles and payload is not CANCELLED and not may_approve(thread, roles, caller):
            raise not_an_approver(roles)
    try:
        values = {
            waiting[id]["resumeKey"]: resume_value(waiting[id], payload, program.check_edit)
            for id, payload in answers
        }
    except InvalidValues as error:
        raise RequestError(400, "invalid_request", f"Invalid resume: {error}.") from None
    entries = [entry for id, payload in answers if (entry := log_entry(waiting[id], payload, caller))]
    return Resumption(program, {**thread.answers, **values}, entries)


def log_entry(record: Mapping[str, Any], payload: Any, caller: Caller) -> Mapping[str, Any] | None:
    """Who answered, what and when. None for a graph's own `interrupt()`, which approves no call."""
    value = as_raised(record)
    if not (calls := value.get("action_requests") if is_permission(value) else reviewed_calls(value)):
        return None
    return {
        "interruptId": record["interruptId"],
        "kind": kind_of(value),
        "tools": [each["name"] for each in calls],
        "status": "cancelled" if payload is CANCELLED else "resolved",
        "payload": None if payload is CANCELLED else payload,
        "answered_by": caller.principal.id if caller.principal else None,
        "operator": caller.is_operator,
        "answered_at": timestamp(),
    }


def log_answers(thread: Thread, entries: Sequence[Mapping[str, Any]]) -> None:
    """The thread's own list goes when its owner deletes it. The log gets no arguments and no reasons."""
    for entry in entries:
        who = "the operator" if entry["operator"] else json.dumps(entry["answered_by"])
        payload = entry["payload"]
        decision = (
            payload.get("decision", "a review") if isinstance(payload, dict) else payload or "cancelled"
        )
        about = json.dumps(entry["tools"]), json.dumps(thread.thread_id), json.dumps(decision)
        log.info("The prompt for %s on thread %s was answered with %s by %s.", *about, who)


def kind_of(value: Any) -> str:
    return str(value["kind"]) if is_permission(value) else "review" if reviewed_calls(value) else "interrupt"
