"""`b4c run` at a terminal: a paused run asks the person there. Standard input has carried the run's JSON."""

import json
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_CHOICES = {"o": "once", "y": "once", "yes": "once", "a": "always", "e": "edit", "r": "reason"}
_CHOICES |= dict.fromkeys(("d", "n", "no", ""), "deny")
_LABELS = {
    "once": "[o]nce",
    "always": "[a]lways",
    "edit": "[e]dit",
    "deny": "[D]eny",
    "reason": "deny with a [r]eason",
}
_SUBJECTS = {
    "command": "run a command",
    "path": "use a path",
    "tool": "call a tool",
    "subagent": "start a subagent",
    "memory": "replace a memory",
    "repeat": "repeat a call that may have run already",
}
_EDITABLE = ("tool", "command", "subagent")
_NAMES = {"suggestedPattern": "always allows", "by": "needs one of the roles"}

Read = Callable[[str], str]


class NoAnswer(Exception):
    """There is no terminal, or the person has ended the input."""


def has_terminal() -> bool:
    return os.isatty(2)


def text_or_json(text: str) -> Any:
    try:
        json.dumps(value := json.loads(text), allow_nan=False)
    except (ValueError, RecursionError):
        return text
    return value


def ask_at_terminal(value: Any, arguments: Mapping[str, Any] | None = None) -> Any:
    """The payload for a prompt's `value`. `arguments` are those of the call that it is about, if known."""
    if not has_terminal():
        raise NoAnswer
    try:
        descriptor = os.open(os.ttyname(2), os.O_RDWR | os.O_NOCTTY)
        with open(descriptor, errors="replace") as keys, open(os.dup(descriptor), "w") as screen:

            def read(question: str) -> str:
                print(question, end="", file=screen, flush=True)
                if not (line := keys.readline()):
                    raise NoAnswer
                return line.strip()

            # All is shown as JSON, so that nothing in it can move the cursor and hide a part of it.
            if _is_permission(value):
                return _permission(value, arguments, read)
            return text_or_json(read(f"\nThe run asks: {json.dumps(value)}\nYour answer, as text or JSON: "))
    except OSError:
        raise NoAnswer from None


def approvers(value: Any) -> list[str]:
    return list(value["detail"].get("by", ())) if _is_permission(value) else []


def how_to_answer(prompts: Sequence[Mapping[str, Any]], route: str, thread: str, you: Sequence[str]) -> str:
    """For prompts that stay open. `you` has the options that name this caller, or their server."""
    lines = [f"The run has paused until its prompts are answered. Its thread is {thread}."]
    for each in prompts:
        who, options = "To answer", you
        if roles := approvers(each["value"]):
            who = f"Someone other than the requester, with the role {' or '.join(roles)}, can answer"
            token = [*you, "--header", "authorization: Bearer TOKEN"]
            options = token if "--url" in you else ["--as", "ID", "--role", roles[0]]
        answer = ["--answer", each["interruptId"], "once" if _is_permission(each["value"]) else "ANSWER"]
        lines += [f"{who}:", f"  {shlex.join(['b4c', 'run', route, '--thread', thread, *options, *answer])}"]
    lines.append("With --resume in place of --answer, it asks at a terminal.")
    return "\n".join("".join(c if c.isprintable() else "?" for c in line) for line in lines)


def _is_permission(value: Any) -> bool:
    match value:
        case {"type": "permission-request", "kind": str(), "detail": dict()}:
            return True
    return False


def _permission(value: Mapping[str, Any], arguments: Mapping[str, Any] | None, read: Read) -> Any:
    kind, detail = value["kind"], dict(value["detail"])
    absent = {"always": detail.pop("always", True) is False, "edit": kind not in _EDITABLE}
    offered = {choice: label for choice, label in _LABELS.items() if not absent.get(choice)}
    if arguments is not None and "edit" in offered:
        detail.pop("argsPreview", None)  # which may be cut
        detail["arguments"] = arguments
    shown = f"\nThe agent wants to {_SUBJECTS.get(kind, 'go on')}:\n"
    shown += "".join(f"  {_NAMES.get(name, name)}: {json.dumps(each)}\n" for name, each in detail.items())
    while True:
        typed, shown = read(f"{shown}Allow it? {', '.join(offered.values())}: ").lower(), ""
        if (choice := _CHOICES.get(typed, typed)) not in offered:
            continue
        if choice == "reason":
            reason = read("The reason, which the model is told: ")
            return {"decision": "deny", "reason": reason} if reason else "deny"
        if choice != "edit":
            return choice
        which = "All of the arguments" if arguments is None else "The arguments to change"
        if isinstance(changes := text_or_json(read(f"{which}, as a JSON object: ")), dict):
            return {"decision": "once", "input": {**(arguments or {}), **changes}}
        shown = "That is not a JSON object.\n"
