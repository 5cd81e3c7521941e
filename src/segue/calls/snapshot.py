"""One config, with all that is built from it."""

from msgspec import Struct

from segue.calls.response_cache import ResponseCache
from segue.config import Config
from segue.config.providers import Providers
from segue.config.validation import validate
from segue.core.errors import ConfigError
from segue.routing.limits import RateLimiters
from segue.routing.router import Router
from segue.storage import Storage
from segue.wire.format import check_format


class ConfigSnapshot(Struct, frozen=True):
    """A call keeps the snapshot that it began with, so a reload never shows it half of two configs."""

    config: Config
    providers: Providers
    router: Router
    response_cache: ResponseCache | None


def build_snapshot(config: Config, storage: Storage, limiters: RateLimiters) -> ConfigSnapshot:
    """Check a config and build its snapshot.

    Raises:
        ConfigError: The config names something that does not exist, or contradicts itself.
    """
    providers = Providers(config)
    validate(config, providers)
    for name in config.providers:
        try:
            check_format(providers.get(name).api)
        except ConfigError as problem:
            raise ConfigError(f"providers.{name}.api: {problem}") from None
    response_cache = None
    if settings := config.response_cache:
        response_cache = ResponseCache(storage.cache(settings.where), settings.ttl)
    return ConfigSnapshot(config, providers, Router(config, providers, limiters), response_cache)
