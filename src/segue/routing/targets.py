"""A target is one model with one key at one address, with all that can be worked out before a call."""

import asyncio
import contextlib
import hashlib
import logging
import os
import re
from typing import TYPE_CHECKING
from urllib.parse import urlencode, urlsplit

from msgspec.structs import asdict, replace

from segue.catalog.facts import Model
from segue.config import Config, expand_variables
from segue.config.providers import Providers
from segue.config.settings import Instance, Timeouts
from segue.core.errors import ConfigError, suggest
from segue.core.json import Json
from segue.core.secret import Secret
from segue.routing.limits import RateLimiter
from segue.transport.http import ConnectionSettings
from segue.transport.proxies import choose_proxy
from segue.transport.signin import sign_in_for
from segue.wire import get_format

if TYPE_CHECKING:
    from segue.calls.discovery import ModelDiscovery
    from segue.local import Server

log = logging.getLogger("segue")

_TOKEN = re.compile("authorization|token")


class Target:
    """A missing key is no error until the target is used, so a fallback without one does not stop its route."""

    def __init__(self, instance: Instance, config: Config, providers: Providers) -> None:
        name, id = providers.split(instance.model)
        self.instance, self._config, self._providers = instance, config, providers
        self.provider = provider = providers.get(name)
        self.format = get_format(api := providers.api(name, id))
        self.model = Model(name, id, api, providers.facts(name, id), instance.account or provider.account or "")
        self.name = self.model.name
        self.timeouts = Timeouts(**asdict(config.timeouts) | provider.timeouts | instance.timeouts)
        self.gate: RateLimiter | None = None
        self.busy = 0
        self.latency: float | None = None
        """A moving average of the seconds to first output."""
        self.failure_rate = 0.0
        self.base_url = ""
        self.headers: dict[str, str] = {}
        self.secrets: list[str] = []
        self.link = ConnectionSettings()
        self._query = urlencode(provider.query)
        self._connected = False
        self._server: Server | None = None
        self._sign_in = sign_in_for(self.format.cloud, name, provider, config)
        self.signs_in = False
        """It has no key, so each request is `signed`."""
        self._tokens: list[str] = []
        self._lookout: ModelDiscovery | None = None
        if self.format.describe is not None if provider.discover is None else provider.discover:
            from segue.calls import discovery

            self._lookout = discovery.ModelDiscovery(self)
        self._identify(self.model.account or "no-key")
        self._check_listed()
        if not provider.embedded:
            with contextlib.suppress(ConfigError):
                self.connect()

    def __repr__(self) -> str:
        return f"Target({self.label})"

    def _check_listed(self) -> None:
        name, id, listed = self.model.provider, self.model.id, self._providers.models(self.model.provider)
        allowed = self._config.allow_unlisted if self.provider.allow_unlisted is None else self.provider.allow_unlisted
        if id not in listed and not (allowed and self.provider.any_model) and not self.provider.embedded:
            text = f"{self.name} is not in the catalogue.{suggest(id, listed, 3)}"
            if not allowed:
                raise ConfigError(f"{text} List it under providers.{name}.models, or set allow_unlisted.")
            if self._providers.first_mention(self.name):
                log.warning("%s It is used with the default facts of %s, and its price is unknown.", text, name)

    def _identify(self, key: str) -> None:
        address = self.base_url.partition("://")[2]
        own_address = f"@{address}" if self.instance.base_url else ""
        self.label = self.instance.name or f"{self.name}#{key}{own_address}"
        endpoint = f"{self.model.provider} at {address}"
        self.endpoint_scope, self.key_scope = endpoint, f"key {key} of {endpoint}"
        self.rate_scope = f"{self.model.id} on {self.key_scope}"

    def connect(self) -> None:
        """Work out the address and the headers, or say which setting is missing."""
        provider, name = self.provider, self.model.provider
        key = self._key()
        address = expand_variables(self.instance.base_url or provider.base_url, f"providers.{name}.base_url")
        address = address.strip().rstrip("/")
        self._address(self._sign_in.address(address) if self._sign_in else address, key)

    def _key(self) -> str:
        provider, name = self.provider, self.model.provider
        if given := self.instance.api_key or provider.api_key:
            key = expand_variables(given, f"The api_key of {self.name}")
        elif self._sign_in and self._sign_in.explicit:
            key = ""
        else:
            key = next(filter(None, map(os.environ.get, provider.key_env)), "")
        self.signs_in = bool(not key and self._sign_in and (self._sign_in.explicit or provider.finds_credentials))
        if not (key or self.signs_in) and provider.key_env and not provider.key_optional:
            raise ConfigError(f"No key for {name}. Set {provider.key_env[0]}, or providers.{name}.api_key.")
        if not (key.isascii() and key.strip().isprintable()):
            raise ConfigError(f"The key for {name} holds a line break or a character outside ASCII. Copy it again.")
        return key.strip()

    def _address(self, base_url: str, key: str) -> None:
        provider, name = self.provider, self.model.provider
        try:
            parts = urlsplit(base_url)
            valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
        except ValueError:
            valid = False
        if not valid:
            raise ConfigError(f"providers.{name}.base_url must look like https://host/path, with no password in it.")
        own = {
            header: expand_variables(value, f"providers.{name}.headers.{header}")
            for header, value in provider.headers.items()
        }
        named = {"OpenAI-Organization": provider.organization, "OpenAI-Project": provider.project}
        headers = {"Content-Type": "application/json", "User-Agent": "segue"} | self.format.headers
        headers |= {header: expand_variables(value, f"providers.{name}") for header, value in named.items() if value}
        if key:
            headers |= {provider.key_header: key} if provider.key_header else self.format.auth(key)
        headers = {header.lower(): Secret(value) for header, value in (headers | own).items()}
        if not all(text.isprintable() for pair in headers.items() for text in pair):
            raise ConfigError(f"A header of providers.{name} holds a line break.")
        proxy, source = choose_proxy(base_url, name, provider, self._config.proxy)
        ca = provider.ca or self._config.ca
        self.link = ConnectionSettings(
            proxy,
            source if proxy else "",
            ca and expand_variables(ca, "ca"),
            self.timeouts.connect,
            provider.keep_alive,
        )
        self.base_url, self.headers, self.secrets = base_url, headers, [Secret(key), *map(Secret, own.values())]
        who = self._sign_in.identity if self._sign_in and self.signs_in else key
        fingerprint = (
            hashlib.sha256(f"{who} {provider.organization or ''}".encode()).hexdigest()[:8] if who else "no-key"
        )
        account = self.instance.account or provider.account or ("" if provider.embedded else fingerprint)
        if account != self.model.account:
            self.model = replace(self.model, account=account)
        self._identify(fingerprint)
        self._connected = True

    async def prepare(self) -> None:
        """Do the I/O that tells the model's facts: start the embedded model, or ask a server."""
        if self._lookout and self._connected:
            await self._lookout.refresh()
        if self.provider.embedded and self.model.facts.kind == "chat" and not (self._server and self._server.alive):
            from segue import local

            window = self._providers.facts(self.model.provider, self.model.id).window
            self._server = server = await asyncio.to_thread(local.serve, self.model.id, window)
            self._address(f"{server.url}/v1", server.key)
            self.learn({"window": server.window, "tools": "native" if server.tools else "emulated"})

    async def ready(self) -> None:
        """Make the target fit to be called, or raise a `ConfigError` that says why it is not."""
        if not (self._connected or self.provider.embedded):
            if self._sign_in and self.signs_in:
                await self._sign_in.load()
            self.connect()
        await self.prepare()

    async def signed(self, url: str, body: bytes | None) -> dict[str, str]:
        """The headers for one request of a target that signs in."""
        assert self._sign_in
        added = await self._sign_in.headers(self.url(url), self.headers, body)
        tokens = [Secret(value.removeprefix("Bearer ")) for name, value in added.items() if _TOKEN.search(name)]
        self.secrets = [secret for secret in self.secrets if secret not in self._tokens] + [*tokens]
        self._tokens = [*tokens]
        return self.headers | {name: Secret(value) for name, value in added.items()}

    def learn(self, found: Json) -> None:
        """Take in facts that the server has told. The user's own stay in force."""
        self.model = replace(self.model, facts=self._providers.facts(self.model.provider, self.model.id, found))

    def learn_window(self, window: int) -> None:
        """The provider has refused a request and named its real window, which beats any other word."""
        facts = self.model.facts
        if window < (facts.max_input or facts.window or window + 1):
            self.model = replace(self.model, facts=replace(facts, window=window, max_input=None))

    def url(self, url: str) -> str:
        """A URL with the provider's query parameters."""
        return f"{url}{'&' if '?' in url else '?'}{self._query}" if self._query else url
