"""Runs and scores an eval's cases, a bounded number at a time. What goes wrong in a case stays in it."""

import contextvars
import dataclasses
import statistics
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from b4run.errors import describe

from . import gate
from .datasets import resolve_dataset
from .definition import Case, Eval
from .names import case_names
from .results import CaseResult, CaseScore, EvalReport, GateResult, ScoredReport, ScorerAggregate
from .scores import DEFAULT_BAR, NotFinite, Scorer, meets, normalize
from .waiting import settle

if TYPE_CHECKING:
    from b4c.testing.results import RunResult


_NOT_FINITE = f"{NotFinite.__name__}: "


def run_eval(
    definition: Eval,
    *,
    run_case: "Callable[[Case], RunResult | Awaitable[RunResult]]",
    base_dir: str | PathLike[str] = ".",
    concurrency: int = 1,
    live: bool = False,
) -> EvalReport:
    """Runs an eval from Python, and returns its report.

    Args:
        definition: The eval.
        run_case: A sync or async function that runs a case, for instance on a new `agent_harness`. Seeding
            and keeping cases apart are up to it.
        base_dir: Where the dataset's relative path starts.
        concurrency: How many cases run at once.
        live: Have a judge call the real model, instead of replaying the case's fixtures.
    """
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
    return _sum_up(definition, [job.result() for job in jobs])


def score_case(scorers: Sequence[Scorer], name: str, case: Case, run: "RunResult") -> CaseResult:
    if run.error is not None:  # or a scorer of what must be absent would pass it
        return failed_case(scorers, name, run.error)
    scores = [_score(scorer, run, case) for scorer in scorers]
    mean = statistics.fmean(each.score for each in scores)
    return CaseResult(name, scores, mean, all(each.passed for each in scores), run.final_message)


def failed_case(scorers: Sequence[Scorer], name: str, error: str) -> CaseResult:
    scores = [CaseScore(each.name, 0, False, reason="the run failed", errored=True) for each in scorers]
    return CaseResult(name, scores, 0, False, error=error or "the run failed")


def _score(scorer: Scorer, run: "RunResult", case: Case) -> CaseScore:
    try:
        verdict = normalize(settle(scorer.score(run, case)))
    except BaseException as error:  # also sys.exit() and pytest.fail(). Ctrl-C goes to the main thread.
        return CaseScore(scorer.name, 0, False, reason=describe(error), errored=True)
    passed = meets(verdict.score, DEFAULT_BAR if scorer.threshold is None else scorer.threshold)
    return CaseScore(scorer.name, verdict.score, passed, verdict.label, verdict.reason)


def _sum_up(definition: Eval, cases: list[CaseResult]) -> EvalReport:
    by_scorer = [
        ScorerAggregate(scorer.name, _mean([case.scores[index].score for case in cases]), scorer.threshold)
        for index, scorer in enumerate(definition.scorers)
    ]
    scored = ScoredReport(definition.name, cases, by_scorer, _mean([case.mean for case in cases]))
    verdict = _verdict(definition, scored)
    if verdict is None:
        return EvalReport(**vars(scored), gated=False, passed=True)
    return EvalReport(**vars(scored), gated=True, passed=verdict.passed, reason=verdict.reason)


def _verdict(definition: Eval, report: ScoredReport) -> GateResult | None:
    policy = definition.gate or (None if definition.threshold is None else gate.mean(definition.threshold))
    if policy is None:
        return None
    scores = [(case, score) for case in report.cases for score in case.scores]
    for case, score in scores:
        if score.errored and (score.reason or "").startswith(_NOT_FINITE):
            return GateResult(False, f"{score.scorer} gave {case.name!r} a score that is NaN or infinite")
    try:
        verdict = gate.decide(policy, report)
    except Exception as error:
        return GateResult(False, f"the gate raised {describe(error)}")
    if verdict and all(score.errored for _, score in scores):
        return GateResult(False, "no case could be scored")
    return verdict


def _mean(scores: list[float]) -> float:
    return statistics.fmean(scores) if scores else 0
