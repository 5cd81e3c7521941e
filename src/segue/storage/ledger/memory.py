"""A ledger of bounded size in this process's memory. It is used when the config names no store."""

import copy
import threading
from collections import deque

from segue.core.offload import offload
from segue.core.records import Attempt
from segue.storage.ledger.columns import (
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    Labels,
    LatencyBand,
    Sums,
    find_latency_band,
    get_labels,
    measure_record,
)
from segue.storage.ledger.query import Query
from segue.storage.ledger.totals import Total, TotalsBuilder

_BucketKey = tuple[float, Labels, LatencyBand]
"""The time, the labels and the latency band that the records in a bucket share."""

_MERGED_LABEL = "(others)"


class MemoryLedger:
    """A `Ledger` that keeps the latest records whole, and only the sums of older ones.

    An older record is added to a bucket for its hour, its labels and its latency band. Once there are `MAX_BUCKETS`,
    a record that fits none goes into a merged bucket, which keeps only its day, purpose, model and outcome. So the sums
    always stay exact.
    """

    MAX_RECORDS = 5000
    MAX_BUCKETS = 3000

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._records: deque[Attempt] = deque()
        self._buckets: dict[_BucketKey, Sums] = {}

    async def write(self, records: list[Attempt]) -> None:
        self.write_sync(records)

    def write_sync(self, records: list[Attempt]) -> None:
        """Store records from any thread, without an event loop."""
        with self._lock:
            self._records.extend(records)
            while len(self._records) > self.MAX_RECORDS:
                self._add_to_bucket(self._records.popleft())

    async def read_totals(self, query: Query) -> list[Total]:
        return await offload(self._add_up, query)

    async def read_latest(self, query: Query, limit: int) -> list[Attempt]:
        return await offload(self._find_latest, query, limit)

    def list_entries(self) -> list[tuple[_BucketKey, Sums]]:
        """Return a copy of all that is kept: the buckets, and then each whole record as if it were a bucket."""
        with self._lock:
            entries = [(key, copy.copy(sums)) for key, sums in self._buckets.items()]
            records = list(self._records)
        for record in records:
            key = (record.time, get_labels(record), find_latency_band(record))
            entries.append((key, measure_record(record)))
        return entries

    def _add_to_bucket(self, record: Attempt) -> None:
        start_of_hour = record.time // SECONDS_PER_HOUR * SECONDS_PER_HOUR
        key = (start_of_hour, get_labels(record), find_latency_band(record))
        sums = self._buckets.get(key)
        if sums is None:
            if len(self._buckets) >= self.MAX_BUCKETS:
                key = _make_merged_key(record)
            sums = self._buckets.setdefault(key, Sums())
        sums.add_record(record)

    def _add_up(self, query: Query) -> list[Total]:
        builder = TotalsBuilder(query.by)
        for (timestamp, labels, band), sums in self.list_entries():
            if query.matches(timestamp, labels):
                builder.add(query.find_group(timestamp, labels), band, sums)
        return builder.build()

    def _find_latest(self, query: Query, limit: int) -> list[Attempt]:
        with self._lock:
            records = list(self._records)
        matching = [record for record in records if query.matches(record.time, get_labels(record))]
        return matching[-limit:]


def _make_merged_key(record: Attempt) -> _BucketKey:
    """Return the key of the merged bucket for a record. It has no latency band, so it counts in no percentile."""
    start_of_day = record.time // SECONDS_PER_DAY * SECONDS_PER_DAY
    labels = (
        record.purpose,
        _MERGED_LABEL,  # route
        record.model,
        _MERGED_LABEL,  # instance
        _MERGED_LABEL,  # session
        _MERGED_LABEL,  # user
        _MERGED_LABEL,  # project
        _MERGED_LABEL,  # key
        _MERGED_LABEL,  # tags
        record.outcome,
    )
    return start_of_day, labels, None
