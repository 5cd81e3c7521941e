"""Ways to time work that stay fair on a busy machine."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

K = TypeVar("K")
T = TypeVar("T")

MILLISECONDS_PER_SECOND = 1000
MICROSECONDS_PER_SECOND = 1_000_000

Measurement = Callable[[], float]
"""A function that measures something once, and returns the figure."""


class Rounds(NamedTuple):
    """How often and for how long each contender is measured."""

    number: int
    seconds: float


class Latency(NamedTuple):
    """The median and the 99th percentile of some durations."""

    p50_ms: float
    p99_ms: float


def measure_in_turns(measurements: Mapping[K, Measurement], rounds: int) -> dict[K, float]:
    """Return the median of each measurement.

    The measurements take turns, so that a busy moment slows all of them alike. An extra first round only warms up.
    """
    for measure in measurements.values():
        measure()
    figures: dict[K, list[float]] = {key: [] for key in measurements}
    for _ in range(rounds):
        for key, measure in measurements.items():
            figures[key].append(measure())
    return {key: statistics.median(values) for key, values in figures.items()}


def make_timer(
    work: Callable[[], object], repeats: int = 1, clock: Callable[[], float] = time.process_time
) -> Measurement:
    """Make a measurement of the milliseconds that `work` takes, as the mean of `repeats` runs."""

    def measure() -> float:
        start = clock()
        for _ in range(repeats):
            work()
        return (clock() - start) * MILLISECONDS_PER_SECOND / repeats

    return measure


async def run_calls(call: Callable[[int], Awaitable[T]], count: int, concurrency: int) -> list[tuple[T, float]]:
    """Run `call(0)` to `call(count - 1)`, and return the result and the seconds of each, in the order they finish."""
    numbers = iter(range(count))
    results = []

    async def run_remaining_calls() -> None:
        for number in numbers:
            start = time.perf_counter()
            result = await call(number)
            results.append((result, time.perf_counter() - start))

    await asyncio.gather(*(run_remaining_calls() for _ in range(concurrency)))
    return results


def summarise_latency(seconds: Iterable[float]) -> Latency:
    milliseconds = [duration * MILLISECONDS_PER_SECOND for duration in seconds]
    percentiles = dict(enumerate(statistics.quantiles(milliseconds, n=100), start=1))
    return Latency(percentiles[50], percentiles[99])
