"""The checks that need the config as a whole: names that must exist, and routes that must not go in circles."""

import pkgutil
import re

from segue.catalog.files import provider_names
from segue.config.checking import VARIABLE
from segue.config.providers import Providers
from segue.config.settings import Config, Instance, Route
from segue.core.errors import ConfigError, suggest


def as_route(given: str | Route, config: Config) -> Route:
    """A route in its long form. A string is a model, or another route's name."""
    if isinstance(given, Route):
        return given
    return Route(fallbacks=(given,)) if given in config.routes else Route(model=given)


def instances_of(route: Route) -> list[Instance]:
    listed = [route.model, *route.instances] if route.model else route.instances
    return [Instance(model=item) if isinstance(item, str) else item for item in listed]


def routes_after(route: Route) -> list[str]:
    """The routes and models that a route can lead to."""
    return [*(rule.use for rule in route.rules), *route.split, *route.fallbacks]


def validate(config: Config, providers: Providers) -> None:
    """Raise a `ConfigError` for the first thing that is wrong."""
    for name in config.providers:
        provider = providers.get(name)
        if "/" in name:
            raise ConfigError(f"providers.{name}: a provider's name cannot hold a slash.")
        if not (provider.base_url or provider.embedded):
            raise ConfigError(
                f"providers.{name} is not built in, so it needs a base_url.{suggest(name, provider_names())}"
            )
        _pattern(
            [rule.match for rule in provider.errors] + [family.match for family in provider.families],
            f"providers.{name}",
        )
    for name in config.routes:
        _check_route(name, config, providers)
        _check_circles((name,), config, set())
    for purpose, name in config.purposes.items():
        _check_name(name, f"purposes.{purpose}", config, providers)
    for n, budget in enumerate(config.budgets):
        if budget.then:
            _check_name(budget.then, f"budgets[{n}].then", config, providers)
        if budget.only and budget.by == "all":
            raise ConfigError(f"budgets[{n}].only needs `by`: user, project, session or key.")
    for name, server in config.mcp.items():
        if bool(server.command) == bool(server.url):
            raise ConfigError(f"mcp.{name} needs exactly one of `command` and `url`.")


def _check_name(name: str, path: str, config: Config, providers: Providers) -> None:
    if name not in config.routes:
        _check_model(name, path, providers)


def _check_model(name: str, path: str, providers: Providers) -> None:
    try:
        if not VARIABLE.search(name):
            providers.split(name)
    except ConfigError as problem:
        raise ConfigError(f"{path}: {problem}") from None


def _check_route(name: str, config: Config, providers: Providers) -> None:
    route, path = as_route(config.routes[name], config), f"routes.{name}"
    kinds = sum(map(bool, (instances_of(route), route.rules, route.split)))
    if kinds > 1 or not (kinds or route.fallbacks):
        raise ConfigError(f"{path} needs exactly one of `instances` (or `model`), `rules` and `split`.")
    for n, instance in enumerate(instances_of(route)):
        if instance.model in config.routes and "/" not in instance.model:
            raise ConfigError(
                f"{path}: an instance is a model, and {instance.model} is a route. Use `fallbacks` or `split`."
            )
        _check_model(instance.model, f"{path}.instances[{n}]" if route.instances else path, providers)
    for field in route.params.keys() & {"purpose", "user", "project", "key", "tags"}:
        raise ConfigError(f"{path}.params.{field}: a route cannot say whom a call is booked to. Pass it with the call.")
    for other in routes_after(route):
        _check_name(other, path, config, providers)
    for n, rule in enumerate(route.rules):
        _pattern([rule.regex or ""], f"{path}.rules[{n}].regex")
        try:
            function = pkgutil.resolve_name(rule.function) if isinstance(rule.function, str) else rule.function
        except (ImportError, AttributeError, ValueError) as problem:
            raise ConfigError(f"{path}.rules[{n}].function: {problem}.") from None
        if not (function is None or callable(function)):
            raise ConfigError(f"{path}.rules[{n}].function must be a function, or its `module:name`.")


def _check_circles(trail: tuple[str, ...], config: Config, cleared: set[str]) -> None:
    for name in routes_after(as_route(config.routes[trail[-1]], config)):
        if name in trail:
            raise ConfigError(f"Routes go in a circle: {' -> '.join([*trail, name])}.")
        if name in config.routes and name not in cleared:
            _check_circles((*trail, name), config, cleared)
            cleared.add(name)


def _pattern(patterns: list[str], path: str) -> None:
    try:
        for pattern in patterns:
            re.compile(pattern)
    except re.error as problem:
        raise ConfigError(f"{path}: the regular expression is wrong: {problem}.") from None
