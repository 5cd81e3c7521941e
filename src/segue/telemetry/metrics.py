"""Prometheus metrics. Users, sessions and tags are never labels, and the other labels are capped."""

import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from segue.core.extras import require
from segue.core.replies import Attempt
from segue.storage.ledger.totals import TOKENS
from segue.telemetry.recorder import Recorder

_MOST_SERIES = 300
"""Pairs of model and purpose. Callers can make up either, so any further ones are counted as `other`."""
_SECONDS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)
_COUNTERS = {
    "requests": ("Attempts, by outcome.", "outcome"),
    "errors": ("Failed attempts, by kind of error.", "kind"),
    "tokens": ("Tokens. Input includes the cached ones, and output the reasoning.", "type"),
    "cost_dollars": ("What the attempts with a known price cost.",),
    "unpriced_requests": ("Attempts whose price is unknown.",),
    "retries": ("Attempts after the first of their call.",),
    "failovers": ("Attempts on another instance than the one before.",),
    "handoffs": ("Attempts that carried on another model's conversation.",),
    "compactions": ("Attempts for which a history was fitted anew.",),
}
_STATES = {"closed": 0, "half_open": 1, "open": 2}


class _Status(Protocol):
    @property
    def instance(self) -> str: ...
    @property
    def state(self) -> str: ...
    @property
    def queued(self) -> int: ...
    @property
    def in_flight(self) -> int: ...


class Metrics:
    """A Prometheus collector: register it with your own registry, or serve `render()`."""

    def __init__(self, accounts: Recorder, statuses: Callable[[], Iterable[_Status]]) -> None:
        self._library = library = require("prometheus_client", "metrics")
        self._statuses = statuses
        self._families = {
            name: library.Counter(f"segue_{name}", text, ["model", "purpose", *more], registry=None)
            for name, (text, *more) in _COUNTERS.items()
        }
        for name, text in (("latency", "to the end of a successful attempt"), ("first_output", "to the first output")):
            options = {"buckets": _SECONDS, "registry": None}
            self._families[name] = library.Histogram(
                f"segue_{name}_seconds", f"Time {text}.", ["model", "purpose"], **options
            )
        self._series: set[tuple[str, str]] = set()
        self._feed = accounts.subscribe("The metrics", self._read)

    def _read(self, batch: list[Attempt]) -> None:
        groups: dict[tuple[str, str], list[Attempt]] = {}
        for record in batch:
            groups.setdefault((record.model, record.purpose), []).append(record)
        for labels, records in groups.items():
            if labels not in self._series and len(self._series) >= _MOST_SERIES:
                labels = ("other", "other")
            self._series.add(labels)
            self._count(labels, records)

    def _count(self, labels: tuple[str, str], records: list[Attempt]) -> None:
        def series(name: str, *more: str) -> Any:
            return self._families[name].labels(*labels, *more)

        outcomes = [record.outcome for record in records]
        for outcome in set(outcomes):
            series("requests", outcome).inc(outcomes.count(outcome))
        for record in records:
            if record.failed:
                series("errors", record.outcome).inc()
        for kind in TOKENS:
            series("tokens", kind).inc(sum([getattr(record.usage, kind) for record in records]))
        series("cost_dollars").inc(sum([record.cost or 0 for record in records]))
        series("unpriced_requests").inc(sum([record.cost is None for record in records]))
        series("retries").inc(sum([record.number > 1 for record in records]))
        series("failovers").inc(sum([record.failover for record in records]))
        series("handoffs").inc(sum([record.handoff for record in records]))
        series("compactions").inc(sum([record.compacted for record in records]))
        latency, first_output = series("latency"), series("first_output")
        for record in records:
            if record.outcome == "ok":
                latency.observe(record.latency)
            if record.first_output is not None:
                first_output.observe(record.first_output)

    def collect(self) -> Iterator[Any]:
        """The metric families, as `prometheus_client` asks for them."""
        self._feed.flush()
        families: Iterable[Any] = self._families.values()
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # The library keeps the counts of all workers there.
            families = [require("prometheus_client.multiprocess", "metrics").MultiProcessCollector(None)]
        for family in families:
            yield from (metric for metric in family.collect() if metric.name.startswith("segue_"))
        statuses = {status.instance: status for status in list(self._statuses())[:_MOST_SERIES]}
        gauges: dict[str, tuple[str, Callable[[_Status], int]]] = {
            "breaker_state": ("0 is closed (healthy), 1 half open, 2 open.", lambda status: _STATES[status.state]),
            "queue_depth": ("Calls that wait for the instance's limits.", lambda status: status.queued),
            "in_flight": ("Attempts that are running.", lambda status: status.in_flight),
        }
        for name, (text, value) in gauges.items():
            gauge = self._library.metrics_core.GaugeMetricFamily(f"segue_{name}", text, labels=["target"])
            for label, status in statuses.items():
                gauge.add_metric([label], value(status))
            yield gauge

    def render(self) -> bytes:
        """The metrics in Prometheus's text format."""
        return bytes(self._library.generate_latest(self))
