"""Formats costs, counts and durations for a person to read."""

import re

from segue.core.records import Usage

THOUSAND = 1000
MILLION = 1_000_000

_ONE_CENT = 0.01
_SMALLEST_COST_SHOWN = 0.000001
_MILLISECONDS_PER_SECOND = 1000


def format_cost(dollars: float | None) -> str:
    """Format a cost in US dollars. A cost that is unknown or very small is never shown as zero."""
    if dollars is None:
        return "cost unknown"
    if 0 < dollars < _SMALLEST_COST_SHOWN:
        return "<$0.000001"
    text = f"${dollars:.6f}" if dollars < _ONE_CENT else f"${dollars:.4f}"
    # Zeros at the end are dropped, but two decimals always stay.
    return re.sub(r"(\.\d\d+?)0*$", r"\1", text)


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in `1 message` and `2 messages`."""
    ending = "" if count == 1 else "s"
    return f"{count:,} {noun}{ending}"


def format_duration(seconds: float | None) -> str:
    """Format a duration, as in `250ms` and `1.5s`. One that is unknown is a dash."""
    if seconds is None:
        return "-"
    if seconds < 1:
        return f"{seconds * _MILLISECONDS_PER_SECOND:.0f}ms"
    return f"{seconds:.1f}s"


def format_usage(usage: Usage, *, show_cached: bool = False) -> str:
    """Format the tokens of a call, as in `1,200 in, 50 out`. A `~` marks counts that are estimated."""
    mark = "~" if usage.estimated else ""
    cached = f" ({usage.cache_read:,} cached)" if show_cached and usage.cache_read else ""
    return f"{mark}{usage.input:,} in{cached}, {mark}{usage.output:,} out"
