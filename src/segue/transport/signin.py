"""Signing in with something that expires, in place of a key."""

import asyncio
import inspect
import os
import pkgutil
import re
from collections.abc import Mapping

from segue.config import Config, expand_variables
from segue.config.settings import Provider
from segue.core.errors import AuthError, ConfigError


class SignIn:
    """A token from the user's function. The clouds add their own credentials, and their own addresses."""

    def __init__(self, name: str, provider: Provider, config: Config) -> None:
        self._name, self._provider, self._config, self._cloud = name, provider, config, provider.cloud
        self._path = f"providers.{name}.cloud"

    @property
    def explicit(self) -> bool:
        """The config says how to sign in, which beats a key in the environment."""
        cloud = self._cloud
        return bool(cloud.token or cloud.profile or cloud.access_key_id or cloud.credentials)

    @property
    def identity(self) -> str:
        """What tells one account from another, as far as the settings show it."""
        cloud = self._cloud
        return f"{self._name} {cloud.profile} {cloud.access_key_id} {cloud.project}"

    def address(self, base_url: str) -> str:
        """The base URL with the account's place in it."""
        return base_url

    async def load(self) -> None:
        """Find the credentials, and with them the settings that were left out."""

    async def headers(self, url: str, headers: Mapping[str, str], body: bytes | None) -> dict[str, str]:
        """The headers to add to one request. The function is asked each time, so caching is its own affair."""
        function = self._cloud.token
        try:
            function = pkgutil.resolve_name(function) if isinstance(function, str) else function
        except (ImportError, AttributeError, ValueError):
            function = None  # Not quoted, as it may be a token.
        if not callable(function):
            raise ConfigError(f"{self._path}.token must be a function, or its `module:name`. A key goes in api_key.")
        try:
            token = await asyncio.to_thread(function)
            token = await token if inspect.isawaitable(token) else token
        except Exception as problem:
            raise AuthError(f"{self._path}.token failed with {type(problem).__name__}: {problem}") from None
        if not (isinstance(token, str) and re.fullmatch("[!-~]+", token.strip())):
            raise ConfigError(f"{self._path}.token must return the token as a string of printable ASCII.")
        return {"authorization": f"Bearer {token.strip()}"}

    def _setting(self, name: str, *variables: str) -> str:
        """A setting, else the first of the variables that is set."""
        if given := getattr(self._cloud, name):
            return expand_variables(given, f"{self._path}.{name}")
        return next(filter(None, map(os.environ.get, variables)), "").strip()

    def _place(self, name: str, value: str, variable: str) -> str:
        """A region or a project, which becomes part of an address."""
        if not value:
            raise ConfigError(f"No {name} for {self._name}. Set {variable}, or {self._path}.{name}.")
        if not re.fullmatch(r"[\w.:-]+" if name == "project" else r"[\w-]+", value, re.A):
            raise ConfigError(f"{value!r} is not a {name}. Check {self._path}.{name} and {variable}.")
        return value


def sign_in_for(cloud: str | None, name: str, provider: Provider, config: Config) -> SignIn | None:
    """The sign-in for a format's cloud, else for a token function if there is one."""
    if cloud == "aws":
        from segue.transport.aws import Aws

        return Aws(name, provider, config)
    if cloud == "google":
        from segue.transport.google import Google

        return Google(name, provider, config)
    return SignIn(name, provider, config) if provider.cloud.token else None
