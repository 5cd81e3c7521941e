"""Add up records into the totals that a report shows."""

import time

from msgspec import Struct

from segue.core.records import Usage
from segue.storage.ledger.columns import PERIODS, PICO, LatencyBand, Sums
from segue.storage.ledger.query import GroupKey

_ROUNDING_TOLERANCE = 1e-9


class Total(Struct, frozen=True, kw_only=True):
    """The attempts of one group, added up. `Client.usage` returns a list of these.

    An attempt is one request to one provider, so a call that was retried counts more than once.

    Example:
        ```python
        for total in client.usage(by="model", since="7d"):
            print(total.group["model"], total.attempts, total.cost, total.p95)
        ```
    """

    group: dict[str, str | None]
    """The group's value for each field in `by`, as in `{"user": "ada", "day": "2027-01-31"}`. Times are in UTC."""
    attempts: int
    """The number of attempts, whatever their outcome."""
    errors: int
    """The number of attempts that ended in an error. Those that were cancelled or lost a race are not errors."""
    usage: Usage
    """The tokens of all the attempts."""
    cost: float
    """The cost in US dollars of the attempts whose price is known."""
    unpriced: int
    """The number of attempts whose price is not known. They are not in `cost`."""
    estimated: int
    """The number of attempts whose tokens Segue had to estimate."""
    p50: float | None
    """The median seconds that a successful attempt took, to within 2%. None if no attempt was timed."""
    p95: float | None
    """Like `p50`, for the 95th percentile."""
    p99: float | None
    """Like `p50`, for the 99th percentile."""

    @property
    def cache_hit_rate(self) -> float:
        """The share of the input tokens that were read from a provider's cache, from 0 to 1."""
        if not self.usage.input:
            return 0.0
        return min(self.usage.cache_read / self.usage.input, 1.0)

    @property
    def error_rate(self) -> float:
        """The share of the attempts that failed, from 0 to 1."""
        return self.errors / self.attempts


class TotalsBuilder:
    """Collects the sums that a ledger reads, and builds one total for each group."""

    def __init__(self, by: tuple[str, ...]) -> None:
        self._by = by
        # These hold only numbers, in objects that the garbage collector does not track. With 100,000 groups, a list
        # for each group would make every full collection long enough to stall the event loop.
        self._sums: dict[GroupKey, Sums] = {}
        self._attempts_by_latency: dict[GroupKey, dict[float, int]] = {}

    def add(self, group: GroupKey, band: LatencyBand, sums: Sums) -> None:
        """Add the sums of some records, which are all in one group and one latency band."""
        if group not in self._sums:
            self._sums[group] = Sums()
            self._attempts_by_latency[group] = {}
        self._sums[group].add(sums)
        if band is not None:
            mean_latency = sums.latency / sums.attempts
            attempts_by_latency = self._attempts_by_latency[group]
            attempts_by_latency[mean_latency] = attempts_by_latency.get(mean_latency, 0) + sums.attempts

    def build(self) -> list[Total]:
        """Build the totals, once. With many groups this takes long, so call it on a thread.

        They are sorted by period if the query groups by one, then by cost, then by attempts, the highest first.
        """
        # Each group's data is freed as it is used, and each sort has one simple key. Freeing all at the end, or one
        # sort by a compound key, would be a single long step during which Python runs no other thread.
        totals = [self._pop_total(group) for group in list(self._sums)]
        totals.sort(key=lambda total: total.attempts, reverse=True)
        totals.sort(key=lambda total: total.cost, reverse=True)
        periods = [name for name in self._by if name in PERIODS]
        if periods:
            totals.sort(key=lambda total: " ".join(str(total.group[name]) for name in periods))
        return totals

    def _pop_total(self, group: GroupKey) -> Total:
        """Remove a group from the builder, and return its total."""
        sums = self._sums.pop(group)
        latencies = sorted(self._attempts_by_latency.pop(group).items())
        return Total(
            group={name: _format_group_value(name, value) for name, value in zip(self._by, group, strict=True)},
            attempts=sums.attempts,
            errors=sums.errors,
            usage=Usage(
                input=sums.input,
                output=sums.output,
                cache_read=sums.cache_read,
                cache_write=sums.cache_write,
                reasoning=sums.reasoning,
                estimated=sums.estimated > 0,
            ),
            cost=sums.picos / PICO,
            unpriced=sums.unpriced,
            estimated=sums.estimated,
            p50=_find_percentile(latencies, 0.5),
            p95=_find_percentile(latencies, 0.95),
            p99=_find_percentile(latencies, 0.99),
        )


def _format_group_value(name: str, value: str | int | None) -> str | None:
    """Return a label as it is, and turn the number of a period into the time at which the period starts."""
    if not isinstance(value, int):
        return value
    period = PERIODS[name]
    return time.strftime(period.time_format, time.gmtime(value * period.seconds))


def _find_percentile(latencies: list[tuple[float, int]], share: float) -> float | None:
    """Return the seconds within which this share of the attempts ended, from sorted pairs of seconds and attempts."""
    remaining = share * sum([attempts for _, attempts in latencies])
    for seconds, attempts in latencies:
        remaining -= attempts
        if remaining <= _ROUNDING_TOLERANCE:
            return seconds
    return None
