"""Everything that Segue stores.

`Storage` (in `facade.py`) is the way in. It reads the config and chooses a backend for each kind of data.

Each kind of data has a folder, with a `protocol.py` and one file for each backend:

- `sessions/`: conversations.
- `ledger/`: the record of every attempt, and the totals that reports show.
- `spending/`: what each budget has spent and reserved.
- `memories/`: long-term memories, with their vectors.
- `keys/`: access keys.
- `cache/`: bytes that expire, such as cached replies.

`connections/` talks to SQLite, PostgreSQL and Redis, and knows nothing of what is stored there. `urls.py` turns a URL
into a connection or a session store.

Every program imports this package when it starts, so a backend is imported only when it is first used.
"""

from segue.storage.cache.protocol import Cache
from segue.storage.facade import Storage
from segue.storage.keys.protocol import KeyTable
from segue.storage.ledger.columns import LABELS, PERIODS, PICO, TOKENS
from segue.storage.ledger.query import Query, When, parse_field_names, parse_time
from segue.storage.ledger.totals import Total
from segue.storage.memories.protocol import Memory, VectorStore
from segue.storage.sessions.encoding import decode_message, encode_message
from segue.storage.sessions.protocol import Head, Store
from segue.storage.spending.protocol import Spending
from segue.storage.urls import default_database_url, open_database, open_store

__all__ = [
    "LABELS",
    "PERIODS",
    "PICO",
    "TOKENS",
    "Cache",
    "Head",
    "KeyTable",
    "Memory",
    "Query",
    "Spending",
    "Storage",
    "Store",
    "Total",
    "VectorStore",
    "When",
    "decode_message",
    "default_database_url",
    "encode_message",
    "open_database",
    "open_store",
    "parse_field_names",
    "parse_time",
]
