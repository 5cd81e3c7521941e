"""The store and the Redis that a config names, each opened once and only when it is needed."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from segue.config import Config, expand_variables
from segue.core.errors import ConfigError
from segue.storage.cache import Cache, MemoryCache, RedisCache
from segue.storage.keys import KeyTable, RedisKeys, SqlKeys
from segue.storage.ledger.backends import Ledger, MemoryLedger, RedisLedger, SqlLedger
from segue.storage.memories.protocol import VectorStore
from segue.storage.sessions.protocol import Store
from segue.storage.spending import MemorySpending, RedisSpending, Spending, SqlSpending
from segue.storage.urls import default_database, open_database, open_redis, open_store

if TYPE_CHECKING:
    from segue.storage.database import Database
    from segue.storage.redis import RedisConnection

T = TypeVar("T")


class Storage:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.RLock()
        self._open: dict[tuple[str, str], Any] = {}
        self._memory_ledger = MemoryLedger()
        self._memory_spending = MemorySpending()

    def _once(self, kind: str, url: str, open: Callable[[str], T]) -> T:
        with self._lock:
            if (kind, url) not in self._open:
                self._open[kind, url] = open(url)
            return self._open[kind, url]  # type: ignore[no-any-return]

    @property
    def url(self) -> str:
        return expand_variables(self._config.store or "memory://", "store")

    def sessions(self) -> Store:
        if database := self.database():
            from segue.storage.sessions.sql import SqlStore

            return SqlStore(database)
        return self._once("sessions", self.url, open_store)

    def ledger(self) -> Ledger:
        if database := self.database():
            return SqlLedger(database)
        return RedisLedger(redis) if (redis := self.store_redis()) else self._memory_ledger

    def spending(self) -> Spending:
        """The most durable backend that all processes share. A SQLite file does not reach other machines."""
        database, redis = self.database(), self.redis()
        if database and not (redis and self.url.startswith("sqlite")):
            return SqlSpending(database)
        return RedisSpending(redis) if redis else self._memory_spending

    def memories(self) -> VectorStore:
        from segue.storage.memories.sql import PostgresMemories, SqliteMemories

        url = default_database() if self.url.startswith("memory:") else self.url
        if (database := self.database(url)) is None:
            raise ConfigError("Memories need SQLite or PostgreSQL as the `store`, or Client(memories=...).")
        return SqliteMemories(database) if url.startswith("sqlite") else PostgresMemories(database)

    def keys(self) -> KeyTable | None:
        database, redis = self.database(), self.store_redis()
        return SqlKeys(database) if database else RedisKeys(redis) if redis else None

    def cache(self, where: str) -> Cache:
        if where == "memory":
            return MemoryCache()
        if (redis := self.redis()) is None:
            raise ConfigError("response_cache.where is redis, so `redis` must be set.")
        return RedisCache(redis)

    def database(self, url: str | None = None) -> "Database | None":
        """The store, or the one at `url`, if it is a SQL database."""
        url = url or self.url
        return self._once("database", url, open_database) if url.startswith(("sqlite:", "postgres")) else None

    def store_redis(self) -> "RedisConnection | None":
        """The store, if it is Redis."""
        return self._once("redis", self.url, open_redis) if self.url.startswith("redis") else None

    def redis(self) -> "RedisConnection | None":
        """The Redis for shared state, else the store if that is one."""
        url = self._config.redis
        return self._once("redis", expand_variables(url, "redis"), open_redis) if url else self.store_redis()

    async def close(self) -> None:
        for backend in list(self._open.values()):
            await backend.close()
