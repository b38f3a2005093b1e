"""A conversation as text for a person, for `b4c threads tail` and `b4c run ROUTE MESSAGE`."""

import json
from typing import Any

import click

from .terminal import printable, say

_SPEAKERS = {"human": "user", "ai": "assistant"}
_UNSHOWN = {"reasoning", "tool_call_args", "usage", "detached"}


class Transcript:
    def __init__(self) -> None:
        self._speaker: object = None  # whose line is not yet ended
        self._has_answer = False

    def show(self, name: str, data: Any) -> None:
        inner = name.removeprefix("subagent.")
        who = f"{data['subagent']} > " if inner != name else ""
        if name == "state":
            self._state(data)
        elif name == "chunk":
            self._has_answer = True
            self._stream("assistant", "", data)
        elif name == "subagent.token":
            self._stream(data["subagent"], data["call_id"], data["data"])
        elif inner == "message_end":
            self.end_line()
        elif inner == "tool_call":
            self._line(f"{who}call", f"{data['name']} {_text(data['input'])}")
        elif inner == "tool_result":
            self._message(data["output"], who)
        elif name == "done":
            self._done(data["output"], data.get("outcome"))
        elif inner not in _UNSHOWN:
            self._line(name, _text(data))

    def show_turn(self, output: Any, asked: str) -> None:
        """What follows the user's message `asked` in a run's output, and what the run waits for."""
        if not isinstance(output, dict):
            self._values("output", output)
            return
        values = {name: value for name, value in output.items() if name != "__interrupt__"}
        if isinstance(messages := values.get("messages"), list):
            starts = (
                at + 1 for at, each in enumerate(messages) if _read_message(each)[:2] == ("user", asked)
            )
            values["messages"] = messages[max(starts, default=0) :]
        self._values("output", values)
        for prompt in output.get("__interrupt__") or ():
            match prompt["value"]:
                case {"kind": "tool", "detail": {"toolName": name, "argsPreview": arguments}}:
                    self._line("waiting", f"{name} {arguments}")
                case value:
                    self._line("waiting", _text(value))

    def end_line(self) -> None:
        if self._speaker:
            self._speaker = None
            say()

    def _state(self, state: dict[str, Any]) -> None:
        names = ("status", "live", "run_started_at", "anchor")
        shown = (f"{name}: {_text(state[name])}" for name in names if state.get(name) is not None)
        say(click.style(printable("  ".join(shown)), bold=True))
        self._values("values", state.get("values"))
        if not state.get("resume"):
            self._values("input", state.get("input"))
        if state.get("turn_truncated"):
            self._line("note", "The run's output so far is too long to replay.")
        for event in state.get("turn") or ():
            self.show(event["type"], event["data"])
        for interrupt in state.get("interrupts") or ():
            self._line("interrupt", f"{interrupt['interruptId']} {_text(interrupt['value'])}")

    def _values(self, label: str, values: Any) -> None:
        if isinstance(values, dict) and isinstance(values.get("messages"), list):
            for message in values["messages"]:
                self._message(message)
            values = {name: value for name, value in values.items() if name != "messages"}
        if values not in (None, {}):
            self._line(label, _text(values))

    def _message(self, message: Any, who: str = "") -> None:
        role, content, fields = _read_message(message)
        if role == "tool":
            self._line(f"{who}result", f"{fields.get('name') or 'tool'} {content}")
        elif content:
            self._line(role, content)
        for call in fields.get("tool_calls") or ():
            self._line("call", f"{call.get('name')} {_text(call.get('args'))}")

    def _done(self, output: Any, outcome: str | None) -> None:
        self.end_line()
        if outcome in ("failed", "cancelled"):
            self._line(outcome, _text(output))
        # A conversation has been shown as it went.
        elif output is not None and not (
            self._has_answer and isinstance(output, dict) and "messages" in output
        ):
            self._line("done", _text(output))

    def _line(self, label: str, text: str) -> None:
        self.end_line()
        say(_label(label) + _safe(text))

    def _stream(self, speaker: str, call_id: str, text: str) -> None:
        if self._speaker != (speaker, call_id):
            self.end_line()
            self._speaker = speaker, call_id
            say(_label(speaker), end_line=False)
        say(_safe(text), end_line=False)


def _read_message(message: Any) -> tuple[str, str, dict[str, Any]]:
    """Its role, its text, and all of its fields."""
    fields = message.get("kwargs", message) if isinstance(message, dict) else {"content": message}
    role = str(fields.get("role") or fields.get("type") or "user")
    content = fields.get("content") or ""
    text = "".join(map(_part, content)) if isinstance(content, list) else _text(content)
    return _SPEAKERS.get(role, role), text, fields


def _label(text: str) -> str:
    return click.style(f"{printable(text)}: ", fg="cyan")


def _safe(text: str) -> str:
    return "\n".join(map(printable, text.replace("\r\n", "\n").split("\n")))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _part(part: Any) -> str:
    if not isinstance(part, dict):
        return _text(part)
    return _text(part["text"]) if "text" in part else f"[{part.get('type')}]"
