"""`Models`: the fixtures of one test, and what its models were asked."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Literal, get_args

from . import current
from .files import Exchange, Fixtures, as_fixtures, fixtures_of
from .fixture import Fixture, ModelMiss, Response
from .matching import choose, explain_miss
from .request import ModelRequest

Mode = Literal["replay", "live", "record"]

_prepared: set[ExitStack] = set()  # or a caller that drops `undo` would have the garbage collector run it


class Models:
    """Answers, or watches, every LangChain chat model that is called inside `active()`."""

    def __init__(self, fixtures: Fixtures = None, mode: Mode = "replay") -> None:
        self.mode = _checked(mode)
        self._lock = threading.Lock()
        self.reset()
        self.add(fixtures)

    def add(self, fixtures: Fixtures) -> None:
        self.fixtures += as_fixtures(fixtures)

    def reset(self) -> None:
        """Forgets the fixtures too."""
        self.fixtures: list[Fixture] = []
        self.requests: list[ModelRequest] = []
        self.misses: list[str] = []  # also those that the app caught
        self._uses: Counter[int] = Counter()
        self._exchanges: list[Exchange] = []

    @property
    def recorded(self) -> list[Fixture]:
        """Every answer since the last reset, in record mode."""
        return fixtures_of(list(self._exchanges))

    @contextmanager
    def active(self) -> Iterator["Models"]:
        from .interception import installed  # late, so that writing a script loads no framework

        with installed(), current.using(self):
            yield self

    def answer(self, request: ModelRequest) -> Response:
        with self._lock:
            self.requests.append(request)
            at = choose(self.fixtures, self._uses, request)
            if at is None:
                self.misses.append(explain_miss(self.fixtures, request))
                raise ModelMiss(self.misses[-1])
            self._uses[at] += 1
            return self.fixtures[at].response

    def keep(self, request: ModelRequest, answer: Any) -> None:
        if self.mode == "record":
            self._exchanges.append((request, answer.model_copy(deep=True)))


def prepare(mode: Mode = "replay") -> Callable[[], None]:
    """Call it before the app is imported. Returns a function that undoes it."""
    from .interception import installed
    from .keys import placeholder_keys

    replays = _checked(mode) == "replay"
    with ExitStack() as stack:
        stack.enter_context(installed())
        stack.enter_context(current.by_default(replays))
        if replays:
            stack.enter_context(placeholder_keys())
        kept = stack.pop_all()
    _prepared.add(kept)

    def undo() -> None:
        _prepared.discard(kept)
        kept.close()

    return undo


def _checked(mode: Mode) -> Mode:
    if mode not in get_args(Mode):
        raise ValueError(f"mode is {mode!r}, but must be 'replay', 'live' or 'record'.")
    return mode


def raise_misses(models: Models, earlier: int) -> None:
    """A tool or a parent agent can swallow the error, and the test would pass on a wrong script."""
    __tracebackhide__ = True
    if misses := models.misses[earlier:]:
        raise AssertionError("\n\n".join(dict.fromkeys(misses)))
