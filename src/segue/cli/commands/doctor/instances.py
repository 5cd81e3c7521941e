"""Finds the model instances that the user has set up, which are the ones that the doctor tries."""

from collections.abc import Iterator

from msgspec import Struct

from segue.cli.provider_setup import is_set_up
from segue.config import Config
from segue.config.providers import Providers
from segue.config.routes import expand_route, list_instances, list_next_routes
from segue.config.settings import Instance

_NON_CHAT_PURPOSES = ("embed", "image")
_UNKNOWN_MODEL = "*"
"""Stands for the model of a provider that lists none."""


class InstanceToCheck(Struct, frozen=True):
    """An instance, and how it can be tried."""

    instance: Instance
    is_for_chat: bool
    """Whether to try it with a chat call. If not, its provider is asked for the list of models."""


def find_instances(config: Config, providers: Providers) -> list[InstanceToCheck]:
    """List the instances of every route and purpose, and then one for each other provider that is set up."""
    found = list(_find_routed_instances(config))
    covered_providers = {item.instance.model.partition("/")[0] for item in found}
    for name in providers.names():
        provider = providers.get(name)
        if name in covered_providers or provider.embedded or not is_set_up(name, provider, config):
            continue
        model = provider.cheap_model or provider.default_model or next(iter(providers.models(name)), None)
        instance = Instance(model=f"{name}/{model or _UNKNOWN_MODEL}")
        found.append(InstanceToCheck(instance, is_for_chat=model is not None))
    return found


def _find_routed_instances(config: Config) -> Iterator[InstanceToCheck]:
    """Yield the instances of the routes and the purposes. Those that embed or draw come first."""
    non_chat_routes = [name for purpose, name in config.purposes.items() if purpose in _NON_CHAT_PURPOSES]
    for name in (*non_chat_routes, *config.routes, *config.purposes.values()):
        for instance in _walk_route(name, config):
            yield InstanceToCheck(instance, is_for_chat=name not in non_chat_routes)


def _walk_route(name: str, config: Config) -> Iterator[Instance]:
    """Yield the instances of a route or a model, and those of every route that it can lead to."""
    route = expand_route(config.routes.get(name, name), config)
    yield from list_instances(route)
    for next_name in list_next_routes(route):
        yield from _walk_route(next_name, config)
