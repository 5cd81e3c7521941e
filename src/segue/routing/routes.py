"""The routes of one config, each resolved once into its targets."""

import logging
import threading

from msgspec import Struct
from msgspec.structs import replace

from segue.config import Config, expand_variables
from segue.config.providers import Providers
from segue.config.routes import expand_route, list_instances, list_next_routes
from segue.config.settings import Instance, Route
from segue.core.errors import ConfigError
from segue.routing.limits import RateLimiters, RateLimits
from segue.routing.strategies import Pool
from segue.routing.targets import Target

log = logging.getLogger("segue")

_MAX_ROUTES = 10_000
"""Any `provider/model` is a route too, and callers can make up such names without end."""


class ResolvedRoute(Struct, frozen=True):
    """A route's settings, with the pool of its own instances if it has any."""

    settings: Route
    pool: Pool | None


class RouteTable:
    """Looks up routes by name and targets by instance, and keeps both, since they have state."""

    def __init__(self, config: Config, providers: Providers, limiters: RateLimiters) -> None:
        self._config = config
        self._providers = providers
        self._limiters = limiters
        self._lock = threading.RLock()
        self._routes: dict[str, ResolvedRoute] = {}
        self._targets: dict[object, Target] = {}

    def get_route(self, name: str) -> ResolvedRoute:
        """Get a configured route, or the route of one instance that a `provider/model` stands for."""
        if route := self._routes.get(name):
            return route
        settings = expand_route(self._config.routes.get(name, name), self._config)
        with self._lock:
            if len(self._routes) > _MAX_ROUTES:
                self._routes = {}
                self._targets = {}
            targets = [self.get_target(instance) for instance in list_instances(settings)]
            pool = Pool(targets, settings.strategy) if targets else None
            return self._routes.setdefault(name, ResolvedRoute(settings, pool))

    def get_target(self, instance: Instance) -> Target:
        """Get the target for an instance. Equal instances are one target, in whichever routes they stand."""
        provider, model = self._providers.split(expand_variables(instance.model, "A route's model"))
        instance = replace(instance, model=f"{provider}/{model}")
        identity = (repr(instance), instance.api_key)  # The `repr` hides the key.
        with self._lock:
            if identity not in self._targets:
                target = Target(instance, self._config, self._providers)
                limits = RateLimits(instance.rpm, instance.tpm, instance.concurrency)
                if limits != RateLimits():
                    target.limiter = self._limiters.get(target.rate_scope, limits, self._config.limits.queue)
                self._targets[identity] = target
            return self._targets[identity]

    def list_targets(self) -> list[Target]:
        """List the targets of every configured route and purpose, and any other that has been used."""
        names: list[str] = []
        for name, route in self._config.routes.items():
            names += [name, *list_next_routes(expand_route(route, self._config))]
        for name in (*names, *self._config.purposes.values()):
            try:
                self.get_route(name)
            except ConfigError as problem:
                log.debug("%s cannot be resolved: %s", name, problem)
        return list(self._targets.values())

    def find_first_listed(self, name: str) -> Target | None:
        """Find the instance that a route lists first, or else that of its first fallback, ignoring the rotation."""
        if name not in self._config.routes:
            return None
        route = self.get_route(name)
        if route.pool:
            return route.pool.targets[0]
        fallbacks = route.settings.fallbacks
        return self.find_first_listed(fallbacks[0]) if fallbacks else None
