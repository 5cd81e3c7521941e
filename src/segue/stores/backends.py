"""The store and the Redis that a config names, each opened once and only when it is needed."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from segue.config import Config, resolved
from segue.stores.protocol import Store
from segue.stores.urls import open_database, open_redis, open_store

if TYPE_CHECKING:
    from segue.stores.database import Database
    from segue.stores.redis import RedisConnection

T = TypeVar("T")


class Backends:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._lock = threading.RLock()
        self._open: dict[tuple[str, str], Any] = {}

    def _once(self, kind: str, url: str, open: Callable[[str], T]) -> T:
        with self._lock:
            if (kind, url) not in self._open:
                self._open[kind, url] = open(url)
            return self._open[kind, url]  # type: ignore[no-any-return]

    @property
    def url(self) -> str:
        return resolved(self._config.store or "memory://", "store")

    def sessions(self) -> Store:
        if database := self.database():
            from segue.stores.sql import SqlStore

            return SqlStore(database)
        return self._once("sessions", self.url, open_store)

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
        return self._once("redis", resolved(url, "redis"), open_redis) if url else self.store_redis()

    async def close(self) -> None:
        for backend in list(self._open.values()):
            await backend.close()
