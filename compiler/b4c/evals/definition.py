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
    """One input. Text is one user message; anything else is the run's input as it is."""

    input: Any
    _: KW_ONLY
    expected: Any = None
    name: str | None = None
    fixtures: "Fixtures" = None
    metadata: Mapping[str, Any] = field(default_factory=dict)
    middleware: Mapping[str, Any] | None = None  # the run's `ctx.middleware`
    principal: Who = None  # who asks for the run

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
    """With neither `gate` nor `threshold`, an eval only reports. `gate` wins over `threshold`."""

    name: str
    dataset: Dataset
    scorers: Sequence[Scorer]
    _: KW_ONLY
    route: str | None = None
    threshold: float | None = None
    gate: GatePolicy | None = None
    setup: "Callable[[LoadedApp, Case], object] | None" = None  # before each case, on clean stores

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
