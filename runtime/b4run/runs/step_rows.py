"""A run's steps as its record stores them, and as clients are shown them."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from ..errors import unexpected
from ..stores.runs import RunRecord, Usage
from ..support.jsonable import clean_text
from ..support.steps import Step, StepKind, StepStatus
from ..support.times import instant

MAX_STEPS = 500  # that a run stores. Later ones are only counted, and their tokens and cost count too.
_MAX_NAME_CHARACTERS = 200


class _Row(NamedTuple):
    """A step as it is stored: a JSON list, without its empty last fields. Its id is its place, from 1."""

    parent: int
    kind: StepKind
    name: str
    started_ms: int
    duration_ms: int | None
    status: StepStatus
    points_at: str | None = None
    attempts: int | None = None
    usage: Sequence[Any] | None = None
    error: str | None = None
    error_is_public: bool | None = None


def stored_steps(earlier: Mapping[str, Any], steps: Sequence[Step], omitted: int) -> dict[str, Any]:
    """`steps` after those of earlier tries. `omitted` counts the ones that this try did not keep."""
    rows = [_ended(_Row(*each)) for each in earlier.get("steps", ())]
    offset = len(rows)
    rows += [_row(step, offset) for step in steps[: max(MAX_STEPS - offset, 0)]]
    omitted += earlier.get("steps_omitted", 0) + offset + len(steps) - len(rows)
    return {"steps": [*map(_trimmed, rows)]} | ({"steps_omitted": omitted} if omitted else {})


def shown_steps(record: RunRecord, hides_errors: bool) -> list[dict[str, Any]]:
    """The steps as clients get them. `hides_errors` is for a principal."""
    shown = []
    for number, stored in enumerate((record.detail or {}).get("steps", ()), 1):
        row = _ended(_Row(*stored)) if record.has_ended else _Row(*stored)
        is_hidden = row.error and hides_errors and not row.error_is_public
        started = datetime.fromtimestamp(row.started_ms / 1000, UTC)
        step: dict[str, Any] = {
            "id": str(number),
            "parent": str(row.parent) if row.parent else None,
            "kind": row.kind,
            "name": row.name,
            "started_at": instant(started),
            "duration_ms": row.duration_ms,
            "status": row.status,
            "error": unexpected(record.run_id) if is_hidden else row.error,
            "attempts": row.attempts or 1,
            "usage": None,
        }
        if row.kind == "model":
            used = Usage(*row.usage or ())
            step["usage"] = {
                name: getattr(used, name) for name in ("input_tokens", "output_tokens", "cost_usd")
            }
        if row.kind != "node":
            step["message_id" if row.kind == "model" else "tool_call_id"] = row.points_at
        shown.append(step)
    return shown


def _row(step: Step, offset: int) -> _Row:
    return _Row(
        step.parent.number + offset if step.parent and step.parent.number else 0,
        step.kind,
        step.name,
        int(step.started_at * 1000),
        None if step.seconds is None else round(step.seconds * 1000),
        "running" if step.seconds is None else step.status,
        step.points_at and short_name(step.points_at),
        step.attempts or None,
        step.usage and step.usage._replace(known_cost_usd=round(step.usage.known_cost_usd, 12)),
        step.error and clean_text(step.error),
        step.error_is_public or None,
    )


def _ended(row: _Row) -> _Row:
    """A crash leaves steps that never end."""
    return row._replace(status="interrupted") if row.status == "running" else row


def _trimmed(row: _Row) -> list[Any]:
    fields = [*row]
    while fields[-1] is None:
        fields.pop()
    return fields


def short_name(name: object) -> str:
    """A model chooses the names and ids of its tool calls."""
    return clean_text(str(name)[:_MAX_NAME_CHARACTERS])
