"""What a comparison finds."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from b4c.diagnostics import Anchor

Severity = Literal["breaking", "authority", "compatible"]
SEVERITIES: tuple[Severity, ...] = ("breaking", "authority", "compatible")


class Change(NamedTuple):
    severity: Severity
    route: str | None  # its id; None for the whole app
    message: str
    file: str
    anchor: Anchor = ()
    line: int = 1


def not_comparable(what: str) -> str:
    return f"{what} is computed and its source has changed, so it cannot be compared"


def listed(names: Iterable[object]) -> str:
    return ", ".join(f"`{name}`" for name in names)
