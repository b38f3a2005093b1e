"""`b4c run` at a terminal: a paused run asks the person there. Standard input has carried the run's JSON."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, TextIO

_DECISIONS = {"o": "once", "once": "once", "y": "once", "yes": "once", "a": "always", "always": "always"}
_DECISIONS |= dict.fromkeys(("d", "deny", "n", "no", ""), "deny")
_SUBJECTS = {
    "command": "run a command",
    "path": "use a path",
    "tool": "call a tool",
    "subagent": "start a subagent",
    "memory": "replace a memory",
}

NOT_ASKED = "The run has paused for the answers listed under `__interrupt__`. At a terminal, it would ask."


def ask_at_terminal(prompts: Sequence[Mapping[str, Any]]) -> list[tuple[str, Any]] | None:
    """Each prompt's id and payload. None if there is no terminal, or the person ends the input."""
    if not os.isatty(2):
        return None
    try:
        descriptor = os.open(os.ttyname(2), os.O_RDWR | os.O_NOCTTY)
        with open(descriptor, errors="replace") as keys, open(os.dup(descriptor), "w") as screen:
            return [(each["interruptId"], _ask(each["value"], keys, screen)) for each in prompts]
    except (OSError, EOFError):
        return None


def _ask(value: Any, keys: TextIO, screen: TextIO) -> Any:
    def read(question: str) -> str:
        print(question, end="", file=screen, flush=True)
        if not (line := keys.readline()):
            raise EOFError
        return line.strip()

    # As JSON, so that nothing in what is shown can move the cursor and hide a part of it.
    if not (isinstance(value, dict) and value.get("type") == "permission-request"):
        text = read(f"\nThe run asks: {json.dumps(value)}\nYour answer, as text or JSON: ")
        try:
            return json.loads(text)
        except ValueError:
            return text
    print(f"\nThe agent wants to {_SUBJECTS.get(value['kind'], 'go on')}:", file=screen)
    for name, detail in value["detail"].items():
        print(
            f"  {'always allows' if name == 'suggestedPattern' else name}: {json.dumps(detail)}", file=screen
        )
    while (decision := _DECISIONS.get(read("Allow it? [o]nce, [a]lways, [D]eny: ").lower())) is None:
        pass
    return decision
