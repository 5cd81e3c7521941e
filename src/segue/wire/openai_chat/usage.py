"""Reads token counts and cost from the `usage` object of a Chat Completions response, in each provider's dialect."""

from segue.core.json import Json
from segue.core.records import Usage

_TICKS_PER_DOLLAR = 1e10
"""xAI states a cost in these units."""


def read_usage(usage: Json) -> Usage:
    """Read the token counts."""
    input_details = usage.get("prompt_tokens_details") or {}
    output_details = usage.get("completion_tokens_details") or {}
    input_tokens = usage.get("prompt_tokens") or 0
    output_tokens = usage.get("completion_tokens") or 0

    # Some providers count audio input or reasoning only in the total.
    only_in_total = (usage.get("total_tokens") or 0) - input_tokens - output_tokens
    if only_in_total > 0:
        audio_tokens = min(input_details.get("audio_tokens") or 0, only_in_total)
        input_tokens += audio_tokens
        output_tokens += only_in_total - audio_tokens

    cache_read = (
        input_details.get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or usage.get("num_cached_tokens")
        or usage.get("cached_tokens")
        or 0
    )
    cache_write = input_details.get("cache_write_tokens") or input_details.get("cache_creation_input_tokens") or 0
    reasoning = output_details.get("reasoning_tokens") or usage.get("reasoning_tokens") or 0
    return Usage(input_tokens, output_tokens, cache_read, cache_write, reasoning)


def read_cost(usage: Json) -> float | None:
    """Read the cost in US dollars, which xAI, Perplexity and OpenRouter state. Return None for other providers."""
    ticks = usage.get("cost_in_usd_ticks")
    if ticks:
        return float(ticks / _TICKS_PER_DOLLAR)

    cost = usage.get("cost")
    if cost is None:
        return None
    if isinstance(cost, dict):
        cost = cost.get("total_cost")
    if not isinstance(cost, (int, float)):
        return None
    if usage.get("is_byok"):
        # With the user's own key for the provider, OpenRouter's figure is only its fee.
        details = usage.get("cost_details") or {}
        cost += details.get("upstream_inference_cost") or 0
    return float(cost)
