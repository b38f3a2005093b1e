"""What an eval file declares."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any

from b4c.testing.principals import Who, as_principal

from .results import GatePolicy
from .scores import Scorer, check_bar

if TYPE_CHECKING:
    from b4c.testing.app import LoadedApp
    from b4c.testing.models import Fixtures


@dataclass(frozen=True)
class Case:
    """One row of a dataset.

    Attributes:
        input: Text, which is one user message, or the run's whole input.
        expected: Any value, for the scorers.
        name: The label in reports. By default, the start of the input.
        fixtures: A script, a list of fixtures, or a path relative to the file that names it.
        metadata: Data for your own scorers. A row's unknown fields join it, unless they look misspelt.
        middleware: What the run sees as `ctx.middleware`.
        principal: Who asks for the run: an id, a `Principal`, or a mapping of its fields.
    """

    input: Any
    _: KW_ONLY
    expected: Any = None
    name: str | None = None
    fixtures: "Fixtures" = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    middleware: Mapping[str, Any] | None = None
    principal: Who = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str | None):
            raise TypeError(f"`name` must be text, not {type(self.name).__name__}")
        as_principal(self.principal)  # so that a bad one is reported with its line in the dataset
        for name in ("metadata", "middleware"):
            if not isinstance(value := getattr(self, name), Mapping | None):
                raise TypeError(f"`{name}` must be a mapping, not {type(value).__name__}")


Rows = Iterable[Case | Mapping[str, Any]]
Dataset = Rows | str | PathLike[str] | Callable[[], Rows | Awaitable[Rows]]


@dataclass(frozen=True)
class Eval:
    """What an `evals/<name>_eval.py` exports as `eval`. With no `gate` or `threshold`, it only reports.

    Attributes:
        name: The label in reports.
        dataset: Cases, a sync or async function that returns them, or the path of a UTF-8 `.json` array or
            `.jsonl` file, relative to the eval file.
        scorers: What scores each case.
        route: The route to grade. By default, the one whose folder holds `evals/`.
        threshold: Short for `gate=gate.mean(threshold)`. `gate` wins over it.
        gate: A policy from `gate`, or a function of a `ScoredReport` that returns a bool or a `GateResult`.
        setup: Called as `setup(app, case)` before each case, to fill its empty stores and its workspace.
    """

    name: str
    dataset: Dataset
    scorers: Sequence[Scorer]
    _: KW_ONLY
    route: str | None = None
    threshold: float | None = None
    gate: GatePolicy | None = None
    setup: "Callable[[LoadedApp, Case], object] | None" = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.strip():
            raise ValueError("an eval needs a name")
        if isinstance(self.dataset, list | tuple) and not self.dataset:
            raise ValueError(f"the dataset of {self.name!r} is empty")
        if not isinstance(self.scorers, Sequence) or not self.scorers:
            raise ValueError(f"{self.name!r} needs a list of one or more scorers")
        for each in self.scorers:
            if not isinstance(each, Scorer):
                raise TypeError(f"{each!r} is not a scorer. Call a built-in one, or use custom(function).")
        if self.threshold is not None:
            check_bar(self.threshold)
        if self.gate is not None and not callable(self.gate):
            raise TypeError(f"`gate` must be a policy such as gate.mean(0.8), not {self.gate!r}")
