"""What a check finds."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Status = Literal["passed", "skipped", "warning", "failed"]
Finding = tuple[Status, str]
_BEST_FIRST = ("passed", "skipped", "warning", "failed")


class Check(NamedTuple):
    name: str
    status: Status
    messages: list[str]


def gather(name: str, findings: Iterable[Finding], otherwise: str) -> Check:
    """A check is as bad as its worst finding. With none it passes, and says `otherwise`."""
    found: list[Finding] = list(dict.fromkeys(findings)) or [("passed", otherwise)]
    worst = max(found, key=lambda each: _BEST_FIRST.index(each[0]))
    return Check(name, worst[0], [message for _, message in found])
