"""Active health checks. They ask for a provider's list of models, which costs no tokens."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import Future

from segue.calls.discovery import TargetPreparer
from segue.calls.exchange import fetch
from segue.calls.snapshot import ConfigSnapshot
from segue.core import bridge
from segue.core.errors import AuthError, ConfigError, NetworkError, ProviderError, ServerError, StreamError
from segue.routing.health import Health
from segue.routing.targets import Target
from segue.transport.http import ConnectionPools

_FORBIDDEN = 403
_CAUSES_THAT_A_LIST_TESTS = ("network", "server", "auth")


class HealthChecks:
    """Runs on the background loop, from a client's first call until it is closed, if `health.check_every` is set."""

    def __init__(
        self,
        pools: ConnectionPools,
        health: Health,
        preparer: TargetPreparer,
        get_snapshot: Callable[[], ConfigSnapshot],
    ) -> None:
        self._pools = pools
        self._health = health
        self._preparer = preparer
        self._get_snapshot = get_snapshot
        self._task: Future[None] | None = None
        self._pid = 0
        """The process in which the task runs. A forked child must start its own."""

    def start(self) -> None:
        """Start the checks, if the config asks for them and they are not running."""
        if self._get_snapshot().config.health.check_every and not (self._task and self._pid == os.getpid()):
            self._pid = os.getpid()
            self._task = asyncio.run_coroutine_threadsafe(self._repeat(), bridge.background_loop())

    def stop(self) -> None:
        """Stop the checks, until the next `start`."""
        if self._task:
            self._task.cancel()
            self._task = None

    async def check_all(self) -> None:
        """Check each key at each endpoint, once."""
        targets = self._get_snapshot().router.routes.list_targets()
        one_per_key = {target.key_scope: target for target in targets if not target.provider.embedded}
        await asyncio.gather(*map(self._check, one_per_key.values()))

    async def _repeat(self) -> None:
        while interval := self._get_snapshot().config.health.check_every:
            await self.check_all()
            await asyncio.sleep(interval)
        self._task = None

    async def _check(self, target: Target) -> None:
        now = asyncio.get_running_loop().time
        try:
            await self._preparer.make_ready(target)
            if target.format.models_url is None:
                return
            await fetch(self._pools, target, target.format.models_url(target.endpoint.base_url))
        except (NetworkError, ServerError, StreamError, AuthError) as error:
            if error.status != _FORBIDDEN:  # A restricted key may not see the list, and still make calls.
                self._health.record_failure(target, error, now(), self._get_snapshot().config.health, is_certain=True)
        except (ConfigError, ProviderError):
            return  # Many providers have no list of models. That says nothing about their health.
        else:
            cooldown = self._health.find_cooldown(target, now())
            if cooldown and cooldown.cause in _CAUSES_THAT_A_LIST_TESTS:
                cooldown.until = now()  # A list proves little, so it only brings the probe forward.
