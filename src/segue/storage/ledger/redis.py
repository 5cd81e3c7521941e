"""The ledger in Redis."""

import os
from collections.abc import AsyncIterator

import msgspec

from segue.core.json import dumps
from segue.core.offload import offload
from segue.core.records import Attempt
from segue.storage.connections.redis import RedisConnection
from segue.storage.ledger.columns import LatencyBand, Sums, find_latency_band, get_labels
from segue.storage.ledger.query import GroupKey, Query
from segue.storage.ledger.totals import Total, TotalsBuilder
from segue.storage.paging import PAGE_SIZE

_KEY = "segue:ledger:1"

_PREFIX_BYTES = 4
"""A set holds equal members only once, so each member has this many random bytes before the record's JSON."""

_decode_record = msgspec.json.Decoder(Attempt).decode


class RedisLedger:
    """A `Ledger` in one sorted set, whose scores are the records' times.

    Redis cannot filter or group, so a report reads every record in its span of time.
    """

    def __init__(self, redis: RedisConnection) -> None:
        self._redis = redis

    async def write(self, records: list[Attempt]) -> None:
        scores_and_members: list[float | bytes] = []
        for record in records:
            scores_and_members.append(record.time)
            scores_and_members.append(os.urandom(_PREFIX_BYTES) + dumps(record))
        await self._redis.command("ZADD", _KEY, *scores_and_members)

    async def read_totals(self, query: Query) -> list[Total]:
        buckets: dict[tuple[GroupKey, LatencyBand], Sums] = {}
        async for record in self._read_newest_first(query):
            group = query.find_group(record.time, get_labels(record))
            sums = buckets.setdefault((group, find_latency_band(record)), Sums())
            sums.add_record(record)
        return await offload(_build_totals, query, buckets)

    async def read_latest(self, query: Query, limit: int) -> list[Attempt]:
        records = []
        async for record in self._read_newest_first(query):
            records.append(record)
            if len(records) >= limit:
                break
        records.reverse()
        return records

    async def _read_newest_first(self, query: Query) -> AsyncIterator[Attempt]:
        """Yield the records that match a query, reading a page at a time.

        Each page starts at the time of the last record that was read. Several records may have that same time, so the
        page skips as many of them as were read already.
        """
        last_time = query.until
        read_at_last_time = 0
        while page := await self._redis.command(
            "ZREVRANGEBYSCORE", _KEY, last_time, query.since, "LIMIT", read_at_last_time, PAGE_SIZE
        ):
            for member in page:
                record = _decode_record(member[_PREFIX_BYTES:])
                if record.time != last_time:
                    last_time = record.time
                    read_at_last_time = 0
                read_at_last_time += 1
                if query.matches(record.time, get_labels(record)):
                    yield record


def _build_totals(query: Query, buckets: dict[tuple[GroupKey, LatencyBand], Sums]) -> list[Total]:
    """Build the totals, and free each bucket on the way, so that the event loop need not free them all at once."""
    builder = TotalsBuilder(query.by)
    for group, band in list(buckets):
        builder.add(group, band, buckets.pop((group, band)))
    return builder.build()
