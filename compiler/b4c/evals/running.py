"""Runs an eval's cases, a bounded number at a time."""

import contextvars
import dataclasses
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from b4run.errors import describe

from .datasets import resolve_dataset
from .definition import Case, Eval
from .names import case_names
from .results import CaseResult, EvalReport
from .scoring import failed_case, score_case, sum_up
from .waiting import settle

if TYPE_CHECKING:
    from b4c.testing.results import RunResult


def run_eval(
    definition: Eval,
    *,
    run_case: "Callable[[Case], RunResult | Awaitable[RunResult]]",
    base_dir: str | PathLike[str] = ".",
    concurrency: int = 1,
    live: bool = False,
) -> EvalReport:
    """Scores what `run_case` gives for each case. Unless `live`, a judge replays the case's fixtures."""
    from b4c.testing.models import Models, prepare

    cases = resolve_dataset(definition.dataset, Path(base_dir))
    names = case_names(cases)

    def grade(index: int) -> CaseResult:
        case = cases[index]
        run = settle(run_case(case))
        with (Models(mode="live") if live else Models(case.fixtures)).active():
            return score_case(definition.scorers, names[index], case, run)

    undo = prepare("live" if live else "replay")
    try:
        return grade_all(definition, names, grade, concurrency)
    finally:
        undo()


def grade_all(
    definition: Eval,
    names: Sequence[str],
    grade: Callable[[int], CaseResult],
    concurrency: int,
    on_case: Callable[[], object] = lambda: None,
) -> EvalReport:
    """Calls `grade` with each case's index, in threads. The report keeps the dataset's order."""
    if concurrency < 1:
        raise ValueError(f"the concurrency must be 1 or more, not {concurrency}")

    def contained(index: int) -> CaseResult:
        started = time.perf_counter()
        try:
            result = grade(index)
        except BaseException as error:  # Ctrl-C goes to the main thread, never here
            result = failed_case(definition.scorers, names[index], describe(error))
        return dataclasses.replace(result, seconds=round(time.perf_counter() - started, 3))

    pool = ThreadPoolExecutor(concurrency, "b4c-eval")
    try:
        jobs = [pool.submit(contextvars.copy_context().run, contained, index) for index in range(len(names))]
        for _ in as_completed(jobs):
            on_case()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
    return sum_up(definition, [job.result() for job in jobs])
