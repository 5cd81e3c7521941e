"""What a request may not choose: a model that is not served, or a download."""

import fnmatch
import re

from segue.calls.snapshot import ConfigSnapshot
from segue.core.errors import suggest
from segue.gateway.errors import HttpError
from segue.gateway.keys import Key

_MODEL = re.compile(r"(?!.*\.\.)[\w.:@+/-]{1,300}")
"""Above all, no `${VARIABLE}`, and nothing that leaves the provider's path."""


def served(snapshot: ConfigSnapshot, key: Key) -> list[str]:
    """The routes, and the listed models of configured providers, that a key may ask for."""
    models = [f"{name}/{id}" for name in snapshot.config.providers for id in snapshot.providers.models(name)]
    return [
        name for name in (*snapshot.config.routes, *filter(lambda m: _offered(snapshot, m), models)) if _may(key, name)
    ]


def model_for(snapshot: ConfigSnapshot, key: Key, asked: str) -> str:
    """The route or `provider/model` for a name. A bare id stands for the one configured provider that lists it."""
    name = asked
    if not (asked in snapshot.config.routes or _offered(snapshot, asked)):
        listing = [f"{p}/{asked}" for p in snapshot.config.providers if asked in snapshot.providers.models(p)]
        if len(listing) != 1 or not _offered(snapshot, name := listing[0]):
            hint = suggest(asked[:100], served(snapshot, key))
            raise HttpError(404, "model", f"The gateway serves no model or route {asked[:100]!r}.{hint}")
    if not _may(key, name):
        raise HttpError(403, "route", f"The key {key.name} may not use {name}. It may use: {', '.join(key.routes)}.")
    return name


def _offered(snapshot: ConfigSnapshot, name: str) -> bool:
    provider, _, id = name.partition("/")
    if not (id and provider in snapshot.config.providers and _MODEL.fullmatch(id)):
        return False
    entry = snapshot.providers.get(provider)
    return not (entry.embedded or entry.downloads) or id in snapshot.config.providers[provider].get("models", ())


def _may(key: Key, name: str) -> bool:
    return not key.routes or any(fnmatch.fnmatchcase(name, pattern) for pattern in key.routes)
