"""The SQL ledger, under the name by which the benchmarks import it."""

from segue.storage.ledger.sql import SqlLedger

__all__ = ["SqlLedger"]
