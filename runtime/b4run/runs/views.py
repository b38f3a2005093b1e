"""Runs and their sums as clients and the command line see them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..errors import unexpected
from ..stores.runs import RunRecord, RunStatus, Usage, UsageKey
from ..stores.runs.records import Sums
from .background_run import BackgroundRun
from .step_rows import shown_steps


class RunView(NamedTuple):
    record: RunRecord
    queued: BackgroundRun | None = None  # what the queue has of a background run, such as its output
    hides_errors: bool = False

    @property
    def status(self) -> RunStatus:
        """The queue shows a run's end a moment after the record does, and only then its output."""
        return (self.queued or self.record).status

    @property
    def has_ended(self) -> bool:
        return (self.queued or self.record).has_ended

    @property
    def is_error_hidden(self) -> bool:
        return self.hides_errors and not self.record.error_is_public

    @property
    def error(self) -> str | None:
        if self.status != "error":
            return None
        fixed = unexpected(self.record.run_id)
        if self.is_error_hidden:
            return fixed
        whole = self.queued and self.queued.error  # the record cuts a long one
        return whole if whole and whole != fixed else self.record.error

    def to_json(self) -> dict[str, Any]:
        """With its steps and content, if the record was read with them."""
        record, latest = self.record, self.queued or self.record
        shown = {
            "run_id": record.run_id,
            "thread_id": record.thread_id,
            "route": record.route,
            "owner": record.owner,
            "status": self.status,
            "outcome": record.outcome if self.has_ended else None,
            "background": record.background,
            "created_at": latest.created_at,
            "updated_at": latest.updated_at,
            "duration_ms": record.duration_ms,
            "error": self.error,
            "usage": _usage_json(record.usage),
        }
        if record.detail is not None:
            params = {"params": record.params} if record.params else {}
            shown |= {**record.detail, **params, "steps": shown_steps(record, self.hides_errors)} | shown
        return shown | ({"output": self.queued.output} if self.queued else {})


def usage_rows(by: UsageKey, sums: Mapping[str | None, Sums]) -> list[dict[str, Any]]:
    return [
        {"key": key, "runs": each.runs, **_usage_json(each.usage)}
        | ({"known_cost_usd": round(each.usage.known_cost_usd, 12)} if each.usage.unpriced_calls else {})
        | ({"failed": each.failed} if by == "day" else {})
        for key, each in sorted(sums.items(), key=lambda item: item[0] or "")
    ]


def _usage_json(usage: Usage) -> dict[str, Any]:
    return {name: getattr(usage, name) for name in ("input_tokens", "output_tokens", "cost_usd")}
