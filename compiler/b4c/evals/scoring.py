"""Scores one case, and sums up an eval. Whatever goes wrong in a case stays in that case."""

import statistics
from collections.abc import Sequence
from typing import TYPE_CHECKING

from b4run.errors import describe

from . import gate
from .definition import Case, Eval
from .results import CaseResult, CaseScore, EvalReport, GateResult, ScoredReport, ScorerAggregate
from .scores import DEFAULT_BAR, NotFinite, Scorer, meets, normalize
from .waiting import settle

if TYPE_CHECKING:
    from b4c.testing.results import RunResult

_NOT_FINITE = f"{NotFinite.__name__}: "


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


def sum_up(definition: Eval, cases: list[CaseResult]) -> EvalReport:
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
