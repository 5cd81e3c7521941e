"""Reads from a provider's rate-limit headers how long to wait before the next request."""

import re
import time
from collections.abc import Mapping
from datetime import datetime

from msgspec import Struct

_MAX_PAUSE = 60.0
"""The longest wait, in seconds, that the headers can cause."""
_SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1, "ms": 0.001, "": 1}


class _Allowance(Struct, frozen=True):
    """One thing that a provider limits, with the names of the three headers that report on it."""

    remaining_header: str
    limit_header: str
    reset_header: str
    counts_tokens: bool
    """Whether the allowance is of tokens. Otherwise it is of requests."""


def _make_allowance(header_pattern: str, counts_tokens: bool) -> _Allowance:
    return _Allowance(
        remaining_header=header_pattern.format("remaining"),
        limit_header=header_pattern.format("limit"),
        reset_header=header_pattern.format("reset"),
        counts_tokens=counts_tokens,
    )


_ALLOWANCES = (
    _make_allowance("x-ratelimit-{}-requests", counts_tokens=False),
    _make_allowance("x-ratelimit-{}-tokens", counts_tokens=True),
    _make_allowance("anthropic-ratelimit-requests-{}", counts_tokens=False),
    _make_allowance("anthropic-ratelimit-input-tokens-{}", counts_tokens=True),
)


def read_pause(headers: Mapping[str, str], tokens: int) -> float:
    """Return the seconds until the provider has room for one more request of `tokens` tokens.

    The result is 0 if there is room now, or if the headers do not say.
    """
    pause = 0.0
    for allowance in _ALLOWANCES:
        if allowance.remaining_header not in headers:
            continue
        needed = tokens if allowance.counts_tokens else 1
        try:
            remaining = int(headers[allowance.remaining_header])
            if 0 <= remaining < needed:
                wait = _estimate_refill_time(headers, allowance, remaining, needed)
                pause = min(max(pause, wait), _MAX_PAUSE)
        except ValueError:
            continue  # A header that cannot be read is ignored.
    return pause


def _estimate_refill_time(headers: Mapping[str, str], allowance: _Allowance, remaining: int, needed: int) -> float:
    """Estimate the seconds until an allowance has grown from `remaining` to `needed`.

    An allowance refills at a steady rate, and its reset header says when it will be full.
    """
    limit = int(headers.get(allowance.limit_header, 0))
    shortfall = needed - remaining
    missing_until_full = max(limit - remaining, shortfall)
    seconds_until_full = _parse_reset(headers.get(allowance.reset_header, "0"))
    return shortfall / missing_until_full * seconds_until_full


def _parse_reset(value: str) -> float:
    """Convert a reset header to seconds from now. It holds an ISO 8601 time, or a duration such as `1m30s`."""
    if "T" in value:
        return datetime.fromisoformat(value).timestamp() - time.time()
    terms = re.findall(r"([\d.]+)(ms|h|m|s|)", value)
    return sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in terms)
