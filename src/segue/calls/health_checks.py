"""Active health checks. They list a provider's models, which costs no tokens."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from concurrent.futures import Future

from segue.calls.attempts import ActiveAttempt, Shop
from segue.calls.exchange import exchange, whole
from segue.core import bridge
from segue.core.errors import AuthError, ConfigError, NetworkError, ProviderError, ServerError, StreamError
from segue.core.secret import redact
from segue.routing.targets import Target
from segue.transport.http import ConnectionPools


async def fetch(pools: ConnectionPools, target: Target, url: str, body: bytes | None = None) -> bytes:
    """Ask a target something that is not a model call, once and briefly."""
    try:
        return await exchange(pools, ActiveAttempt(target, None, [], seconds=target.timeouts.connect), url, body, whole)
    except ProviderError as error:
        error.message = redact(error.message, target.secrets)[:2000]
        error.args = (error.message,)
        raise


class Checks:
    """Runs on the background loop, from a client's first call until it is closed."""

    def __init__(self, pools: ConnectionPools, targets: Callable[[], list[Target]], shop: Shop) -> None:
        self._pools, self._targets, self._shop = pools, targets, shop
        self._running: tuple[int, Future[None]] | None = None

    def start(self) -> None:
        if self._shop.config.health.check_every and not (self._running and self._running[0] == os.getpid()):
            self._running = (os.getpid(), asyncio.run_coroutine_threadsafe(self._repeat(), bridge.background_loop()))

    async def stop(self) -> None:
        if self._running:
            self._running[1].cancel()
            self._running = None

    async def _repeat(self) -> None:
        while every := self._shop.config.health.check_every:
            await self.once()
            await asyncio.sleep(every)
        self._running = None

    async def once(self) -> None:
        """Check each key at each endpoint."""
        targets = {target.key_scope: target for target in self._targets() if not target.provider.embedded}
        await asyncio.gather(*map(self._check, targets.values()))

    async def _check(self, target: Target) -> None:
        health, now = self._shop.health, asyncio.get_running_loop().time
        # Many providers have no model list, or keep it from a restricted key. That says nothing about their health.
        with contextlib.suppress(ConfigError, ProviderError):
            try:
                await target.ready()
                if target.format.models_url:
                    await fetch(self._pools, target, target.format.models_url(target.base_url))
                    if (bench := health.bench(target, now())) and bench.cause in ("network", "server", "auth"):
                        bench.until = now()  # A list proves little, so it only brings the probe forward.
            except (NetworkError, ServerError, StreamError, AuthError) as error:
                if error.status != 403:
                    health.failed(target, error, now(), certain=True)
