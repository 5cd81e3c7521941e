"""The providers that one config can use: the catalogue's entries, overridden and extended by the user's settings."""

import os
import re

import msgspec

from segue.catalog import files
from segue.catalog.facts import Facts
from segue.catalog.files import ListedModels
from segue.config.cloud import Cloud
from segue.config.parsing import parse_fields
from segue.config.settings import Config, Provider
from segue.core.errors import ConfigError, suggest
from segue.core.json import Json, merge

_PREFERRED_PROVIDERS = ("anthropic", "openai", "gemini", "deepseek")
"""When the environment holds keys for several providers, these are chosen first, in this order."""

_MAX_SUGGESTIONS = 3
"""The most full names that an error suggests for a model that was named without its provider."""

_MAX_MENTIONED_MODELS = 1000
"""A bound on the names that `first_mention` remembers, as a caller can make up any number of them."""


class Providers:
    """Looks up providers and the facts of their models. Each provider is put together on first use, and then kept."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._loaded: dict[str, tuple[Provider, ListedModels]] = {}
        self._mentioned_models: set[str] = set()

    def names(self) -> list[str]:
        """List the names of all providers, built in or added by the config, in alphabetical order."""
        return sorted({*files.list_provider_names(), *self._config.providers})

    def get(self, name: str) -> Provider:
        """Return a provider's settings.

        Raises:
            ConfigError: The provider is unknown, or its `like` or `api` is wrong.
        """
        provider, _ = self._load(name)
        return provider

    def split(self, name: str) -> tuple[str, str]:
        """Split `provider/model` into the provider's name and the model's id.

        A provider's name alone stands for its default model.

        Raises:
            ConfigError: The provider is unknown, or no model is named and the provider has no default.
        """
        provider_name, _, model_id = name.partition("/")
        is_known = provider_name in self._config.providers or provider_name in files.list_provider_names()
        if not is_known:
            if model_id:
                raise ConfigError(f"Unknown provider {provider_name}.{suggest(provider_name, self.names())}")
            hint = self._suggest_model_or_route(name)
            raise ConfigError(f"{name!r} is neither a route nor of the form provider/model.{hint}")
        if model_id:
            return provider_name, model_id
        default_model = self.get(provider_name).default_model
        if not default_model:
            raise ConfigError(f"{provider_name} has no default model. Name one, as in {provider_name}/MODEL.")
        return provider_name, default_model

    def models(self, name: str) -> list[str]:
        """List the ids of the models that the catalogue or the config gives for a provider."""
        provider, listed_models = self._load(name)
        return list(listed_models | provider.models)

    def api(self, name: str, model: str) -> str:
        """Return the name of the format in which a provider serves a model."""
        provider = self.get(name)
        for pattern, api in provider.apis.items():
            if re.match(pattern, model):
                return api
        return provider.api

    def facts(self, name: str, model: str, found: Json | None = None) -> Facts:
        """Gather all that is known about a model, whether or not the catalogue lists it.

        The user's settings override what the server reports, and that overrides the catalogue.

        Args:
            name: The provider's name.
            model: The model's id.
            found: The facts that the provider's server has reported about the model.

        Raises:
            ConfigError: The facts of one of the provider's families are wrong.
        """
        facts = self._gather_catalog_facts(name, model)
        user_defaults = self._config.providers.get(name, {}).get("defaults", {})
        user_model_facts = self.get(name).models.get(model, {})
        overrides = (found or {}) | user_defaults | user_model_facts
        if "window" in overrides:
            facts.pop("max_input", None)  # The catalogue's input limit belongs to the catalogue's window.
        try:
            return msgspec.convert(facts | overrides, Facts)
        except msgspec.ValidationError as error:
            # All other facts were checked when the config was loaded.
            raise ConfigError(f"providers.{name}.families: {error}.") from None

    def note_first_mention(self, model: str) -> bool:
        """Note a model's name, and tell whether it is new, so that a warning about the model is given only once."""
        if model in self._mentioned_models or len(self._mentioned_models) > _MAX_MENTIONED_MODELS:
            return False
        self._mentioned_models.add(model)
        return True

    def find_default_provider(self) -> str | None:
        """Find a provider that has a default model and that the user has a key for. Those in the config come first."""
        candidates = (*self._config.providers, *_PREFERRED_PROVIDERS, *files.list_provider_names())
        for name in dict.fromkeys(candidates):
            if self.get(name).default_model and self._has_credentials(name):
                return name
        return None

    def _has_credentials(self, name: str) -> bool:
        """Tell whether the user has set up a provider, in the config or with a key in the environment."""
        provider = self.get(name)
        if provider.api_key and "${" not in provider.api_key:
            return True
        if provider.cloud != Cloud():
            return True
        if provider.implicit or name in self._config.providers:
            return any(os.environ.get(variable) for variable in provider.key_env)
        return False

    def _suggest_model_or_route(self, name: str) -> str:
        """Suggest the providers that have a model of this name, or else a route with a similar name."""
        full_names = [f"{provider}/{name}" for provider in self.names() if name in self.models(provider)]
        if full_names:
            return f" Did you mean {' or '.join(full_names[:_MAX_SUGGESTIONS])}?"
        return suggest(name, self._config.routes)

    def _gather_catalog_facts(self, name: str, model: str) -> Json:
        """Merge a model's facts from its format, its provider, the list of models and its families, in that order."""
        provider, listed_models = self._load(name)
        format_defaults, format_family_facts = files.find_format_facts(self.api(name, model), model)
        facts = format_defaults | provider.defaults
        if model in listed_models:
            facts |= msgspec.json.decode(listed_models[model])
        for family_facts in format_family_facts:
            facts |= family_facts
        for family in provider.families:
            if re.match(family.match, model):
                facts |= family.facts
        return facts

    def _load(self, name: str) -> tuple[Provider, ListedModels]:
        """Return a provider's settings, and the models that the catalogue lists for it."""
        if name not in self._loaded:
            fields, listed_models = self._resolve_fields(name, ())
            self._loaded[name] = (Provider(**fields), listed_models)
        return self._loaded[name]

    def _resolve_fields(self, name: str, descendants: tuple[str, ...]) -> tuple[Json, ListedModels]:
        """Merge the user's settings for a provider over the fields that it inherits.

        Args:
            name: The provider's name.
            descendants: The providers whose `like` led to this one, starting with the one that was asked for.
        """
        if name in descendants:
            raise ConfigError(f"providers.{name}.like goes in a circle: {' -> '.join([*descendants, name])}.")
        user_fields = self._config.providers.get(name, {})
        parent_name = user_fields.get("like", name)
        if parent_name != name:
            inherited, listed_models = self._resolve_fields(parent_name, (*descendants, name))
        elif name in files.list_provider_names():
            inherited, listed_models = _read_built_in(name)
        elif name in self._config.providers:
            inherited = {"any_model": not user_fields.get("models")}
            listed_models = {}
        else:
            location = f"providers.{descendants[-1]}.like: " if descendants else ""
            raise ConfigError(f"{location}Unknown provider {name}.{suggest(name, self.names())}")
        _check_api_is_kept(name, inherited, user_fields)
        return _merge_fields(inherited, user_fields), listed_models


def _read_built_in(name: str) -> tuple[Json, ListedModels]:
    """Read a built-in provider's fields and models, with those that it inherits through `like`."""
    fields = parse_fields(files.read_provider(name), Provider, name)
    inherited: Json = {}
    inherited_models: ListedModels = {}
    if "like" in fields:
        inherited, inherited_models = _read_built_in(fields["like"])
    return _merge_fields(inherited, fields), files.read_models(name) or inherited_models


def _check_api_is_kept(name: str, inherited: Json, user_fields: Json) -> None:
    """Refuse a change of format for a provider that works in only one."""
    reason = inherited.get("only_api")
    if not reason:
        return
    api = inherited["api"]
    if user_fields.get("api", api) != api:
        raise ConfigError(f"providers.{name}.api must stay {api}, as {reason}.")


def _merge_fields(parent: Json, child: Json) -> Json:
    """Merge two sets of a provider's fields, so that the child's win."""
    # The first error rule that matches wins, but the last family that matches does.
    return merge(parent, child) | {
        "errors": (*child.get("errors", ()), *parent.get("errors", ())),
        "families": (*parent.get("families", ()), *child.get("families", ())),
    }
