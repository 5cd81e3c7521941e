"""`Storage`, which chooses the backend for each kind of data from the config."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from segue.config import Config, expand_variables
from segue.core.errors import ConfigError
from segue.storage.cache.protocol import Cache
from segue.storage.keys.protocol import KeyTable
from segue.storage.ledger.memory import MemoryLedger
from segue.storage.ledger.protocol import Ledger
from segue.storage.memories.protocol import VectorStore
from segue.storage.sessions.protocol import Store
from segue.storage.spending.protocol import Spending
from segue.storage.urls import default_database_url, open_database, open_redis, open_store

if TYPE_CHECKING:
    from segue.storage.connections.database import Database
    from segue.storage.connections.redis import RedisConnection

T = TypeVar("T")


class Storage:
    """One client's access to all that is stored.

    The config's `store` and `redis` settings say where the data is. Each connection is opened when it is first needed,
    and is then shared. Each method imports only the backend that it returns.
    """

    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.Lock()
        # What has been opened so far, by URL.
        self._databases: dict[str, Database] = {}
        self._redis_connections: dict[str, RedisConnection] = {}
        self._session_stores: dict[str, Store] = {}
        # What is used when the config names no store.
        self._memory_ledger = MemoryLedger()
        self._memory_spending: Spending | None = None

    @property
    def url(self) -> str:
        """The URL of the store, with environment variables filled in."""
        return expand_variables(self._config.store or "memory://", "store")

    def sessions(self) -> Store:
        """Return the store of sessions."""
        if database := self.database():
            from segue.storage.sessions.sql import SqlStore

            return SqlStore(database)
        return self._open_once(self._session_stores, self.url, open_store)

    def ledger(self) -> Ledger:
        """Return the ledger, which holds the record of every attempt."""
        if database := self.database():
            from segue.storage.ledger.sql import SqlLedger

            return SqlLedger(database)
        if redis := self._store_redis():
            from segue.storage.ledger.redis import RedisLedger

            return RedisLedger(redis)
        return self._memory_ledger

    def spending(self) -> Spending:
        """Return the counters of budgets, in the most durable backend that all processes share."""
        database = self.database()
        redis = self.redis()
        # Other machines cannot reach a SQLite file, so Redis is the better place when there is one.
        prefer_redis = redis is not None and self.url.startswith("sqlite")
        if database and not prefer_redis:
            from segue.storage.spending.sql import SqlSpending

            return SqlSpending(database)
        if redis:
            from segue.storage.spending.redis import RedisSpending

            return RedisSpending(redis)
        return self._open_memory_spending()

    def memories(self) -> VectorStore:
        """Return the store of long-term memories. Without a configured store, they go to the default SQLite file.

        Raises:
            ConfigError: The store is Redis, which cannot hold memories.
        """
        url = default_database_url() if self.url.startswith("memory:") else self.url
        database = self.database(url)
        if database is None:
            raise ConfigError("Memories need SQLite or PostgreSQL as the `store`, or Client(memories=...).")
        if url.startswith("sqlite"):
            from segue.storage.memories.sqlite import SqliteMemories

            return SqliteMemories(database)
        from segue.storage.memories.postgres import PostgresMemories

        return PostgresMemories(database)

    def keys(self) -> KeyTable | None:
        """Return the table of access keys, or None if the store is only this process's memory."""
        if database := self.database():
            from segue.storage.keys.sql import SqlKeys

            return SqlKeys(database)
        if redis := self._store_redis():
            from segue.storage.keys.redis import RedisKeys

            return RedisKeys(redis)
        return None

    def cache(self, where: str) -> Cache:
        """Return a new, empty cache if `where` is `memory`, and otherwise the cache in Redis.

        Raises:
            ConfigError: The cache is to be in Redis, and the config names no Redis.
        """
        if where == "memory":
            from segue.storage.cache.memory import MemoryCache

            return MemoryCache()
        redis = self.redis()
        if redis is None:
            raise ConfigError("response_cache.where is redis, so `redis` must be set.")
        from segue.storage.cache.redis import RedisCache

        return RedisCache(redis)

    def database(self, url: str | None = None) -> "Database | None":
        """Return the SQL database at `url`, which is the store's by default. Return None for any other kind of URL."""
        url = url or self.url
        if not url.startswith(("sqlite:", "postgres")):
            return None
        return self._open_once(self._databases, url, open_database)

    def redis(self) -> "RedisConnection | None":
        """Return the Redis in which processes share state: that of the `redis` setting, or else the store's."""
        if not self._config.redis:
            return self._store_redis()
        url = expand_variables(self._config.redis, "redis")
        return self._open_once(self._redis_connections, url, open_redis)

    async def close(self) -> None:
        """Close every connection. Each opens again if it is used later."""
        for store in list(self._session_stores.values()):
            await store.close()
        for database in list(self._databases.values()):
            await database.close()
        for redis in list(self._redis_connections.values()):
            await redis.close()

    def _store_redis(self) -> "RedisConnection | None":
        """Return the connection to the store, if the store is Redis."""
        url = self.url
        if not url.startswith("redis"):
            return None
        return self._open_once(self._redis_connections, url, open_redis)

    def _open_once(self, opened: dict[str, T], url: str, open_url: Callable[[str], T]) -> T:
        """Return what `opened` holds for a URL, after opening it if this is its first use."""
        with self._lock:
            if url not in opened:
                opened[url] = open_url(url)
            return opened[url]

    def _open_memory_spending(self) -> Spending:
        with self._lock:
            if self._memory_spending is None:
                from segue.storage.spending.memory import MemorySpending

                self._memory_spending = MemorySpending()
            return self._memory_spending
