"""Redis, through one pool of connections for each event loop."""

import asyncio
from typing import Any

from segue.core.extras import require
from segue.core.per_loop import PerLoop
from segue.core.secret import Secret
from segue.storage.connections.failures import translate_errors

_MAX_CONNECTIONS = 32
_CONNECT_TIMEOUT_SECONDS = 10
_COMMAND_TIMEOUT_SECONDS = 60


class RedisConnection:
    """A Redis server that any event loop can use. It connects on first use."""

    def __init__(self, url: str) -> None:
        self._url = Secret(url)
        self._clients: PerLoop[Any] = PerLoop(self._create_client, lambda client: client.aclose())

    async def command(self, *arguments: object, seconds: float = _COMMAND_TIMEOUT_SECONDS) -> Any:
        """Run one command, as in `command("GET", key)`, and return the server's reply.

        Raises:
            StoreError: The command failed, or took longer than `seconds`.
        """
        driver_errors = (
            require("redis", "redis").RedisError,
            OSError,  # This includes timeouts.
            ValueError,  # A malformed URL.
            TypeError,  # An unknown option in the URL.
        )
        return await translate_errors(self._send(arguments, seconds), driver_errors, "Redis", self._url)

    async def close(self) -> None:
        """Close the connections. A later command opens them again."""
        await self._clients.close()

    async def _send(self, arguments: tuple[object, ...], seconds: float) -> Any:
        async with asyncio.timeout(seconds):
            client = await self._clients.get()
            return await client.execute_command(*arguments)

    def _create_client(self) -> Any:
        driver = require("redis.asyncio", "redis")
        # The driver's own timeouts are off. They use `asyncio.wait_for`, which can lose a cancellation on Python 3.11.
        pool = driver.BlockingConnectionPool.from_url(
            self._url,
            max_connections=_MAX_CONNECTIONS,
            socket_connect_timeout=_CONNECT_TIMEOUT_SECONDS,
            timeout=None,
            socket_timeout=None,
        )
        # A client that is made from a pool never sends a command twice. If it did, an append that was stored the first
        # time would be reported as refused.
        return driver.Redis.from_pool(pool)
