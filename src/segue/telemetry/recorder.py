"""One client's records: who reads them, and the questions that the ledger answers."""

import asyncio
import logging
import math
from collections.abc import Callable, Iterable

from segue.core import bridge
from segue.core.errors import InputError
from segue.core.replies import Attempt
from segue.storage.ledger.backends import Query
from segue.storage.ledger.totals import LABELS, Total, When, add_up, fields, moment
from segue.storage.storage import Storage
from segue.telemetry.logs import calls_log, log_attempt
from segue.telemetry.record_queue import RecordQueue, for_each_record


class Recorder:
    def __init__(self, backends: Storage) -> None:
        self._backends = backends
        self._feeds = [
            RecordQueue("The ledger", lambda batch: bridge.run(self._backends.ledger().write(batch)), keep=True)
        ]
        self._log = RecordQueue("The log", for_each_record(log_attempt))

    def report(self, record: Attempt) -> None:
        """Pass a finished record on to every reader. This never waits."""
        for feed in self._feeds:
            feed(record)
        if calls_log.isEnabledFor(logging.INFO):
            self._log(record)

    def subscribe(self, name: str, read: Callable[[list[Attempt]], object]) -> RecordQueue:
        """Add a reader."""
        self._feeds = [*self._feeds, feed := RecordQueue(name, read)]
        return feed

    async def flush(self) -> None:
        """Wait until every reader has had the records so far."""
        await asyncio.gather(*(asyncio.to_thread(feed.flush) for feed in (*self._feeds, self._log) if feed.busy))

    async def close(self) -> None:
        """Flush, and stop retrying a store that is away."""
        await self.flush()
        self._feeds[0].closed = self._feeds[0].failing

    async def _query(self, by: tuple[str, ...], since: When, until: When, where: dict[str, str | None]) -> Query:
        given = {name: str(where[name]) for name in fields(where, LABELS) if where[name] is not None}
        query = Query(moment(since, 0), moment(until, math.inf), given, by)
        await asyncio.to_thread(self._feeds[0].flush)
        return query

    async def usage(
        self, by: str | Iterable[str] | None, since: When, until: When, where: dict[str, str | None]
    ) -> list[Total]:
        query = await self._query(fields(by), since, until, where)
        return add_up(await self._backends.ledger().rows(query), query.by)

    async def records(self, limit: int, since: When, where: dict[str, str | None]) -> list[Attempt]:
        if limit < 1:
            raise InputError("limit must be at least 1.")
        return await self._backends.ledger().recent(await self._query((), since, None, where), limit)
