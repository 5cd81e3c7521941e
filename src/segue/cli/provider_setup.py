"""Tells which providers the user has set up, and where their keys come from."""

import os

from segue.config import Config
from segue.config.settings import Provider


def find_key_variable(provider: Provider) -> str | None:
    """Return the name of the environment variable that holds a provider's key, or None if none is set."""
    for variable in provider.key_env:
        if os.environ.get(variable):
            return variable
    return None


def is_set_up(name: str, provider: Provider, config: Config) -> bool:
    """Tell whether a provider is in the config, or needs only a key and has one in the environment."""
    if name in config.providers:
        return True
    return provider.implicit and find_key_variable(provider) is not None
