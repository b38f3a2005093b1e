"""Reads from the app's server what a scenario needs to know about a run."""

import itertools
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, NamedTuple
from urllib.parse import quote

Json = Mapping[str, Any]
Read = Callable[[str], Awaitable[Any]]  # the JSON at a path of the server

_PAGE = 100
_NEEDED = ("input", "output", "interrupts", "answers")


class NotReplayable(Exception):
    """Its message tells the user why."""


class Turn(NamedTuple):
    """A run with new input, and the runs that went on with it after a pause or a failure."""

    runs: list[Json]
    before: Json  # the thread's state before the first of them
    after: Json
    subagents: list[Json]  # each with the `tool_call_id` that started it, and its `messages`

    @property
    def last(self) -> Json:
        return self.runs[-1]

    def steps(self, kind: str) -> list[Json]:
        return [step for run in self.runs for step in run.get("steps", ()) if step["kind"] == kind]


async def read_turn(read: Read, run_id: str) -> Turn:
    """The turn as far as this run."""
    last = await read(f"/b4/runs/{quote(run_id, safe='')}")
    if last["status"] in ("pending", "running"):
        raise NotReplayable("The run has not ended yet.")
    if last["outcome"] not in ("ok", "failed", "paused"):
        raise NotReplayable("The run was stopped, and a scenario cannot stop at the same point.")
    base = f"/threads/{quote(last['thread_id'], safe='')}/runs"

    def path(run: Json, part: str = "") -> str:
        return f"{base}/{quote(run['run_id'], safe='')}{part}"

    runs, previous = [last], None
    async for listed in _older_runs(read, base, run_id):
        run = await read(path(listed))
        has_saved = "checkpoint_after" in run  # a run that stays inside a subagent has not
        if not runs[0].get("continues"):
            if has_saved:
                previous = run
                break
        elif has_saved or run.get("continues"):
            runs.insert(0, run)
    if runs[0].get("continues"):
        raise NotReplayable("The run went on with an earlier one, whose input is not recorded.")
    if cut := [name for run in runs for name in run.get("cut", ()) if name in _NEEDED]:
        raise NotReplayable(f"The record holds only the start of the run's {cut[0]}, for its size.")
    saved = [run for run in runs if "checkpoint_after" in run]
    if not (saved and last["route"].endswith(("#agent", "#graph"))):
        return Turn(runs, {}, {}, [])

    async def values(run: Json | None) -> Json:
        found = run and (await read(path(run, "/state")))["values"]
        return found if isinstance(found, dict) else {}

    subagents = [
        each
        for run in runs
        if run.get("subagents")
        for each in (await read(path(run, "/subagents")))["subagents"]
    ]
    distinct = [each for at, each in enumerate(subagents) if each not in subagents[:at]]
    return Turn(runs, await values(previous), await values(saved[-1]), distinct)


async def _older_runs(read: Read, base: str, run_id: str) -> AsyncIterator[Json]:
    """Newest first. A run that starts meanwhile moves the pages, so one can be listed twice."""
    seen: set[str] = set()
    for offset in itertools.count(0, _PAGE):
        page = await read(f"{base}?limit={_PAGE}&offset={offset}")
        for run in page:
            if run_id in seen and run["run_id"] not in seen:
                yield run
            seen.add(run["run_id"])
        if len(page) < _PAGE:
            return
