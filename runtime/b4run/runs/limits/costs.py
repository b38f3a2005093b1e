"""Stops a run at a cost limit, or where a cost cannot be known."""

import contextlib
import threading
from collections.abc import Iterator

from ...api.agent import Agent
from ...contract.codes import Code
from ...errors import B4Error, RunError
from ...models import Model
from ...routes.agent.answering import Answerer
from ...spec import AppSpec
from ...stores.runs import RunRecord
from ..prices import Prices
from ..run import Run
from .budget import Account

_NO_USAGE = "The run was stopped: a model did not report its tokens, so the cost limit cannot be kept."


def require_prices(app: AppSpec, prices: Prices) -> None:
    faults = {
        model.id: f'{source}: `limits` has a cost limit, but the model "{model.id}" has no price. Add '
        f'`prices={{"{model.id}": {{"input": ..., "output": ...}}}}` to `Config`, '
        "in US dollars for a million tokens."
        for source, model in _declared_models(app)
        if not prices.has_price(model.provider_id, model.id)
    }
    if faults:
        raise B4Error("\n".join(faults.values()), Code.CONFIG)


def _declared_models(app: AppSpec) -> Iterator[tuple[str, Model]]:
    """A subagent is a route too. What other code calls is met only at run time."""
    agents = [(route.source, route.entry) for route in app.routes if isinstance(route.entry, Agent)]
    for source, agent in agents:
        answerer = Answerer(agent)
        yield from ((source, model) for model in (answerer.model, *answerer.fallbacks))
    settings = app.config.summarization or {}
    chosen = settings.get("model") if settings.get("enabled") and "summarize" not in settings else None
    if chosen and any(agent.model != chosen for _, agent in agents):
        yield "b4_config.py", Model(Agent(model=chosen))


class CostGuard:
    """Judges before each model call, so an answer that was paid for is never thrown away."""

    def __init__(
        self, run: Run, record: RunRecord, prices: Prices, limit: float | None, account: Account | None
    ) -> None:
        self._run, self._prices, self._limit, self._account = run, prices, limit, account
        self._earlier_cost = record.usage.known_cost_usd
        self._cost = 0.0
        self._unanswered = 0  # calls that are in flight, have failed or were cancelled
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self._run.report.before_model_call.append(self._before_call)
        self._run.report.after_model_call.append(self._after_call)
        try:
            yield
        finally:
            self._charge()

    def _before_call(self, provider: str, model_id: str) -> None:
        self._charge()
        if reason := self._reason_to_stop(provider, model_id):
            self._run.fail(RunError(reason))
            raise RunError(reason)
        with self._lock:
            self._unanswered += 1

    def _after_call(self) -> None:
        self._charge()
        with self._lock:
            self._unanswered = max(self._unanswered - 1, 0)
            # A call that was cut off has no known cost either, and is no fault of the model.
            if self._run.report.usage.unpriced_calls > self._unanswered:
                self._run.fail(RunError(_NO_USAGE))

    def _charge(self) -> None:
        with self._lock:
            earlier, self._cost = self._cost, self._run.report.usage.known_cost_usd
            if self._account:
                self._account.charge(self._cost - earlier)

    def _reason_to_stop(self, provider: str, model_id: str) -> str | None:
        if self._run.failure:
            return str(self._run.failure)
        if self._limit and round(self._earlier_cost + self._cost, 12) >= self._limit:
            return f"The run was stopped at its cost limit of ${self._limit:g} (`run_cost_usd`)."
        if self._account and self._account.left <= 0:
            return f"The run was stopped. {self._account.used_up}"
        if not self._prices.has_price(provider, model_id):
            return f'The run was stopped: the model "{model_id}" has no price, which a cost limit needs.'
        return None
