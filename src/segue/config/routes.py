"""Reads a route's settings in one form, whichever short form the config uses."""

from segue.config.settings import Config, Instance, Route


def expand_route(setting: str | Route, config: Config) -> Route:
    """Return a route in its long form. A route given as a string names a model or another route."""
    if isinstance(setting, Route):
        return setting
    if setting in config.routes:
        return Route(fallbacks=(setting,))
    return Route(model=setting)


def list_instances(route: Route) -> list[Instance]:
    """List a route's instances in their long form. Its `model`, if it has one, comes first."""
    settings = [route.model, *route.instances] if route.model else route.instances
    return [Instance(model=setting) if isinstance(setting, str) else setting for setting in settings]


def list_next_routes(route: Route) -> list[str]:
    """List the routes and models to which a route can pass a call, through its rules, split or fallbacks."""
    rule_choices = [rule.use for rule in route.rules]
    return [*rule_choices, *route.split, *route.fallbacks]
