"""Grade a route over a dataset. See docs/how-to/evals.md."""

from . import gate
from .datasets import DatasetError
from .definition import Case, Eval
from .judge import llm_judge
from .results import CaseResult, CaseScore, EvalReport, GateResult, ScoredReport, ScorerAggregate
from .running import run_eval
from .scorers import (
    contains,
    custom,
    exact_match,
    json_equals,
    memory_fresh,
    memory_isolated,
    memory_recalled,
    regex,
    tokens_under,
    tool_called,
)
from .scores import Scorer, Verdict

__all__ = [
    "Case",
    "CaseResult",
    "CaseScore",
    "DatasetError",
    "Eval",
    "EvalReport",
    "GateResult",
    "ScoredReport",
    "Scorer",
    "ScorerAggregate",
    "Verdict",
    "contains",
    "custom",
    "exact_match",
    "gate",
    "json_equals",
    "llm_judge",
    "memory_fresh",
    "memory_isolated",
    "memory_recalled",
    "regex",
    "run_eval",
    "tokens_under",
    "tool_called",
]
