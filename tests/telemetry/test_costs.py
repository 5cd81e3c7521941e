"""What a call costs."""

import datetime

import genai_prices
import pytest

from segue import Usage
from segue.catalog.prices import OffPeak, Price, Tier
from tests.conftest import recordings
from tests.endpoints import MODELS, config
from tests.upstream import Response, whole

# The recordings' name for a provider, then Segue's and genai-prices'.
PROVIDERS = {name: (name, name) for name in ("openai", "anthropic", "azure", "deepseek", "mistral", "groq", "cerebras")}
PROVIDERS |= {"google": ("gemini", "google"), "xai": ("xai", "x-ai"), "openrouter": ("openrouter", "openrouter")}


def explained(record):
    """Why the two may differ on a recording."""
    if '"cost":' in record["body"] or "cost_in_usd_ticks" in record["body"]:
        return "The provider states its own figure, which Segue takes."
    if "usage_iterations" in record["expect"]["tags"]:
        return "Segue adds the compaction or advisor tokens that the top-level usage leaves out."
    if "cache_exceeds_input" in record["expect"]["tags"]:
        return "The provider's counts contradict each other, and genai-prices refuses them."
    return None


def test_costs_agree_with_genai_prices_on_the_recordings(connect, upstream):
    compared, different = 0, {}
    for api in ("openai-chat", "openai-responses", "anthropic-messages", "gemini"):
        providers = {ours: {"api": api, "base_url": upstream.url, "api_key": "k"} for ours, _ in PROVIDERS.values()}
        client = connect(providers=providers)
        listed = client.models()
        for record in recordings(api):
            ours, theirs = PROVIDERS.get(record["provider"], ("", ""))
            facts, usage = listed.get(model := f"{ours}/{record['model']}"), record["expect"].get("usage")
            if not (facts and facts.price and usage) or explained(record):
                continue
            upstream.will(
                Response([record["body"].encode()], headers={"content-type": record["headers"]["content-type"]})
            )
            reply = client.stream("Hi", model=model).reply if record["stream"] else client.chat("Hi", model=model)
            counts = {f"{name}_tokens": usage[name] for name in ("input", "output", "cache_read", "cache_write")}
            when = datetime.datetime.fromtimestamp(reply.attempts[0].time, datetime.UTC)
            try:
                price = genai_prices.calc_price(
                    genai_prices.Usage(**counts), record["model"], provider_id=theirs, genai_request_timestamp=when
                )
            except LookupError:
                continue
            compared += 1
            if reply.cost != pytest.approx(float(price.total_price)):
                different[record["id"]] = (model, reply.cost, float(price.total_price))
    assert (different, compared > 300) == ({}, True)


@pytest.mark.parametrize("model", MODELS)
def test_streamed_and_whole_replies_cost_the_same(referee, connect, model):
    client = connect(config(referee))
    assert client.chat("Hi", model=model).cost == client.stream("Hi", model=model).reply.cost > 0


def test_a_tier_prices_the_whole_call_above_its_boundary_in_bills_and_quotes():
    price = Price(input=1, output=2, tiers=(Tier(above=128_000, input=3, output=4),))
    assert [price.cost(Usage(input, 1000), 0) for input in (128_000, 150_000)] == [0.13, 0.454]
    assert price.max_cost(150_000, 1000) == 0.454


def test_off_peak_rates_may_cross_midnight():
    price = Price(input=2, off_peak=(OffPeak(start="16:30", end="00:30", input=1),))
    assert [price.cost(Usage(10**6), hours * 3600) for hours in (0.4, 0.5, 16.4, 16.5, 23.9)] == [1, 2, 2, 1, 1]


def test_the_providers_own_figure_hour_long_cache_writes_and_uncounted_steps(client, upstream):
    def cost(model, usage):
        upstream.will(whole({"choices": [{"message": {}}], "content": [], "usage": usage}))
        return client.chat("Hi", model=model).cost

    assert cost("chat/m", {"prompt_tokens": 5, "cost": 0.25}) == 0.25
    assert cost("chat/m", {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}) == 0.21
    assert (
        cost("claude/m", {"cache_creation_input_tokens": 30, "cache_creation": {"ephemeral_1h_input_tokens": 10}})
        == 0.00004
    )
    assert (
        cost(
            "claude/m",
            {
                "input_tokens": 1,
                "iterations": [{"type": "compaction", "input_tokens": 9}, {"type": "message", "input_tokens": 1}],
            },
        )
        == 0.00001
    )
