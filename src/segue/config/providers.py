"""The catalogue as one config sees it: built-in entries, with the user's own laid over them."""

import os
import re
from typing import Annotated

import msgspec

from segue.catalog import files
from segue.catalog.facts import Facts
from segue.config.checking import check
from segue.config.cloud import Cloud
from segue.config.settings import Config, Provider
from segue.core.errors import ConfigError, suggest
from segue.core.json import Json, merge

_PREFERRED = ("anthropic", "openai", "gemini", "deepseek")
"""Whose key the command takes first, where the environment has several."""


class Providers:
    """Looks up providers and the facts of their models."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._entries: dict[str, tuple[Provider, dict[str, msgspec.Raw]]] = {}
        self._mentioned: set[str] = set()

    def names(self) -> list[str]:
        return sorted({*files.provider_names(), *self._config.providers})

    def get(self, name: str) -> Provider:
        return self._entry(name)[0]

    def split(self, name: str) -> tuple[str, str]:
        """`provider/model` as its two halves. A provider alone stands for its default model."""
        provider, _, model = name.partition("/")
        if provider not in self._config.providers and provider not in files.provider_names():
            if model:
                raise ConfigError(f"Unknown provider {provider}.{suggest(provider, self.names())}")
            known = [f"{other}/{name}" for other in self.names() if name in self.models(other)]
            hint = f" Did you mean {' or '.join(known[:3])}?" if known else suggest(name, self._config.routes)
            raise ConfigError(f"{name!r} is neither a route nor of the form provider/model.{hint}")
        if not (model := model or self.get(provider).default_model or ""):
            raise ConfigError(f"{provider} has no default model. Name one, as in {provider}/MODEL.")
        return provider, model

    def models(self, name: str) -> list[str]:
        """The ids of a provider's listed models."""
        provider, listed = self._entry(name)
        return list(listed | provider.models)

    def api(self, name: str, model: str) -> str:
        """The format in which a provider serves a model."""
        provider = self.get(name)
        return next((api for pattern, api in provider.apis.items() if re.match(pattern, model)), provider.api)

    def facts(self, name: str, model: str, found: Json | None = None) -> Facts:
        """What is known of a model, listed or not. `found` is what its server says; the user's word beats all."""
        provider, listed = self._entry(name)
        defaults, families = files.dialect_of(self.api(name, model), model)
        facts = defaults | provider.defaults
        if model in listed:
            facts |= msgspec.json.decode(listed[model])
        for family in families + [family.facts for family in provider.families if re.match(family.match, model)]:
            facts |= family
        own = self._config.providers.get(name, {}).get("defaults", {}) | provider.models.get(model, {})
        if "window" in own or "window" in (found or ()):
            facts.pop("max_input", None)
        facts |= (found or {}) | own
        try:
            return msgspec.convert(facts, Facts)
        except msgspec.ValidationError as problem:
            raise ConfigError(f"providers.{name}.families: {problem}.") from None

    def first_mention(self, model: str) -> bool:
        """True once for each name, so that a warning about it is given once."""
        if model in self._mentioned or len(self._mentioned) > 1000:
            return False
        self._mentioned.add(model)
        return True

    def with_key(self) -> str | None:
        """A provider that the user has set up: one with a key in the config, else one with a key in the environment."""
        for name in dict.fromkeys((*self._config.providers, *_PREFERRED, *files.provider_names())):
            provider = self.get(name)
            configured = (provider.api_key and "${" not in provider.api_key) or provider.cloud != Cloud()
            in_environment = any(map(os.environ.get, provider.key_env))
            chosen = provider.implicit or name in self._config.providers
            if provider.default_model and (configured or (in_environment and chosen)):
                return name
        return None

    def _entry(self, name: str) -> tuple[Provider, dict[str, msgspec.Raw]]:
        if name not in self._entries:
            fields, listed = self._fields(name, ())
            self._entries[name] = (Provider(**fields), listed)
        return self._entries[name]

    def _fields(self, name: str, heirs: tuple[str, ...]) -> tuple[Json, dict[str, msgspec.Raw]]:
        if name in heirs:
            raise ConfigError(f"providers.{name}.like goes in a circle: {' -> '.join([*heirs, name])}.")
        own = self._config.providers.get(name, {})
        if (like := own.get("like", name)) != name:
            fields, listed = self._fields(like, (*heirs, name))
        elif name in files.provider_names():
            fields, listed = _built_in(name)
        elif name in self._config.providers:
            fields, listed = {"any_model": not own.get("models")}, {}
        else:
            at = f"providers.{heirs[-1]}.like: " if heirs else ""
            raise ConfigError(f"{at}Unknown provider {name}.{suggest(name, self.names())}")
        if fields.get("only_api") and own.get("api", fields["api"]) != fields["api"]:
            raise ConfigError(f"providers.{name}.api must stay {fields['api']}, as {fields['only_api']}.")
        return _inherit(fields, own), listed


def _built_in(name: str) -> tuple[Json, dict[str, msgspec.Raw]]:
    own = check(files.provider(name), Annotated[Json, Provider], name)
    fields, listed = _built_in(own["like"]) if "like" in own else ({}, {})
    return _inherit(fields, own), files.models(name) or listed


def _inherit(parent: Json, child: Json) -> Json:
    return merge(parent, child) | {
        "errors": (*child.get("errors", ()), *parent.get("errors", ())),
        "families": (*parent.get("families", ()), *child.get("families", ())),
    }
