"""Prices by the installed `genai-prices`. The expected rates are the providers' published ones."""

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers

from b4run.api.config_rules import check_config
from b4run.runs.prices import Prices

SONNET = "claude-sonnet-4-5"


def dollars(provider, model, answered_by=None, **details):
    """For a thousand tokens each way, times a thousand: the sum of the rates for a million."""
    usage = {"input_tokens": 1000, "output_tokens": 1000, "input_token_details": details}
    cost = Prices().cost(provider, model, {**usage, "output_token_details": {"reasoning": 900}}, answered_by)
    return cost and round(cost * 1000, 6)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (("openai", "gpt-5-mini-2025-08-07"), 2.25),
        (("azure", "gpt-4o", "gpt-5-mini-2025-08-07"), 2.25),
        (("azure_openai", "gpt-5-mini"), 2.25),
        (("openrouter", "openrouter/auto", "openai/gpt-5-mini"), 2.25),
        (("amazon_bedrock", f"global.anthropic.{SONNET}-20250929-v1:0"), 18),
        (
            ("bedrock", f"arn:aws:bedrock:us-east-1:1:inference-profile/us.anthropic.{SONNET}-20250929-v1:0"),
            19.8,
        ),
        (("google_vertexai", f"{SONNET}@20250929"), 18),
        (("google_genai", "models/gemini-2.5-flash"), 2.8),
        (("xai", "grok-3-mini"), 0.8),
        (("azure", "my-deployment"), None),
        (("openai", "gpt-oss-120b", "gpt-5-mini"), None),
        (("openai", "gpt-5-unheard-of"), None),
        (("ollama", "mistral-large"), None),
        (("google", "gemma-3"), None),
        (("", "gpt-5-mini"), None),
    ],
)
def test_a_model_is_priced_by_its_provider(call, expected):
    assert dollars(*call) == expected


def test_cached_tokens_and_tiers():
    assert dollars("openai", "gpt-5-mini", cache_read=1000) == 2.025
    assert dollars("openai", "gpt-5-mini", flex=1000, flex_cache_read=0) == 1.125
    assert dollars("anthropic", SONNET, cache_creation=1000) == 18.75
    assert dollars("anthropic", SONNET, cache_creation=0, ephemeral_1h_input_tokens=1000) == 21


def test_flat_rates_agree_with_the_library():
    counts = {
        "input_tokens": 300_000,
        "output_tokens": 70,
        "cache_read_tokens": 500,
        "cache_write_tokens": 30,
    }
    usage = {**counts, "input_token_details": {"cache_read": 500, "cache_creation": 30}}
    compared = 0
    for provider in (each for each in providers if each.id in ("anthropic", "google", "openrouter", "groq")):
        for model in provider.models:
            if cost := Prices().cost(provider.id, model.id, usage):
                listed = calc_price(Usage(**counts), model.id, provider_id=provider.id).total_price
                assert cost == pytest.approx(float(listed)), model.id
                compared += 1
    assert compared > 100


def test_counts_that_contradict_each_other_have_no_price():
    assert dollars("openai", "gpt-5-mini", cache_read=2000) is None


def test_an_own_price_may_be_zero():
    prices = Prices({"local": {"input": 0, "output": 0}})
    assert prices.has_price("ollama", "local") and not prices.has_price("ollama", "other")


@pytest.mark.parametrize(
    ("price", "word"),
    [
        ({"input": 1}, "output"),
        ({"input": -1, "output": 1}, "input"),
        ({"input": 1, "output": 1, "x": 1}, "x"),
    ],
)
def test_a_wrong_price_is_named(price, word):
    [problem] = check_config({"prices": {"gpt-4.1": price}})
    assert word in problem.message
