"""The sign-in that works for any provider: a bearer token from the user's own function."""

import inspect
import os
import pkgutil
import re
from collections.abc import Callable, Mapping

from segue.config import Config, expand_variables
from segue.config.settings import Provider
from segue.core.errors import AuthError, ConfigError
from segue.core.offload import offload

_PRINTABLE_ASCII = "[!-~]+"
_PROJECT_PATTERN = r"[\w.:-]+"
_REGION_PATTERN = r"[\w-]+"


class SignIn:
    """Signs in with a token from the function in `cloud.token`.

    Each cloud's subclass adds that cloud's own credentials and addresses. A token function still overrides them.
    """

    def __init__(self, name: str, provider: Provider, config: Config) -> None:
        self._provider_name = name
        self._provider = provider
        self._config = config
        self._cloud = provider.cloud
        self._config_path = f"providers.{name}.cloud"

    @property
    def is_configured(self) -> bool:
        """Whether the config says how to sign in. If it does, a key in the environment is not used."""
        cloud = self._cloud
        return bool(cloud.token or cloud.profile or cloud.access_key_id or cloud.credentials)

    @property
    def identity(self) -> str:
        """A text that differs between accounts, as far as the settings can tell them apart."""
        cloud = self._cloud
        return f"{self._provider_name} {cloud.profile} {cloud.access_key_id} {cloud.project}"

    def resolve_base_url(self, base_url: str) -> str:
        """Return the base URL with the account's region or project in it, if the cloud needs them there."""
        return base_url

    async def load(self) -> None:
        """Find the credentials, which may also supply settings that were left out. A token function needs none."""

    async def make_headers(self, url: str, headers: Mapping[str, str], body: bytes | None) -> dict[str, str]:
        """Make the headers to add to one request.

        The token function is called for every request, so it must do its own caching.

        Raises:
            ConfigError: The setting is not a function, or the function returned something other than a token.
            AuthError: The function raised an exception.
        """
        function = self._resolve_token_function()
        try:
            token = await offload(function)
            if inspect.isawaitable(token):
                token = await token
        except Exception as error:
            raise AuthError(f"{self._config_path}.token failed with {type(error).__name__}: {error}") from None
        if not isinstance(token, str) or not re.fullmatch(_PRINTABLE_ASCII, token.strip()):
            raise ConfigError(f"{self._config_path}.token must return the token as a string of printable ASCII.")
        return {"authorization": f"Bearer {token.strip()}"}

    def _resolve_token_function(self) -> Callable[[], object]:
        """Return the token function. If it is given as `module:name`, import it."""
        function: object = self._cloud.token
        if isinstance(function, str):
            try:
                function = pkgutil.resolve_name(function)
            except (ImportError, AttributeError, ValueError):
                function = None  # The error is not shown, because the user may have put the token itself here.
        if not callable(function):
            raise ConfigError(
                f"{self._config_path}.token must be a function, or its `module:name`. A key goes in api_key."
            )
        return function

    def _read_setting(self, name: str, *variables: str) -> str:
        """Read a `cloud` setting, or else the first of the environment variables that is set, or else return ""."""
        if value := getattr(self._cloud, name):
            return expand_variables(value, f"{self._config_path}.{name}")
        for variable in variables:
            if value := os.environ.get(variable):
                return value.strip()
        return ""

    def _check_address_part(self, name: str, value: str, variable: str) -> None:
        """Check that a region, location or project is known, and that it is safe to put in a URL.

        Args:
            name: The name of the `cloud` setting.
            value: The value that was found for it.
            variable: The environment variable that can also set it, for the error.
        """
        if not value:
            raise ConfigError(f"No {name} for {self._provider_name}. Set {variable}, or {self._config_path}.{name}.")
        pattern = _PROJECT_PATTERN if name == "project" else _REGION_PATTERN
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ConfigError(f"{value!r} is not a {name}. Check {self._config_path}.{name} and {variable}.")
