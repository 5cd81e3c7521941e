"""What reports take from a record: labels to filter and group by, and numbers to add up."""

import math
from typing import NamedTuple

from msgspec import Struct

from segue.core.records import Attempt

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86400

PICO = 10**12
"""The picodollars in a dollar. Costs are added as whole picodollars, so that sums are exact."""

LABELS = ("purpose", "route", "model", "instance", "session", "user", "project", "key", "tags", "outcome")
"""The fields of a record that a report can filter by and group by."""

TOKENS = ("input", "output", "cache_read", "cache_write", "reasoning")
"""The token counts of a `Usage`."""

Labels = tuple[str | None, ...]
"""A record's values for `LABELS`, in that order."""

LatencyBand = int | None
"""The number of a range of latencies, whose top is 2% above its bottom. None is for attempts that are not timed.

A report keeps one sum for each band instead of every latency, and so finds percentiles to within 2%.
"""

_LOG_BAND_WIDTH = math.log(1.02)
_SHORTEST_LATENCY = 1e-4
"""Shorter latencies go in the same band as this one, since 0 has no logarithm."""


class Period(NamedTuple):
    """A length of time, in UTC."""

    seconds: int
    time_format: str
    """How a report shows the period's start, for `time.strftime`."""


PERIODS = {"hour": Period(SECONDS_PER_HOUR, "%Y-%m-%d %H:00"), "day": Period(SECONDS_PER_DAY, "%Y-%m-%d")}
"""The periods that a report can group by."""


class Sums(Struct):
    """The numbers of one or more records, added up. The SQL ledger has a column with the name of each."""

    latency: float = 0.0
    attempts: int = 0
    errors: int = 0
    unpriced: int = 0
    estimated: int = 0
    picos: int = 0
    """The cost in picodollars."""
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    def add_record(self, record: Attempt) -> None:
        """Count one more record."""
        self.latency += record.latency
        self.attempts += 1
        if record.failed:
            self.errors += 1
        if record.cost is None:
            self.unpriced += 1
        else:
            self.picos += round(record.cost * PICO)
        usage = record.usage
        if usage.estimated:
            self.estimated += 1
        self.input += usage.input
        self.output += usage.output
        self.cache_read += usage.cache_read
        self.cache_write += usage.cache_write
        self.reasoning += usage.reasoning

    def add(self, other: "Sums") -> None:
        """Count all the records that `other` has counted."""
        self.latency += other.latency
        self.attempts += other.attempts
        self.errors += other.errors
        self.unpriced += other.unpriced
        self.estimated += other.estimated
        self.picos += other.picos
        self.input += other.input
        self.output += other.output
        self.cache_read += other.cache_read
        self.cache_write += other.cache_write
        self.reasoning += other.reasoning


def measure_record(record: Attempt) -> Sums:
    """Return the numbers of one record."""
    sums = Sums()
    sums.add_record(record)
    return sums


def get_labels(record: Attempt) -> Labels:
    """Return a record's labels. All of its tags together are one label."""
    return (
        record.purpose,
        record.route,
        record.model,
        record.instance,
        record.session,
        record.user,
        record.project,
        record.key,
        ",".join(record.tags) or None,
        record.outcome,
    )


def find_latency_band(record: Attempt) -> LatencyBand:
    """Return the band of a record's latency. Only successful attempts are timed."""
    if record.outcome != "ok":
        return None
    latency = max(record.latency, _SHORTEST_LATENCY)
    return int(math.log(latency) // _LOG_BAND_WIDTH)
