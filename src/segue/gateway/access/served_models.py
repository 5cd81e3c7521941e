"""Which models and routes the gateway serves, and which of those a key may use."""

import fnmatch
import re
from http import HTTPStatus

from segue.calls.snapshot import ConfigSnapshot
from segue.core.errors import suggest
from segue.gateway.errors import HttpError
from segue.gateway.keys import Key

_MODEL_ID = re.compile(r"[\w.:@+/-]{1,300}")
"""What a caller may put in a model's id. Above all, this keeps `${VARIABLE}` out."""
_MAX_NAME_SHOWN = 100


def list_served_models(snapshot: ConfigSnapshot, key: Key) -> list[str]:
    """List what a key may ask for: the routes, and the known models of the providers in the config."""
    names = list(snapshot.config.routes)
    for provider in snapshot.config.providers:
        models = [f"{provider}/{model_id}" for model_id in snapshot.providers.models(provider)]
        names += [model for model in models if _is_served_model(snapshot, model)]
    return [name for name in names if _may_use(key, name)]


def resolve_model(snapshot: ConfigSnapshot, key: Key, requested: str) -> str:
    """Return the route or the `provider/model` that a caller means by a name.

    Raises:
        HttpError: The gateway does not serve it, or the key may not use it.
    """
    name = _find_served_name(snapshot, requested)
    if name is None:
        shown = requested[:_MAX_NAME_SHOWN]
        hint = suggest(shown, list_served_models(snapshot, key))
        raise HttpError(HTTPStatus.NOT_FOUND, "model", f"The gateway serves no model or route {shown!r}.{hint}")
    if not _may_use(key, name):
        message = f"The key {key.name} may not use {name}. It may use: {', '.join(key.routes)}."
        raise HttpError(HTTPStatus.FORBIDDEN, "route", message)
    return name


def _find_served_name(snapshot: ConfigSnapshot, requested: str) -> str | None:
    """Find the full name of what was requested. A bare id is enough if exactly one configured provider lists it."""
    if requested in snapshot.config.routes or _is_served_model(snapshot, requested):
        return requested
    providers = [name for name in snapshot.config.providers if requested in snapshot.providers.models(name)]
    if len(providers) != 1:
        return None
    full_name = f"{providers[0]}/{requested}"
    return full_name if _is_served_model(snapshot, full_name) else None


def _is_served_model(snapshot: ConfigSnapshot, name: str) -> bool:
    provider_name, _, model_id = name.partition("/")
    if provider_name not in snapshot.config.providers or not _MODEL_ID.fullmatch(model_id):
        return False
    if ".." in model_id:  # Some providers have the id in their URL, where this would leave their path.
        return False
    provider = snapshot.providers.get(provider_name)
    if provider.embedded or provider.downloads:
        # These download any model that they are asked for, so only the models in the config are served.
        return model_id in snapshot.config.providers[provider_name].get("models", ())
    return True


def _may_use(key: Key, name: str) -> bool:
    return not key.routes or any(fnmatch.fnmatchcase(name, pattern) for pattern in key.routes)
