"""Where sessions are kept: memory, SQLite, PostgreSQL or Redis, chosen by URL."""

from segue.stores.protocol import Head, Store
from segue.stores.urls import open_database, open_store

__all__ = ["Head", "Store", "open_database", "open_store"]
