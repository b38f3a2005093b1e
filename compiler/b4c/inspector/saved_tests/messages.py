"""A thread's messages, from the form that the server sends to those that a scenario takes."""

from typing import Any, NamedTuple

from .turn import Json

_ROLES = {"human": "user", "ai": "assistant"}


class Message(NamedTuple):
    role: str
    fields: Json

    @property
    def content(self) -> Any:
        return self.fields.get("content", "")

    @property
    def text(self) -> str:
        blocks = self.content if isinstance(self.content, list) else [self.content]
        return "".join(
            each if isinstance(each, str) else each.get("text", "") if each.get("type") == "text" else ""
            for each in blocks
        )

    @property
    def calls(self) -> list[Json]:
        return [*self.fields.get("tool_calls", ()), *self.fields.get("invalid_tool_calls", ())]

    @property
    def is_error(self) -> bool:
        return self.fields.get("status") == "error"

    def as_input(self) -> dict[str, Any]:
        message = {"role": self.role, "content": self.text if self.role == "assistant" else self.content}
        if self.role == "tool":
            message["tool_call_id"] = self.fields["tool_call_id"]
        if self.calls:
            message["tool_calls"] = [
                {
                    "id": call["id"],
                    "name": call["name"],
                    "args": call["args"] if isinstance(call["args"], dict) else {},
                }
                for call in self.calls
            ]
        return message

    def as_response(self) -> dict[str, Any]:
        """For a fixture. The calls keep their ids, by which their results are found."""
        response: dict[str, Any] = {"content": self.text} if self.text or not self.calls else {}
        if self.calls:
            response["toolCalls"] = [
                {"name": call["name"] or "unknown", "arguments": call["args"] or {}, "id": call["id"]}
                for call in self.calls
            ]
        metadata = self.fields.get("response_metadata", {})
        ending = str(metadata.get("finish_reason") or metadata.get("stop_reason")).lower()
        if ending in ("length", "max_tokens"):
            response["finishReason"] = "length"
        return response


def read_message(value: Any) -> Message | None:
    match value:
        case {"lc": 1, "id": [*_, "messages", str(kind)] | [*_, "messages", _, str(kind)], "kwargs": dict()}:
            role = kind.partition("Message")[0].lower()
            return Message(_ROLES.get(role, role), value["kwargs"])
    return None


def messages_of(values: Json) -> list[Message]:
    """Empty for a graph that keeps something else under that name."""
    held = values.get("messages")
    return [*filter(None, map(read_message, held))] if isinstance(held, list) else []


def comparable(value: Any) -> Any:
    """Of each message in it, only the text is kept, since its ids and token counts differ in a replay."""
    if message := read_message(value):
        return {"kwargs": {"content": message.text if message.role == "assistant" else message.content}}
    if isinstance(value, dict):
        return {name: comparable(each) for name, each in value.items()}
    return [comparable(each) for each in value] if isinstance(value, list) else value
