"""What a model call costs: by the app's own prices, or else by those that come with `genai-prices`."""

import contextlib
import functools
import threading
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, cast

from ..api.config import Price
from ..contract.providers import is_openai_model
from ..support.logs import log

# From b4c's provider ids and LangChain's `ls_provider`. Any other is spelled alike, or has no prices.
_PROVIDERS = {
    "amazon_bedrock": "aws",
    "anthropic-bedrock": "aws",
    "anthropic-mantle": "aws",
    "azure_openai": "azure",
    "bedrock": "aws",
    "google_genai": "google",
    "google_vertexai": "google",
    "openai-mantle": "aws",
    "xai": "x-ai",
}
# A request to these names a deployment or a router, and only the answer names the model.
_NAMED_BY_ANSWER = ("azure", "openrouter")
_TIERS = ("priority", "flex")  # OpenAI's, which LangChain puts before the names of the other counts
_RATES = {f"{name}_tokens": name for name in Price.__annotations__}


class Prices:
    def __init__(self, own: Mapping[str, Price] | None = None) -> None:
        self._own = own or {}

    def has_price(self, provider: str, model_id: str) -> bool:
        return self.cost(provider, model_id, {"input_tokens": 1, "output_tokens": 1}) is not None

    def prepare(self, model_id: str | None = None) -> None:
        """Loads the price list in a thread while the first model gets ready and answers."""
        if not self._own or (model_id and model_id not in self._own):
            _start_loading()

    def cost(
        self, provider: str, model_id: str, usage: Mapping[str, Any], answered_by: str | None = None
    ) -> float | None:
        """In US dollars, or None if it is not known. `usage` is LangChain's `usage_metadata`."""
        counts, tier = _counts(usage)
        if own := self._own.get(model_id) or self._own.get(answered_by or ""):
            return _cost_at(own, counts)
        provider = _PROVIDERS.get(provider, provider)
        if provider == "openai" and not is_openai_model(model_id):  # a compatible server sets its own prices
            return None
        names = (answered_by, model_id) if provider in _NAMED_BY_ANSWER else (model_id, answered_by)
        try:
            found = next(filter(None, (_find(provider, name) for name in names if name)), None)
            return _listed_cost(*found, counts, tier) if found else None
        except Exception as error:  # such as counts that contradict each other, which must not fail a run
            log.warning("A call to %s has no price: %s", model_id, error)
            return None


def _counts(usage: Mapping[str, Any]) -> tuple[dict[str, int], str | None]:
    """Under the library's names. Cached tokens are part of the input, and reasoning is part of the output."""
    read, written = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
    tier = next((each for each in _TIERS if each in read), None)
    prefix, for_an_hour = f"{tier}_" if tier else "", read.get("ephemeral_1h_input_tokens") or 0
    by_lifetime = (read.get("ephemeral_5m_input_tokens") or 0) + for_an_hour
    counts = {
        "input_tokens": usage.get("input_tokens"),
        "output_tokens": usage.get("output_tokens"),
        "cache_read_tokens": read.get(f"{prefix}cache_read"),
        "cache_write_tokens": by_lifetime or read.get(f"{prefix}cache_creation"),
        "cache_write_1h_tokens": for_an_hour,
        "input_audio_tokens": read.get("audio"),
        "output_audio_tokens": written.get("audio"),
    }
    return {"input_tokens": 0, "output_tokens": 0} | {name: n for name, n in counts.items() if n}, tier


def _cost_at(price: Price, counts: Mapping[str, int]) -> float:
    read, written = counts.get("cache_read_tokens", 0), counts.get("cache_write_tokens", 0)
    return (
        max(counts["input_tokens"] - read - written, 0) * price["input"]
        + read * price.get("cache_read", price["input"])
        + written * price.get("cache_write", price["input"])
        + counts["output_tokens"] * price["output"]
    ) / 1e6


def _listed_cost(provider: Any, model: Any, counts: dict[str, int], tier: str | None) -> float | None:
    from genai_prices import types

    # The library takes a hundredth of a turn's CPU for each call, so flat rates are multiplied here.
    if not tier and (flat := _flat_rates(model, counts)):
        return _cost_at(flat, counts)
    options: dict[str, Any] = {}
    if not hasattr(types, "PriceVariant"):  # an older release, which a project's lock can hold
        counts.pop("cache_write_1h_tokens", None)
    elif tier:
        options["price_context"] = {"service_tier": tier}
    cost = float(model.calc_price(types.Usage(**counts), provider, **options).total_price)
    return cost if cost or model.id.endswith(":free") else None  # it also lists models with no prices


def _flat_rates(model: Any, counts: Mapping[str, int]) -> Price | None:
    """None if the price depends on more than the four counts that a `Price` has rates for."""
    cached = counts.get("cache_read_tokens", 0) + counts.get("cache_write_tokens", 0)
    listed = vars(model.get_prices(datetime.now(UTC)))
    if counts.keys() - _RATES.keys() or cached > counts["input_tokens"] or listed.get("requests_kcount"):
        return None
    rates = {name: rate for name in _RATES.values() if (rate := listed.get(f"{name}_mtok")) is not None}
    if not (
        rates.get("input") and "output" in rates and all(type(each) is Decimal for each in rates.values())
    ):
        return None
    return cast(Price, {name: float(rate) for name, rate in rates.items()})


@functools.lru_cache(maxsize=1024)
def _find(provider: str, model_id: str) -> tuple[Any, Any] | None:
    if provider in ("aws", "google"):  # an ARN, or a name such as `models/gemini-2.5-pro`
        model_id = model_id.rpartition("/")[2]
    try:
        found: tuple[Any, Any] = _price_list().find_provider_model(model_id, None, provider, None)
    except LookupError:
        return None
    return found


@functools.cache
def _price_list() -> Any:
    """Not the library's shared one, which an app can have it replace from the network."""
    from genai_prices.data import providers
    from genai_prices.data_snapshot import DataSnapshot

    return DataSnapshot(providers=providers, from_auto_update=False)


@functools.cache
def _start_loading() -> None:
    def load() -> None:
        with contextlib.suppress(ImportError):  # `cost` reports it
            _price_list()

    threading.Thread(target=load, name="b4run-prices", daemon=True).start()
