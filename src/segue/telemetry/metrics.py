"""Prometheus metrics. Users, sessions and tags are never labels, and the number of other labels is limited."""

import collections
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from segue.core.extras import require
from segue.core.records import Attempt
from segue.storage import TOKENS
from segue.telemetry.recorder import Recorder

_PREFIX = "segue_"

_Labels = tuple[str, str]
"""The model and the purpose, which every counter and histogram has as labels."""

_MAX_SERIES = 300
"""The most pairs of model and purpose, and the most instances, that get series of their own.

A caller can make up any number of models and purposes, so further pairs are all counted as `_OTHER_LABELS`.
"""
_OTHER_LABELS = ("other", "other")

_BUCKET_SECONDS = (0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)
_BREAKER_STATE_NUMBERS = {"closed": 0, "half_open": 1, "open": 2}


class _InstanceStatus(Protocol):
    """What the gauges need to know about an instance."""

    @property
    def instance(self) -> str: ...
    @property
    def state(self) -> str: ...
    @property
    def queued(self) -> int: ...
    @property
    def in_flight(self) -> int: ...


class Metrics:
    """A Prometheus collector, which you get from `Client.metrics`. It needs the `metrics` extra.

    Example:
        ```python
        prometheus_client.REGISTRY.register(client.metrics)  # Add it to your own registry,
        body = client.metrics.render()  # or serve this yourself.
        ```
    """

    def __init__(self, recorder: Recorder, statuses: Callable[[], Iterable[_InstanceStatus]]) -> None:
        self._prometheus = require("prometheus_client", "metrics")
        self._get_statuses = statuses
        self._known_labels: set[_Labels] = set()
        self._families: dict[str, Any] = {}
        self._add_counter("requests", "Attempts, by outcome.", "outcome")
        self._add_counter("errors", "Failed attempts, by kind of error.", "kind")
        self._add_counter("tokens", "Tokens. Input includes the cached ones, and output the reasoning.", "type")
        self._add_counter("cost_dollars", "What the attempts with a known price cost.")
        self._add_counter("unpriced_requests", "Attempts whose price is unknown.")
        self._add_counter("retries", "Attempts after the first of their call.")
        self._add_counter("failovers", "Attempts on another instance than the one before.")
        self._add_counter("handoffs", "Attempts that carried on another model's conversation.")
        self._add_counter("compactions", "Attempts for which a history was fitted anew.")
        self._add_histogram("latency_seconds", "Time to the end of a successful attempt.")
        self._add_histogram("first_output_seconds", "Time to the first output.")
        self._queue = recorder.subscribe("The metrics", self._read_batch)

    def collect(self) -> Iterator[Any]:
        """Yield the metric families, with all records so far counted. A `prometheus_client` registry calls this."""
        self._queue.flush()
        yield from self._collect_counters_and_histograms()
        yield from self._collect_gauges()

    def render(self) -> bytes:
        """Return the metrics in Prometheus's text format, as the body for a `/metrics` endpoint."""
        return bytes(self._prometheus.generate_latest(self))

    def _add_counter(self, name: str, description: str, *extra_labels: str) -> None:
        labels = ["model", "purpose", *extra_labels]
        self._families[name] = self._prometheus.Counter(_PREFIX + name, description, labels, registry=None)

    def _add_histogram(self, name: str, description: str) -> None:
        self._families[name] = self._prometheus.Histogram(
            _PREFIX + name, description, ["model", "purpose"], buckets=_BUCKET_SECONDS, registry=None
        )

    def _read_batch(self, batch: list[Attempt]) -> None:
        """Count a batch. Records with the same labels are counted together, since each update of a series is slow."""
        records_by_labels: dict[_Labels, list[Attempt]] = {}
        for record in batch:
            records_by_labels.setdefault((record.model, record.purpose), []).append(record)
        for record_labels, records in records_by_labels.items():
            labels = self._limit_labels(record_labels)
            self._update_counters(labels, records)
            self._update_histograms(labels, records)

    def _limit_labels(self, labels: _Labels) -> _Labels:
        """Return the labels to count under: these, unless they are new and there are too many already."""
        if labels not in self._known_labels and len(self._known_labels) >= _MAX_SERIES:
            return _OTHER_LABELS
        self._known_labels.add(labels)
        return labels

    def _update_counters(self, labels: _Labels, records: list[Attempt]) -> None:
        """Add records that have the same labels to every counter."""

        def increase(name: str, amount: float, *extra_labels: str) -> None:
            self._families[name].labels(*labels, *extra_labels).inc(amount)

        outcomes = collections.Counter([record.outcome for record in records])
        for outcome, count in outcomes.items():
            increase("requests", count, outcome)
        for record in records:
            if record.failed:
                increase("errors", 1, record.outcome)
        for token_type in TOKENS:
            increase("tokens", sum([getattr(record.usage, token_type) for record in records]), token_type)
        increase("cost_dollars", sum([record.cost for record in records if record.cost is not None]))
        increase("unpriced_requests", len([record for record in records if record.cost is None]))
        increase("retries", len([record for record in records if record.number > 1]))
        increase("failovers", len([record for record in records if record.failover]))
        increase("handoffs", len([record for record in records if record.handoff]))
        increase("compactions", len([record for record in records if record.compacted]))

    def _update_histograms(self, labels: _Labels, records: list[Attempt]) -> None:
        latency = self._families["latency_seconds"].labels(*labels)
        first_output = self._families["first_output_seconds"].labels(*labels)
        for record in records:
            if record.outcome == "ok":
                latency.observe(record.latency)
            if record.first_output is not None:
                first_output.observe(record.first_output)

    def _collect_counters_and_histograms(self) -> Iterator[Any]:
        """Yield the counts of this process, or of all worker processes if the library is set up to share them."""
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:  # The library keeps the counts of all workers in that folder.
            multiprocess = require("prometheus_client.multiprocess", "metrics")
            collectors = [multiprocess.MultiProcessCollector(None)]
        else:
            collectors = list(self._families.values())
        for collector in collectors:
            for family in collector.collect():
                if family.name.startswith(_PREFIX):
                    yield family

    def _collect_gauges(self) -> list[Any]:
        """Build the gauges, which show the present state of each instance."""
        breaker_state = self._create_gauge("breaker_state", "0 is closed (healthy), 1 half open, 2 open.")
        queue_depth = self._create_gauge("queue_depth", "Calls that wait for the instance's limits.")
        in_flight = self._create_gauge("in_flight", "Attempts that are running.")
        statuses = list(self._get_statuses())[:_MAX_SERIES]
        status_by_instance = {status.instance: status for status in statuses}  # A label may appear only once.
        for instance, status in status_by_instance.items():
            breaker_state.add_metric([instance], _BREAKER_STATE_NUMBERS[status.state])
            queue_depth.add_metric([instance], status.queued)
            in_flight.add_metric([instance], status.in_flight)
        return [breaker_state, queue_depth, in_flight]

    def _create_gauge(self, name: str, description: str) -> Any:
        return self._prometheus.metrics_core.GaugeMetricFamily(_PREFIX + name, description, labels=["target"])
