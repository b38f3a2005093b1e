"""Reads what a person answered. A malformed answer is refused here, while its prompt still stands."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Final, get_args

from ..errors import InvalidValues
from ..permissions import Decision
from .interrupts import ANSWER, EDITABLE, REPEAT, approver_roles, as_raised, is_permission

CANCELLED: Final = object()  # the payload of an interrupt that the client dismissed
_LONGEST_REASON = 2000
_FORMS = (
    'A permission is answered with "once", "always", "deny", {"decision": "once", "input": {...}} '
    'or {"decision": "deny", "reason": "..."}'
)

# Of a subagent's route id or None, a tool's name, and its edited arguments. Raises `InvalidValues`.
CheckEdit = Callable[[str | None, str, Mapping[str, Any]], None]


def reviewed_calls(value: Any) -> list[Mapping[str, Any]]:
    """The calls that LangChain's `HumanInTheLoopMiddleware` asks about, in either of its modes."""
    match value:
        case {"type": "tool_approval", "tool_call_id": _, "name": str(), "args": _}:
            return [value]
        case {"action_requests": list(calls), "review_configs": list()} if not is_permission(value):
            return calls if all(isinstance(each, dict) and "name" in each for each in calls) else []
    return []


def resume_value(record: Mapping[str, Any], payload: Any, check_edit: CheckEdit) -> Any:
    """What the task that raised a pending interrupt is resumed with. Raises `InvalidValues`."""
    value = as_raised(record)
    if is_permission(value):
        return _permission(value, payload, check_edit)
    if isinstance(payload, dict) and ANSWER in payload:  # it would pass for the answer to a permission
        raise InvalidValues([(f"payload.{ANSWER}", "This key is reserved")])
    if not (calls := reviewed_calls(value)):
        return None if payload is CANCELLED else payload
    if "action_requests" not in value:
        return _review(payload, value["name"], _allowed_by(record.get("schema")), "payload", check_edit)
    decisions = payload.get("decisions") if isinstance(payload, dict) else None
    if payload is CANCELLED:
        decisions = [CANCELLED] * len(calls)
    if not (isinstance(decisions, list) and len(decisions) == len(calls)):
        why = f'A review is answered with {{"decisions": [...]}}, one for each of its {len(calls)} calls'
        raise InvalidValues([("payload", why)])
    configs = (each for each in value["review_configs"] if isinstance(each, dict))
    allowed = {each.get("action_name"): each.get("allowed_decisions") for each in configs}
    return (payload if isinstance(payload, dict) else {}) | {
        "decisions": [
            _review(each, call["name"], allowed.get(call["name"]), f"payload.decisions.{at}", check_edit)
            for at, (call, each) in enumerate(zip(calls, decisions, strict=True))
        ]
    }


def _permission(value: Mapping[str, Any], payload: Any, check_edit: CheckEdit) -> dict[str, Any]:
    if value["kind"] == REPEAT:  # whoever answers it has been answering in LangChain's form
        payload = _from_review(value, payload)
    answer = {"decision": "deny"} if payload is CANCELLED else payload
    if not isinstance(answer, dict):
        answer = {"decision": answer}
    decision = answer.get("decision")
    if decision not in get_args(Decision):
        raise InvalidValues([("payload", _FORMS)])
    extra = {"once": "input", "deny": "reason"}.get(str(decision))
    if answer.keys() - {"decision", extra}:
        raise InvalidValues([("payload", _FORMS)])
    if decision == "always" and value["detail"].get("always") is False:
        raise InvalidValues([("payload", 'This prompt cannot be answered with "always". Use "once"')])
    bound = {ANSWER: value["interruptId"], "kind": value["kind"], "decision": decision}
    if roles := approver_roles(value):
        bound["by"] = roles
    if (reason := answer.get("reason")) is not None:
        if not (isinstance(reason, str) and len(reason) <= _LONGEST_REASON):
            raise InvalidValues([("payload.reason", f"Must be text of up to {_LONGEST_REASON} characters")])
        bound["reason"] = reason
    if "input" in answer:
        if value["kind"] not in EDITABLE:
            raise InvalidValues([("payload.input", f"A prompt of the kind `{value['kind']}` takes no edit")])
        tool = value["action_requests"][0]["name"]
        _check_arguments(value.get("routeId"), tool, answer["input"], "payload.input", check_edit)
        bound |= {"tool": tool, "input": answer["input"]}
    return bound


def _review(decision: Any, tool: str, allowed: Sequence[str] | None, at: str, check_edit: CheckEdit) -> Any:
    allowed = allowed or ("approve", "edit", "reject", "respond")
    if decision is CANCELLED:
        if "reject" not in allowed:
            raise InvalidValues([(at, f"The review of `{tool}` cannot be rejected, and so not cancelled")])
        return {"type": "reject"}
    kind = decision.get("type") if isinstance(decision, dict) else None
    if kind not in allowed:
        raise InvalidValues([(f"{at}.type", f"Must be one of: {', '.join(allowed)}")])
    if not isinstance(decision.get("message", None if kind == "respond" else ""), str):
        raise InvalidValues([(f"{at}.message", "Must be a string")])
    if kind == "edit":
        action = decision.get("edited_action")
        if not (isinstance(action, dict) and isinstance(action.get("name"), str)):
            raise InvalidValues([(f"{at}.edited_action", "Must be an object with `name` and `args`")])
        _check_arguments(None, action["name"], action.get("args"), f"{at}.edited_action.args", check_edit)
    return decision


def _allowed_by(schema: Any) -> list[str] | None:
    """The decisions of a review of one call. It lists them only in the schema of its answer."""
    match schema:
        case {"discriminator": {"mapping": dict(kinds)}}:
            return [*kinds]
        case {"properties": {"type": {"const": str(kind)}}}:
            return [kind]
    return None


def _check_arguments(route_id: str | None, tool: str, arguments: Any, at: str, check_edit: CheckEdit) -> None:
    if not isinstance(arguments, dict):
        raise InvalidValues([(at, "Must be an object that holds all of the call's arguments")])
    try:
        check_edit(route_id, tool, arguments)
    except InvalidValues as error:
        raise InvalidValues((f"{at}.{path}".rstrip("."), why) for path, why in error.issues) from None


def payloads_by_key(waiting: Sequence[Mapping[str, Any]], resume: Any) -> dict[str, Any]:
    """LangGraph's clients answer by interrupt id, with one decision for each, or plainly if one waits.

    `waiting` has the pending records, and the result is by their `resumeKey`. Raises `InvalidValues`.
    """
    values = {each["resumeKey"]: as_raised(each) for each in waiting}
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
    return {id: _from_review(values[id], payload) for id, payload in given.items()}


def _from_review(value: Any, payload: Any) -> Any:
    """An answer to a permission in LangChain's form, as b4c spells it. Anything else stays as it is."""
    match payload if is_permission(value) else None:
        case {"decisions": [{"type": "approve"}]}:
            return "once"
        case {"decisions": [{"type": "reject"} as decision]}:
            return {"decision": "deny", "reason": decision.get("message") or None}
        case {"decisions": [{"type": "edit", "edited_action": {"name": name, "args": arguments}}]}:
            if name != value["action_requests"][0]["name"]:
                raise InvalidValues([("resume", "An edit can change a call's arguments, and not its tool")])
            return {"decision": "once", "input": arguments}
    return payload
