"""A target is one model with one key at one address."""

import contextlib
import logging

from msgspec.structs import asdict, replace

from segue.catalog.facts import Model
from segue.config import Config
from segue.config.providers import Providers
from segue.config.settings import Instance, Timeouts
from segue.core.errors import ConfigError, suggest
from segue.core.json import Json
from segue.routing.limits import RateLimiter
from segue.transport.endpoint import NO_KEY, Endpoint
from segue.wire import get_format

log = logging.getLogger("segue")

_LATENCY_WEIGHT = 0.2
_FAILURE_WEIGHT = 0.1
"""How much the newest attempt counts in each of the two moving averages."""


class Target:
    """One instance of a route: its model, its endpoint, and how it has been doing.

    A missing key is no error until the target is used, so a fallback without one does not stop its route.
    """

    def __init__(self, instance: Instance, config: Config, providers: Providers) -> None:
        provider_name, model_id = providers.split(instance.model)
        api = providers.api(provider_name, model_id)
        self._providers = providers
        self.instance = instance
        self.provider = providers.get(provider_name)
        self.format = get_format(api)
        account = instance.account or self.provider.account or ""
        self.model = Model(provider_name, model_id, api, providers.facts(provider_name, model_id), account)
        self.name = self.model.name
        self.timeouts = Timeouts(**asdict(config.timeouts) | self.provider.timeouts | instance.timeouts)
        self.endpoint = Endpoint(instance, self.provider, self.format, config, self.timeouts.connect)

        self.limiter: RateLimiter | None = None
        self.in_flight = 0
        """How many attempts are under way."""
        self.latency: float | None = None
        """A moving average of the seconds to first output."""
        self.failure_rate = 0.0
        """A moving average of the share of attempts that fail."""

        self._set_names(account or NO_KEY)
        self._check_listed(config)
        if not self.provider.embedded:
            with contextlib.suppress(ConfigError):
                self.resolve_endpoint()

    def __repr__(self) -> str:
        return f"Target({self.instance_name})"

    def resolve_endpoint(self) -> None:
        """Work out the endpoint's address and key, and from them the account. It sends nothing.

        Raises:
            ConfigError: A setting is missing or malformed.
        """
        self.endpoint.resolve()
        if not (self.instance.account or self.provider.account):
            self.model = replace(self.model, account=self.endpoint.fingerprint)
        self._set_names(self.endpoint.fingerprint)

    def use_embedded_server(self, base_url: str, key: str) -> None:
        """Use the server that Segue has started for this model."""
        self.endpoint.point_at(base_url, key)
        self._set_names(self.endpoint.fingerprint)

    def learn_facts(self, found: Json) -> None:
        """Take in facts that the server has told. The user's own stay in force."""
        facts = self._providers.facts(self.model.provider, self.model.id, found)
        self.model = replace(self.model, facts=facts)

    def learn_window(self, window: int) -> None:
        """Take in the window that the provider named when it refused a request, if it is smaller than was known."""
        facts = self.model.facts
        known = facts.max_input or facts.window
        if not known or window < known:
            self.model = replace(self.model, facts=replace(facts, window=window, max_input=None))

    @property
    def configured_window(self) -> int | None:
        """The window by the config and the catalogue alone, whatever has been learnt since."""
        return self._providers.facts(self.model.provider, self.model.id).window

    def record_latency(self, seconds: float) -> None:
        """Count the seconds that an attempt took to its first output."""
        if self.latency is None:
            self.latency = seconds
        else:
            self.latency += _LATENCY_WEIGHT * (seconds - self.latency)

    def record_outcome(self, failed: bool) -> None:
        """Count the end of an attempt in the failure rate."""
        newest = 1.0 if failed else 0.0
        self.failure_rate += _FAILURE_WEIGHT * (newest - self.failure_rate)

    def _set_names(self, key_name: str) -> None:
        """Name the target for records, and name the three scopes in which it shares its health with others."""
        address = self.endpoint.base_url.partition("://")[2]
        own_address = f"@{address}" if self.instance.base_url else ""
        self.instance_name = self.instance.name or f"{self.name}#{key_name}{own_address}"
        self.endpoint_scope = f"{self.model.provider} at {address}"
        self.key_scope = f"key {key_name} of {self.endpoint_scope}"
        self.rate_scope = f"{self.model.id} on {self.key_scope}"

    def _check_listed(self, config: Config) -> None:
        """Warn of a model that the catalogue does not list, or refuse it if the config says so."""
        provider = self.provider
        listed = self._providers.models(self.model.provider)
        allows_unlisted = config.allow_unlisted if provider.allow_unlisted is None else provider.allow_unlisted
        if self.model.id in listed or provider.embedded or (allows_unlisted and provider.any_model):
            return
        text = f"{self.name} is not in the catalogue.{suggest(self.model.id, listed, 3)}"
        if not allows_unlisted:
            raise ConfigError(f"{text} List it under providers.{self.model.provider}.models, or set allow_unlisted.")
        if self._providers.note_first_mention(self.name):
            log.warning(
                "%s It is used with the default facts of %s, and its price is unknown.", text, self.model.provider
            )
