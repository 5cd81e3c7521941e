"""Signs in to Google Cloud. google-auth finds the credentials and renews the access token."""

import asyncio
import os
import re
import threading
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from segue.config import Config, expand_variables
from segue.config.settings import Provider
from segue.core.errors import AuthError, ConfigError, NetworkError, ServerError
from segue.core.extras import require
from segue.core.offload import offload
from segue.transport.http import CONNECTION_ERRORS, ConnectionPools, ConnectionSettings
from segue.transport.proxies import choose_proxy
from segue.transport.signin.token_function import SignIn

_EXTRA = "vertex"
"""The extra of Segue that installs google-auth."""

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]

_GLOBAL_HOST = "aiplatform.googleapis.com"
_HOSTS_BY_LOCATION = {
    "global": _GLOBAL_HOST,
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}
"""The locations that are not a single region. A region's host is its name, a hyphen and the global host."""

_DEFAULT_TIMEOUT_SECONDS = 60
"""The time limit for a request of google-auth's that does not bring its own."""


class GoogleSignIn(SignIn):
    """Keeps an access token, made from the credentials in the config or else from Application Default Credentials."""

    def __init__(self, name: str, provider: Provider, config: Config) -> None:
        super().__init__(name, provider, config)
        self._credentials: Any = None  # google-auth's `Credentials`, once they are loaded.
        self._credentials_project = ""
        self._renewal_lock = threading.Lock()
        self._transport = _AuthTransport(name, provider, config)

    def resolve_base_url(self, base_url: str) -> str:
        """Return the base URL for the account's project and location. A URL that names a project is left as it is."""
        if "/projects/" in base_url:
            return base_url
        location = self._read_setting("location", "GOOGLE_CLOUD_LOCATION") or "global"
        self._check_address_part("location", location, "GOOGLE_CLOUD_LOCATION")
        project = self._read_setting("project", "GOOGLE_CLOUD_PROJECT") or self._credentials_project
        self._check_address_part("project", project, "GOOGLE_CLOUD_PROJECT")

        host = _HOSTS_BY_LOCATION.get(location, f"{location}-{_GLOBAL_HOST}")
        url = base_url.replace(f"//{_GLOBAL_HOST}", f"//{host}")
        url_without_version = re.sub("/v1(beta1)?$", "", url)
        return f"{url_without_version}/v1/projects/{project}/locations/{location}"

    async def load(self) -> None:
        """Find the credentials and their project, unless that is done or a token function is used."""
        if self._credentials or self._cloud.token:
            return
        credentials, project = await offload(self._find_credentials)
        self._credentials_project = project or getattr(credentials, "quota_project_id", None) or ""
        if not self._credentials:  # Another call may have loaded them in the meantime.
            self._credentials = credentials

    async def make_headers(self, url: str, headers: Mapping[str, str], body: bytes | None) -> dict[str, str]:
        """Make the headers that carry the access token, which is renewed first if it needs to be."""
        if self._cloud.token:
            return await super().make_headers(url, headers, body)
        await self.load()
        if not self._credentials.valid:  # `valid` turns false some minutes before the token expires.
            await offload(self._renew_token)
        auth_headers: dict[str, str] = {}
        self._credentials.apply(auth_headers)
        return auth_headers

    def _find_credentials(self) -> tuple[Any, str | None]:
        """Find the credentials, and the project that they name, if any. This blocks."""
        google_auth = require("google.auth", _EXTRA)
        setting = self._cloud.credentials
        is_credentials_object = hasattr(setting, "refresh")
        if is_credentials_object:
            credentials = require("google.auth.credentials", _EXTRA).with_scopes_if_required(setting, _SCOPES)
            return credentials, getattr(setting, "project_id", None)

        # A string that starts with a brace is the content of a key file, which an error must not show as a path.
        is_path = isinstance(setting, str) and not setting.lstrip().startswith("{")
        if setting is not None and not is_path:
            raise ConfigError(
                f"{self._config_path}.credentials must be the path of a key file, or a credentials object."
            )
        try:
            if is_path:
                path = os.path.expanduser(self._read_setting("credentials"))
                credentials, project = google_auth.load_credentials_from_file(path, _SCOPES, request=self._transport)
            else:
                credentials, project = google_auth.default(_SCOPES, self._transport)
        except google_auth.exceptions.GoogleAuthError as error:
            advice = f"Run `gcloud auth application-default login`, or set {self._config_path}.credentials."
            raise ConfigError(f"No credentials for {self._provider_name}: {error.args[0]} {advice}") from None
        return credentials, project

    def _renew_token(self) -> None:
        """Get a new access token, unless another thread has just done so. This blocks."""
        google_errors = require("google.auth.exceptions", _EXTRA)
        try:
            with self._renewal_lock:
                if not self._credentials.valid:
                    self._credentials.refresh(self._transport)
        except google_errors.GoogleAuthError as error:
            message = f"Google gave no access token: {error.args[0]}"
            if isinstance(error, google_errors.TransportError):
                raise NetworkError(message) from None
            if error.retryable:
                raise ServerError(message) from None
            raise AuthError(message) from None


class _AuthResponse(Struct, frozen=True):
    """An HTTP response, with the fields that google-auth reads."""

    status: int
    headers: Mapping[str, str]
    data: bytes


class _AuthTransport:
    """Sends google-auth's requests over Segue's own connections, so that the proxy and `ca` settings apply to them."""

    def __init__(self, provider_name: str, provider: Provider, config: Config) -> None:
        self._provider_name = provider_name
        self._provider = provider
        self._config = config

    def __call__(
        self,
        url: str,
        method: str = "GET",
        body: str | bytes | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float | None = None,
        **_other_options: object,
    ) -> _AuthResponse:
        """Send one request and wait for its response. google-auth calls this in a thread that has no event loop."""
        if isinstance(body, str):
            body = body.encode()
        post_body = None if method == "GET" else (body or b"")
        try:
            sending = self._send(url, headers or {}, post_body)
            return asyncio.run(asyncio.wait_for(sending, timeout or _DEFAULT_TIMEOUT_SECONDS))
        except (NetworkError, *CONNECTION_ERRORS) as error:
            message = error.message if isinstance(error, NetworkError) else type(error).__name__
            raise require("google.auth.exceptions", _EXTRA).TransportError(message) from None

    async def _send(self, url: str, headers: Mapping[str, str], body: bytes | None) -> _AuthResponse:
        settings = self._make_connection_settings(url)
        pools = ConnectionPools()
        try:
            response = await pools.send(settings, url, headers, body)
            return _AuthResponse(response.status, response.headers, await response.read())
        finally:
            await pools.close()

    def _make_connection_settings(self, url: str) -> ConnectionSettings:
        proxy = None
        proxy_source = ""
        # google-auth uses plain HTTP only for this machine's own metadata server, which must be reached directly.
        if url.startswith("https:"):
            proxy, proxy_source = choose_proxy(url, self._provider_name, self._provider, self._config.proxy)
        ca = self._provider.ca or self._config.ca
        if ca:
            ca = expand_variables(ca, "ca")
        return ConnectionSettings(proxy, proxy_source, ca)
