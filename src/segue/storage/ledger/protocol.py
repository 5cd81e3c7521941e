"""What a ledger must do."""

from typing import Protocol

from segue.core.records import Attempt
from segue.storage.ledger.query import Query
from segue.storage.ledger.totals import Total


class Ledger(Protocol):
    """Keeps the record of every attempt. However many records a method reads, it leaves the event loop free."""

    async def write(self, records: list[Attempt]) -> None:
        """Store records. If this fails, none of them is stored."""

    async def read_totals(self, query: Query) -> list[Total]:
        """Add up the records that match a query, in one total for each of its groups."""

    async def read_latest(self, query: Query, limit: int) -> list[Attempt]:
        """Return the latest records that match a query, the oldest of them first."""
