"""`b4c threads tail`: reads a thread's stream from a server."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import click

from b4run.client import Client, ClientError

from .remote import connect, fault
from .terminal import complain, printable, say

_SPEAKERS = {"human": "user", "ai": "assistant"}
_UNSHOWN = {"reasoning", "tool_call_args", "usage", "detached"}


def follow(url: str, thread: str, headers: Mapping[str, str], as_json: bool, env_file: str | None) -> None:
    transcript = _Transcript()
    try:
        with connect(url, env_file, headers) as client:
            is_live = False
            try:
                for event in client.reattach(thread):
                    is_live |= event["event"] == "state" and event["data"]["live"]
                    if as_json:
                        click.echo(json.dumps(event))
                    else:
                        transcript.show(event["event"], event["data"])
            finally:  # also if there is no state, because the thread's first run could not start
                if not (is_live or as_json):
                    _show_failure(client, thread, transcript)
    except ClientError as error:
        transcript.end_line()
        if error.reason not in ("stream_broken", "detached"):
            raise fault(url, error) from None
        complain(f"{printable(str(error))} Run the command again to catch up.")
        raise click.exceptions.Exit(1) from None


def _show_failure(client: Client, thread: str, transcript: "_Transcript") -> None:
    with suppress(ClientError):  # a caller can have the right to attach, and not that to read the runs
        for run in client.list_runs(thread, limit=1):
            if run["status"] == "error":
                transcript.show("failed", f"{run['error']} (b4c runs {run['run_id']})")


class _Transcript:
    """A thread's events, as text for a person."""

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
        fields = message.get("kwargs", message) if isinstance(message, dict) else {"content": message}
        role = str(fields.get("role") or fields.get("type") or "user")
        content = fields.get("content") or ""
        if isinstance(content, list):
            content = "".join(map(_part, content))
        if role == "tool":
            self._line(f"{who}result", f"{fields.get('name') or 'tool'} {_text(content)}")
        elif content:
            self._line(_SPEAKERS.get(role, role), _text(content))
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
