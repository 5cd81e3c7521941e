"""Where one instance's requests go, and the credentials that they carry."""

import hashlib
import os
import re
from urllib.parse import urlencode, urlsplit

from segue.config import Config, expand_variables
from segue.config.settings import Instance, Provider
from segue.core.errors import ConfigError
from segue.core.secret import Secret
from segue.transport.http import ConnectionSettings
from segue.transport.proxies import choose_proxy
from segue.transport.signin import create_sign_in
from segue.wire import Format

NO_KEY = "no-key"
_FINGERPRINT_LENGTH = 8
_TOKEN_HEADER = re.compile("authorization|token")


class Endpoint:
    """The address, headers and connection settings of one instance. They are empty until `resolve` has succeeded."""

    def __init__(
        self, instance: Instance, provider: Provider, format: Format, config: Config, connect_timeout: float
    ) -> None:
        self._instance = instance
        self._provider = provider
        self._provider_name = instance.model.partition("/")[0]
        self._format = format
        self._config = config
        self._connect_timeout = connect_timeout
        self._query = urlencode(provider.query)
        self._sign_in = create_sign_in(format.cloud, self._provider_name, provider, config)
        self._tokens: list[str] = []

        self.base_url = ""
        self.headers: dict[str, str] = {}
        self.connection = ConnectionSettings()
        self.secrets: list[str] = []
        """Whatever must be removed from an error before it is shown."""
        self.signs_in = False
        """Whether it has no key, so that each request needs `sign_headers`."""
        self.fingerprint = NO_KEY
        """A short digest that tells one key from another."""

    def resolve(self) -> None:
        """Work out the address and the headers from the config and the environment.

        Raises:
            ConfigError: A setting is missing or malformed.
        """
        key = self._find_key()
        given = self._instance.base_url or self._provider.base_url
        address = expand_variables(given, f"providers.{self._provider_name}.base_url").strip().rstrip("/")
        if self._sign_in:
            address = self._sign_in.resolve_base_url(address)
        self.point_at(address, key)

    def point_at(self, base_url: str, key: str) -> None:
        """Send requests to this address, with this key."""
        name = self._provider_name
        if not _is_http_url(base_url):
            raise ConfigError(f"providers.{name}.base_url must look like https://host/path, with no password in it.")
        custom_headers = {
            header: expand_variables(value, f"providers.{name}.headers.{header}")
            for header, value in self._provider.headers.items()
        }
        self.headers = self._build_headers(key, custom_headers)
        self.connection = self._choose_connection(base_url)
        self.secrets = [Secret(key), *map(Secret, custom_headers.values())]
        self.fingerprint = self._compute_fingerprint(key)
        self.base_url = base_url

    async def load_credentials(self) -> None:
        """Look for the cloud's credentials, which may also tell the region or the project."""
        if self._sign_in and self.signs_in:
            await self._sign_in.load()

    async def sign_headers(self, url: str, body: bytes | None) -> dict[str, str]:
        """Make the headers for one request of an endpoint that `signs_in`."""
        assert self._sign_in
        added = await self._sign_in.make_headers(url, self.headers, body)
        lasting_secrets = [secret for secret in self.secrets if secret not in self._tokens]
        self._tokens = [
            Secret(value.removeprefix("Bearer ")) for name, value in added.items() if _TOKEN_HEADER.search(name)
        ]
        self.secrets = lasting_secrets + self._tokens
        return self.headers | {name: Secret(value) for name, value in added.items()}

    def add_query(self, url: str) -> str:
        """Add the provider's query parameters to a URL."""
        if not self._query:
            return url
        separator = "&" if "?" in url else "?"
        return f"{url}{separator}{self._query}"

    def _find_key(self) -> str:
        """Find the key in the config or the environment. Without one, decide whether to sign in instead."""
        provider = self._provider
        name = self._provider_name
        sign_in_is_configured = self._sign_in is not None and self._sign_in.is_configured
        if configured := self._instance.api_key or provider.api_key:
            key = expand_variables(configured, f"The api_key of {self._instance.model}")
        elif sign_in_is_configured:
            key = ""
        else:
            key = next(filter(None, map(os.environ.get, provider.key_env)), "")

        can_sign_in = sign_in_is_configured or (self._sign_in is not None and provider.finds_credentials)
        self.signs_in = can_sign_in and not key
        needs_key = bool(provider.key_env) and not provider.key_optional
        if needs_key and not key and not self.signs_in:
            raise ConfigError(f"No key for {name}. Set {provider.key_env[0]}, or providers.{name}.api_key.")
        if not (key.isascii() and key.strip().isprintable()):
            raise ConfigError(f"The key for {name} holds a line break or a character outside ASCII. Copy it again.")
        return key.strip()

    def _build_headers(self, key: str, custom_headers: dict[str, str]) -> dict[str, str]:
        provider = self._provider
        headers = {"Content-Type": "application/json", "User-Agent": "segue"} | self._format.headers
        for header, value in (("OpenAI-Organization", provider.organization), ("OpenAI-Project", provider.project)):
            if value:
                headers[header] = expand_variables(value, f"providers.{self._provider_name}")
        if key:
            headers |= {provider.key_header: key} if provider.key_header else self._format.auth(key)
        headers |= custom_headers
        if not all(header.isprintable() and value.isprintable() for header, value in headers.items()):
            raise ConfigError(f"A header of providers.{self._provider_name} holds a line break.")
        return {header.lower(): Secret(value) for header, value in headers.items()}

    def _choose_connection(self, base_url: str) -> ConnectionSettings:
        proxy, proxy_source = choose_proxy(base_url, self._provider_name, self._provider, self._config.proxy)
        ca = self._provider.ca or self._config.ca
        return ConnectionSettings(
            proxy,
            proxy_source if proxy else "",
            expand_variables(ca, "ca") if ca else None,
            self._connect_timeout,
            self._provider.keep_alive,
        )

    def _compute_fingerprint(self, key: str) -> str:
        # Stored messages name their account by this digest, so a change here would cost them their signed reasoning.
        identity = self._sign_in.identity if self._sign_in and self.signs_in else key
        if not identity:
            return NO_KEY
        digest = hashlib.sha256(f"{identity} {self._provider.organization or ''}".encode())
        return digest.hexdigest()[:_FINGERPRINT_LENGTH]


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and not parts.username
    except ValueError:
        return False
