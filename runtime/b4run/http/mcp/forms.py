"""A pending interrupt as the form of an elicitation, and a filled-in form as its answer."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mcp import types

from ...errors import InvalidValues
from ...routes.answers import CANCELLED, reviewed_calls
from ...routes.exposed import Schema, question_of
from ...routes.interrupts import approver_roles, as_raised, is_permission

_FIELD_TYPES = ("string", "number", "integer", "boolean")  # a form has no nested values
_FIELD_KEYS = ("type", "title", "description", "enum", "minimum", "maximum", "minLength", "maxLength")


class Form(NamedTuple):
    message: str
    schema: Schema
    to_payload: Callable[[Mapping[str, Any]], Any]
    declined: Any = CANCELLED

    def payload(self, reply: types.ElicitResult) -> Any:
        """Raises `InvalidValues`."""
        if reply.action != "accept":
            return self.declined
        content = reply.content or {}
        if missing := [name for name in self.schema["required"] if content.get(name) is None]:
            raise InvalidValues((name, "Field required") for name in missing)
        return self.to_payload(content)


def form_for(record: Mapping[str, Any]) -> Form | None:
    """None if it is for an approver, or if its answer does not fit in a form."""
    value, question = as_raised(record), question_of(record)
    if approver_roles(value):
        return None
    if is_permission(value):
        return Form(question, _choice("once", "deny"), _decision, "deny")
    if calls := reviewed_calls(value):

        def review(content: Mapping[str, Any]) -> Any:
            decision = {"type": content["decision"]}
            return {"decisions": [decision] * len(calls)} if "action_requests" in value else decision

        return Form(question, _choice("approve", "reject"), review)
    asked = record.get("schema") or {"type": "string"}
    if asked.get("type") in _FIELD_TYPES:
        return Form(question, _object({"answer": asked}, ["answer"]), lambda content: content["answer"])
    fields = asked.get("properties")
    if fields and all(each.get("type") in _FIELD_TYPES for each in fields.values()):
        return Form(question, _object(fields, asked.get("required", [])), dict)
    return None


def _decision(content: Mapping[str, Any]) -> Any:
    if content["decision"] not in ("once", "deny"):
        raise InvalidValues([("decision", 'Must be "once" or "deny"')])
    return content["decision"]


def _choice(*choices: str) -> Schema:
    return _object({"decision": {"type": "string", "enum": list(choices)}}, ["decision"])


def _object(fields: Mapping[str, Schema], required: list[str]) -> Schema:
    properties = {
        name: {key: each[key] for key in _FIELD_KEYS if key in each} for name, each in fields.items()
    }
    return {"type": "object", "properties": properties, "required": required}
