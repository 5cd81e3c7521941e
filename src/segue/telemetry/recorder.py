"""`Recorder`, which passes each attempt's record to its readers, and answers questions from the ledger."""

import asyncio
import functools
import logging
import math
from collections.abc import Iterable

from segue.core import bridge
from segue.core.errors import InputError
from segue.core.offload import offload
from segue.core.records import Attempt
from segue.storage import LABELS, Query, Storage, Total, When, parse_field_names, parse_time
from segue.storage.ledger.memory import MemoryLedger
from segue.telemetry.logs import calls_log, log_attempt
from segue.telemetry.record_queue import BatchReader, RecordQueue, for_each_record


class Recorder:
    """Handles the records of one client. Their readers are the ledger, the log and any that subscribe."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._ledger_queue = RecordQueue("The ledger", functools.partial(_write_to_ledger, storage), retry=True)
        self._log_queue = RecordQueue("The log", for_each_record(log_attempt))
        self._subscriber_queues: tuple[RecordQueue, ...] = ()

    def report(self, record: Attempt) -> None:
        """Pass a finished record to every reader. This never waits."""
        self._ledger_queue.put(record)
        for queue in self._subscriber_queues:
            queue.put(record)
        if calls_log.isEnabledFor(logging.INFO):
            self._log_queue.put(record)

    def subscribe(self, name: str, read: BatchReader) -> RecordQueue:
        """Have `read` called with each batch of later records, and return its queue. Warnings call it by `name`."""
        queue = RecordQueue(name, read)
        self._subscriber_queues += (queue,)
        return queue

    async def flush(self) -> None:
        """Wait until every reader has had the records so far. A reader that takes too long is not waited for."""
        queues = (self._ledger_queue, *self._subscriber_queues, self._log_queue)
        await asyncio.gather(*(offload(queue.flush) for queue in queues if queue.is_busy))

    async def close(self) -> None:
        """Flush. If the store cannot be reached, stop retrying it until the client is used again."""
        await self.flush()
        self._ledger_queue.pause_retries()

    async def usage(
        self, by: str | Iterable[str] | None, since: When, until: When, where: dict[str, str | None]
    ) -> list[Total]:
        """Add up the records that match, in one total for each value of the fields in `by`."""
        query = _build_query(by, since, until, where)
        await offload(self._ledger_queue.flush)
        return await self._storage.ledger().read_totals(query)

    async def records(self, limit: int, since: When, where: dict[str, str | None]) -> list[Attempt]:
        """Return the latest records that match, the oldest of them first."""
        if limit < 1:
            raise InputError("limit must be at least 1.")
        query = _build_query(by=None, since=since, until=None, where=where)
        await offload(self._ledger_queue.flush)
        return await self._storage.ledger().read_latest(query, limit)


def _write_to_ledger(storage: Storage, batch: list[Attempt]) -> None:
    """Write a batch from its queue's thread. Only a ledger that does I/O needs the background event loop."""
    ledger = storage.ledger()
    if isinstance(ledger, MemoryLedger):
        ledger.write_sync(batch)
    else:
        bridge.run(ledger.write(batch))


def _build_query(by: str | Iterable[str] | None, since: When, until: When, where: dict[str, str | None]) -> Query:
    """Check a report's arguments, and build its query. A filter whose value is None is left out."""
    group_fields = parse_field_names(by)
    filter_fields = parse_field_names(where, allowed=LABELS)
    return Query(
        since=parse_time(since, default=0),
        until=parse_time(until, default=math.inf),
        where={name: str(where[name]) for name in filter_fields if where[name] is not None},
        by=group_fields,
    )
