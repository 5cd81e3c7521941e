"""Google Cloud credentials, through google-auth."""

import asyncio
import os
import re
import threading
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from segue.config import expand_variables
from segue.core.errors import AuthError, ConfigError, NetworkError, ServerError
from segue.core.extras import require
from segue.transport.http import CONNECTION_ERRORS, ConnectionPools, ConnectionSettings
from segue.transport.proxies import choose_proxy
from segue.transport.signin import SignIn

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_HOSTS = {
    "global": "aiplatform.googleapis.com",
    "us": "aiplatform.us.rep.googleapis.com",
    "eu": "aiplatform.eu.rep.googleapis.com",
}


class Google(SignIn):
    """Keeps an access token from the config's credentials, or from Application Default Credentials."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._credentials: Any = None
        self._own_project = ""
        self._renewing = threading.Lock()

    def address(self, base_url: str) -> str:
        if "/projects/" in base_url:
            return base_url
        location = self._setting("location", "GOOGLE_CLOUD_LOCATION") or "global"
        location = self._place("location", location, "GOOGLE_CLOUD_LOCATION")
        project = self._setting("project", "GOOGLE_CLOUD_PROJECT") or self._own_project
        project = self._place("project", project, "GOOGLE_CLOUD_PROJECT")
        host = _HOSTS.get(location, f"{location}-{_HOSTS['global']}")
        root = base_url.replace(f"//{_HOSTS['global']}", f"//{host}")
        return f"{re.sub('/v1(beta1)?$', '', root)}/v1/projects/{project}/locations/{location}"

    async def load(self) -> None:
        if not (self._credentials or self._cloud.token):
            found, project = await asyncio.to_thread(self._find)
            self._own_project = project or getattr(found, "quota_project_id", None) or ""
            self._credentials = self._credentials or found

    def _find(self) -> tuple[Any, str | None]:
        auth, given = require("google.auth", "vertex"), self._cloud.credentials
        if hasattr(given, "refresh"):
            scoped = require("google.auth.credentials", "vertex").with_scopes_if_required(given, _SCOPES)
            return scoped, getattr(given, "project_id", None)
        if given is not None and not (isinstance(given, str) and not given.lstrip().startswith("{")):
            raise ConfigError(f"{self._path}.credentials must be the path of a key file, or a credentials object.")
        try:
            if given is None:
                return auth.default(_SCOPES, self._request)  # type: ignore[no-any-return]
            path = os.path.expanduser(self._setting("credentials"))
            return auth.load_credentials_from_file(path, _SCOPES, request=self._request)  # type: ignore[no-any-return]
        except auth.exceptions.GoogleAuthError as problem:
            advice = f"Run `gcloud auth application-default login`, or set {self._path}.credentials."
            raise ConfigError(f"No credentials for {self._name}: {problem.args[0]} {advice}") from None

    async def headers(self, url: str, headers: Mapping[str, str], body: bytes | None) -> dict[str, str]:
        if self._cloud.token:
            return await super().headers(url, headers, body)
        await self.load()
        if not self._credentials.valid:  # That ends some minutes before the token does.
            await asyncio.to_thread(self._renew)
        added: dict[str, str] = {}
        self._credentials.apply(added)
        return added

    def _renew(self) -> None:
        errors = require("google.auth.exceptions", "vertex")
        try:
            with self._renewing:
                if not self._credentials.valid:
                    self._credentials.refresh(self._request)
        except errors.GoogleAuthError as problem:
            lost = isinstance(problem, errors.TransportError)
            kind = NetworkError if lost else ServerError if problem.retryable else AuthError
            raise kind(f"Google gave no access token: {problem.args[0]}") from None

    def _request(self, url: str, method: str = "GET", body: Any = None, headers: Any = None, **options: Any) -> Any:
        """google-auth's transport, on Segue's own connections, so that the proxy and the authorities apply."""
        try:
            data = None if method == "GET" else body.encode() if isinstance(body, str) else body or b""
            return asyncio.run(asyncio.wait_for(self._send(url, headers or {}, data), options.get("timeout") or 60))
        except (NetworkError, *CONNECTION_ERRORS) as problem:
            said = problem.message if isinstance(problem, NetworkError) else type(problem).__name__
            raise require("google.auth.exceptions", "vertex").TransportError(said) from None

    async def _send(self, url: str, headers: Mapping[str, str], body: bytes | None) -> SimpleNamespace:
        provider, config, pools = self._provider, self._config, ConnectionPools()
        # Plain HTTP is only ever the machine's own metadata server.
        proxy, source = choose_proxy(url, self._name, provider, config.proxy) if url[:6] == "https:" else (None, "")
        ca = provider.ca or config.ca
        try:
            response = await pools.send(
                ConnectionSettings(proxy, source, ca and expand_variables(ca, "ca")), url, headers, body
            )
            return SimpleNamespace(status=response.status, headers=response.headers, data=await response.read())
        finally:
            await pools.close()
