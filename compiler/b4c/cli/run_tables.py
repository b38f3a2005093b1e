"""Runs and their usage, for a person. Clients and models wrote much of the text, so none is printed raw."""

import json
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

import click

from .terminal import columns, printable, say

_WIDEST = 60
_COLOURS = {"success": "green", "error": "red", "denied": "yellow", "interrupted": "yellow"}
_COUNTS = ("in", "out", "cost")


def show_runs(page: Mapping[str, Any]) -> None:
    if not page["runs"]:
        say("No runs.")
    else:
        heads = ["started (UTC)", "run", "status", "route", "thread", "owner", "time", *_COUNTS, "error"]
        rows = [
            [
                run["created_at"][:19].replace("T", " "),
                *(run[name] for name in ("run_id", "status", "route", "thread_id", "owner")),
                _duration(run["duration_ms"]),
                *_counts(run["usage"]),
                run["error"],
            ]
            for run in page["runs"]
        ]
        _show_table(heads, rows, numbers=("time", *_COUNTS))
    for run in page["runs"]:
        for each in run.get("webhooks", ()):
            say(printable(f"Webhook of {run['run_id']} {_webhook_failure(each)}"))
    if "next" in page:
        say(f"For older runs, add --cursor {printable(page['next'])}")


def show_run(run: Mapping[str, Any]) -> None:
    read, written, cost = _counts(run["usage"])
    how = f" ({run['outcome']})" if run["status"] == "interrupted" else ""
    fields = {
        "run": run["run_id"] + (" (background)" if run["background"] else ""),
        "thread": run["thread_id"],
        "route": run["route"],
        "owner": run["owner"],
        "status": run["status"] + how,
        "started": run["created_at"],
        "time": _duration(run["duration_ms"]),
        "tokens": f"{read} in, {written} out",
        "cost": cost,
        **{name: run.get(name) for name in ("error", "input", "output")},
        "webhooks": "\n".join(map(_webhook_failure, run.get("webhooks", ()))) or None,
    }
    for name, value in fields.items():
        if value is not None:
            lines = map(printable, _text(value).splitlines())
            say(click.style(f"{name:9}", fg="cyan") + ("\n" + " " * 9).join(lines))
    if run["steps"]:
        say()
        _show_steps(run["steps"])
    if omitted := run.get("steps_omitted"):
        say(f"{omitted:,} more steps were not stored.")


def show_usage(by: str, usage: Sequence[Mapping[str, Any]]) -> None:
    if not usage:
        say("No runs.")
        return
    rows = [
        [
            "(none)" if row["key"] is None else row["key"],
            f"{row['runs']:,}",
            f"{row['failed']:,}" if "failed" in row else None,
            *_counts(row),
        ]
        for row in usage
    ]
    if len(usage) > 1:
        total = {name: sum(row[name] for row in usage) for name in ("runs", "input_tokens", "output_tokens")}
        known = sum(row.get("known_cost_usd", row["cost_usd"]) or 0 for row in usage)
        is_known = all(row["cost_usd"] is not None for row in usage)
        total |= {"cost_usd": known if is_known else None, "known_cost_usd": known}
        # A run that uses two models is in both of their rows.
        runs = None if by == "model" else f"{total['runs']:,}"
        failed = f"{sum(row['failed'] for row in usage):,}" if by == "day" else None
        rows.append(["total", runs, failed, *_counts(total)])
    _show_table([by, "runs", "failed", *_COUNTS], rows, numbers=("runs", "failed", *_COUNTS))
    if any(row["cost_usd"] is None for row in usage):
        say("Some calls have no known cost. `b4c docs costs` says how to give a model a price.")


def _webhook_failure(event: Mapping[str, Any]) -> str:
    return f"to {event['receiver']} ({event['status']}, tries: {event['attempts']}): {event['error']}"


def _show_steps(steps: Sequence[Mapping[str, Any]]) -> None:
    """Each under the step that it is inside."""
    first, paths = datetime.fromisoformat(steps[0]["started_at"]), dict[str, tuple[int, ...]]()
    for number, step in enumerate(steps):
        paths[step["id"]] = (*paths.get(step["parent"], ()), number)
    rows = [
        [
            "  " * (len(paths[step["id"]]) - 1) + step["name"],
            step["kind"],
            step["status"],
            "+" + str(_duration((datetime.fromisoformat(step["started_at"]) - first).total_seconds() * 1000)),
            _duration(step["duration_ms"]),
            step["attempts"] if step["attempts"] > 1 else None,
            *(_counts(step["usage"]) if step["usage"] else [None] * 3),
            step["error"],
        ]
        for step in sorted(steps, key=lambda each: paths[each["id"]])
    ]
    heads = ["step", "kind", "status", "start", "time", "tries", *_COUNTS, "error"]
    _show_table(heads, rows, numbers=("start", "time", "tries", *_COUNTS))


def _show_table(heads: Sequence[str], rows: Sequence[Sequence[Any]], numbers: Collection[str]) -> None:
    """A column with no values is left out."""
    lines = [""] * (len(rows) + 1)
    for head, *values in zip(heads, *rows, strict=True):
        if all(value is None for value in values):
            continue
        cells = [head, *map(_cell, values)]
        width = max(map(columns, cells))
        for number, cell in enumerate(cells):
            colour, space = _COLOURS.get(cell) if head == "status" else None, " " * (width - columns(cell))
            text = click.style(cell, fg=colour, bold=number == 0) if colour or number == 0 else cell
            lines[number] += (space + text if head in numbers else text + space) + "  "
    for line in lines:
        say(line.rstrip())


def _cell(value: Any) -> str:
    text = "" if value is None else _text(value).replace("\n", " ")
    return printable(text if len(text) <= _WIDEST else text[: _WIDEST - 3] + "...")


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _counts(usage: Mapping[str, Any]) -> list[str]:
    if usage["cost_usd"] is not None:
        cost = _dollars(usage["cost_usd"])
    else:
        cost = f"at least {_dollars(usage['known_cost_usd'])}" if usage.get("known_cost_usd") else "unknown"
    return [f"{usage['input_tokens']:,}", f"{usage['output_tokens']:,}", cost]


def _dollars(amount: float) -> str:
    return f"${amount:,.{2 if amount >= 1 or not amount else 4 if amount >= 0.001 else 6}f}"


def _duration(milliseconds: float | None) -> str | None:
    if milliseconds is None:
        return None
    return f"{milliseconds:.0f} ms" if milliseconds < 1000 else f"{milliseconds / 1000:,.1f} s"
