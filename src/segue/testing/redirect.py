"""Rewrites a user's config so that its providers all lead to the scripted model."""

from typing import Any

from segue.catalog.files import list_provider_names, read_provider
from segue.core.json import Json, merge

_FIXED_FORMAT_FIELDS = frozenset({"only_api", "apis"})
"""A built-in provider that has one of these fields cannot be moved to another format by setting `api`."""

_ADDRESS_FIELDS = frozenset({"base_url", "api_key"})


def redirect_config(config: Json, url: str) -> Json:
    """Return a config in which every provider except `local` is the server at `url`.

    It also has a free provider named `scripted`, which serves the `main` purpose unless the config names another.
    """
    config = merge({"purposes": {"main": "scripted/model"}}, config)
    providers = _redirect_providers(config.get("providers", {}), url)
    redirected: Json = _remove_addresses(config)
    return redirected | {"providers": providers}


def _redirect_providers(user_providers: Json, url: str) -> Json:
    """Return settings for all providers, built in or the user's own, that point at `url`."""
    overrides = {"api": "openai-chat", "base_url": url, "api_key": "scripted", "proxy": "off", "discover": False}
    names = {"scripted", *list_provider_names(), *user_providers} - {"local"}
    providers = {name: user_providers.get(name, {}) | overrides for name in names}
    for name in list_provider_names():
        if read_provider(name).keys() & _FIXED_FORMAT_FIELDS:
            providers[name]["like"] = "scripted"
    providers["scripted"].setdefault("defaults", {"price": {"input": 0, "output": 0}})
    return user_providers | providers


def _remove_addresses(value: Any) -> Any:
    """Copy a config without any instance's own address or key, so that no request leaves this machine."""
    if isinstance(value, dict):
        return {key: _remove_addresses(item) for key, item in value.items() if key not in _ADDRESS_FIELDS}
    if isinstance(value, list):
        return [_remove_addresses(item) for item in value]
    return value
