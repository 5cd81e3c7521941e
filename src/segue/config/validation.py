"""The checks that need the whole config: names must exist, and routes must not go in a circle.

The type of each single setting has already been checked, in `parsing.py`.
"""

import pkgutil
import re

from segue.catalog.files import list_provider_names
from segue.config.providers import Providers
from segue.config.routes import expand_route, list_instances, list_next_routes
from segue.config.settings import Config, Route, Rule
from segue.config.variables import VARIABLE
from segue.core.errors import ConfigError, suggest

_ATTRIBUTION_FIELDS = frozenset({"purpose", "user", "project", "key", "tags"})
"""The options that say whom a call is charged to. Only the call itself may set them."""


def validate(config: Config, providers: Providers) -> None:
    """Check that the settings agree with each other and with the catalogue.

    Raises:
        ConfigError: For the first thing that is wrong.
    """
    for name in config.providers:
        _check_provider(name, providers)
    for name in config.routes:
        _check_route(name, config, providers)
        _check_for_circles((name,), config, set())
    for purpose, name in config.purposes.items():
        _check_route_or_model_name(name, f"purposes.{purpose}", config, providers)
    for index, budget in enumerate(config.budgets):
        if budget.then:
            _check_route_or_model_name(budget.then, f"budgets[{index}].then", config, providers)
        if budget.only and budget.by == "all":
            raise ConfigError(f"budgets[{index}].only needs `by`: user, project, session or key.")
    for name, server in config.mcp.items():
        if bool(server.command) == bool(server.url):
            raise ConfigError(f"mcp.{name} needs exactly one of `command` and `url`.")


def _check_provider(name: str, providers: Providers) -> None:
    """Check a provider's name, that it has an address, and its regular expressions."""
    provider = providers.get(name)
    if "/" in name:
        raise ConfigError(f"providers.{name}: a provider's name cannot hold a slash.")
    if not provider.base_url and not provider.embedded:
        hint = suggest(name, list_provider_names())
        raise ConfigError(f"providers.{name} is not built in, so it needs a base_url.{hint}")
    for rule in provider.errors:
        _check_regex(rule.match, f"providers.{name}")
    for family in provider.families:
        _check_regex(family.match, f"providers.{name}")


def _check_route(name: str, config: Config, providers: Providers) -> None:
    """Check everything about one route, except whether it is part of a circle."""
    route = expand_route(config.routes[name], config)
    path = f"routes.{name}"
    _check_route_kind(route, path)
    _check_instances(route, path, config, providers)
    for field in route.params:
        if field in _ATTRIBUTION_FIELDS:
            raise ConfigError(
                f"{path}.params.{field}: a route cannot say whom a call is booked to. Pass it with the call."
            )
    for next_name in list_next_routes(route):
        _check_route_or_model_name(next_name, path, config, providers)
    for index, rule in enumerate(route.rules):
        _check_rule(rule, f"{path}.rules[{index}]")


def _check_route_kind(route: Route, path: str) -> None:
    """Check that a route chooses its model in exactly one way. A route that has only fallbacks is allowed too."""
    ways_to_choose = [way for way in (list_instances(route), route.rules, route.split) if way]
    leads_nowhere = not ways_to_choose and not route.fallbacks
    if len(ways_to_choose) > 1 or leads_nowhere:
        raise ConfigError(f"{path} needs exactly one of `instances` (or `model`), `rules` and `split`.")


def _check_instances(route: Route, path: str, config: Config, providers: Providers) -> None:
    """Check that each of a route's instances names a model."""
    for index, instance in enumerate(list_instances(route)):
        if instance.model in config.routes and "/" not in instance.model:
            raise ConfigError(
                f"{path}: an instance is a model, and {instance.model} is a route. Use `fallbacks` or `split`."
            )
        instance_path = f"{path}.instances[{index}]" if route.instances else path
        _check_model_name(instance.model, instance_path, providers)


def _check_rule(rule: Rule, path: str) -> None:
    """Check a rule's regular expression and its function. A function given by name is imported."""
    if rule.regex:
        _check_regex(rule.regex, f"{path}.regex")
    function = rule.function
    if isinstance(function, str):
        try:
            function = pkgutil.resolve_name(function)
        except (ImportError, AttributeError, ValueError) as error:
            raise ConfigError(f"{path}.function: {error}.") from None
    if function is not None and not callable(function):
        raise ConfigError(f"{path}.function must be a function, or its `module:name`.")


def _check_for_circles(chain: tuple[str, ...], config: Config, checked: set[str]) -> None:
    """Check that the last route of a chain never leads back into the chain.

    Args:
        chain: The names of routes, each of which leads to the next.
        config: The config that holds the routes.
        checked: The routes that are already known to lead to no circle. More are added to it.
    """
    last_route = expand_route(config.routes[chain[-1]], config)
    for name in list_next_routes(last_route):
        if name in chain:
            raise ConfigError(f"Routes go in a circle: {' -> '.join([*chain, name])}.")
        if name in config.routes and name not in checked:
            _check_for_circles((*chain, name), config, checked)
            checked.add(name)


def _check_route_or_model_name(name: str, path: str, config: Config, providers: Providers) -> None:
    if name not in config.routes:
        _check_model_name(name, path, providers)


def _check_model_name(name: str, path: str, providers: Providers) -> None:
    """Check that a name is `provider/model` with a known provider, or a provider that has a default model."""
    if VARIABLE.search(name):
        return  # A variable that is not set yet fails only when the name is used.
    try:
        providers.split(name)
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None


def _check_regex(pattern: str, path: str) -> None:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ConfigError(f"{path}: the regular expression is wrong: {error}.") from None
