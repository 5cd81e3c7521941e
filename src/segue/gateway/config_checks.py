"""Checking that a config can be served by the number of workers that was asked for."""

import logging

from segue.config import Config
from segue.config.routes import expand_route, list_instances
from segue.core.errors import ConfigError
from segue.gateway.access.key_limits import NO_LIMITS
from segue.gateway.keys import Key

log = logging.getLogger("segue.gateway")


def check_shared_state(config: Config, keys: list[Key], workers: int) -> None:
    """Check that workers can share their limits and budgets. Otherwise each of them would grant the whole amount.

    Raises:
        ConfigError: There are several workers, and they have no shared store or no Redis.
    """
    store = str(config.store)
    if workers > 1 and store.startswith("memory:"):
        raise ConfigError("Several workers cannot share budgets or sessions in memory. Set `store`, or use one worker.")

    limited = _find_first_limited(config, keys)
    if limited is None or config.redis:
        return
    if workers > 1:
        raise ConfigError(f"Each worker would grant the limits of {limited} anew. Set `redis`, or use one worker.")
    if not store.startswith(("sqlite:", "memory:")):  # A store on a server suggests that there are other replicas.
        log.warning("Without `redis`, the limits of %s hold for each replica on its own.", limited)


def _find_first_limited(config: Config, keys: list[Key]) -> str | None:
    """Name the first route or key that has rate limits."""
    for name, route in config.routes.items():
        instances = list_instances(expand_route(route, config))
        if any(instance.rpm or instance.tpm or instance.concurrency for instance in instances):
            return f"routes.{name}"
    for key in keys:
        if key.caps != NO_LIMITS and not key.revoked:
            return f"the key {key.name}"
    return None
