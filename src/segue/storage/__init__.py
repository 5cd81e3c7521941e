"""All that Segue stores: sessions, the ledger, budgets' spending, memories, keys and cached replies."""

from segue.storage.ledger.totals import PICO, Total, When
from segue.storage.memories.protocol import Memory, VectorStore
from segue.storage.sessions.protocol import Head, Store
from segue.storage.spending import Spending
from segue.storage.storage import Storage
from segue.storage.urls import default_database, open_database, open_store

__all__ = [
    "PICO",
    "Head",
    "Memory",
    "Spending",
    "Storage",
    "Store",
    "Total",
    "VectorStore",
    "When",
    "default_database",
    "open_database",
    "open_store",
]
