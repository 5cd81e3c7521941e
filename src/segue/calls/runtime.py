"""What all of one client's calls share."""

import asyncio

from segue.calls.discovery import TargetPreparer
from segue.calls.health_checks import HealthChecks
from segue.calls.snapshot import ConfigSnapshot, build_snapshot
from segue.config import Config
from segue.core.errors import ConfigError
from segue.routing.budgets import BudgetKeeper
from segue.routing.coordinator import RedisCoordinator
from segue.routing.health import Health, Status
from segue.routing.limits import RateLimiters
from segue.storage import Storage
from segue.telemetry.recorder import Recorder
from segue.transport.http import ConnectionPools


class Runtime:
    """A client's resources, which last as long as the client does, and its config, which a reload swaps whole."""

    def __init__(self, config: Config) -> None:
        self.pools = ConnectionPools()
        self.storage = Storage(config)
        redis = self.storage.redis() if config.redis else None
        self.coordinator = RedisCoordinator(redis) if redis else None
        self.recorder = Recorder(self.storage)
        self.budgets = BudgetKeeper(self.storage)
        self.limiters = RateLimiters(self.coordinator)
        self.health = Health()
        self.preparer = TargetPreparer()
        self.snapshot: ConfigSnapshot = build_snapshot(config, self.storage, self.limiters)
        self.health_checks = HealthChecks(self.pools, self.health, self.preparer, lambda: self.snapshot)

    def reload(self, config: Config) -> None:
        """Go by another config from the next call on. Connections, health, spending and used limits carry over.

        Raises:
            ConfigError: The config is wrong, or names another store. The old one then stays in force.
        """
        current = self.snapshot.config
        if (config.store, config.redis) != (current.store, current.redis):
            raise ConfigError("`store` and `redis` change only with a restart.")
        self.snapshot = build_snapshot(config, self.storage, self.limiters)

    def list_statuses(self, now: float) -> list[Status]:
        """Describe the health of every target, as far as this process knows it."""
        return [self.health.report_status(target, now) for target in self.snapshot.router.routes.list_targets()]

    async def fetch_statuses(self) -> list[Status]:
        """Describe the health of every target, with what other processes have found."""
        now = asyncio.get_running_loop().time()
        if self.coordinator:
            await self.coordinator.refresh_health(self.health, now)
        return self.list_statuses(now)

    async def close(self) -> None:
        """Write what is pending, and close all connections. They open again on the next use."""
        self.health_checks.stop()
        await self.pools.close()
        await self.budgets.settle()
        await self.recorder.close()
        await self.storage.close()
