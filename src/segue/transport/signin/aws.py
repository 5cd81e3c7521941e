"""Signs in to AWS. botocore finds the credentials, and signs each request with Signature Version 4."""

from collections.abc import Mapping
from typing import Any

from segue.config.settings import Config, Provider
from segue.core.errors import AuthError, ConfigError
from segue.core.extras import require
from segue.core.offload import offload
from segue.transport.http import parse_url
from segue.transport.signin.token_function import SignIn

_EXTRA = "bedrock"
"""The extra of Segue that installs botocore."""

_SERVICE = "bedrock"
"""The service's name in a signature."""


class AwsSignIn(SignIn):
    """Signs each request with the key pair in the config, or else with the credentials that botocore finds."""

    def __init__(self, name: str, provider: Provider, config: Config) -> None:
        super().__init__(name, provider, config)
        self._credentials: Any = None  # botocore's `Credentials`, once they are loaded.
        self._profile_region = ""

    def resolve_base_url(self, base_url: str) -> str:
        """Return the base URL with its `{region}` filled in."""
        if "{region}" not in base_url:
            return base_url
        return base_url.replace("{region}", self._find_region())

    async def load(self) -> None:
        """Find the credentials and the profile's region, unless that is done or a token function is used."""
        if not self._credentials and not self._cloud.token:
            find = self._make_credentials_from_config if self._cloud.access_key_id else self._find_credentials
            self._credentials = await offload(find)

    async def make_headers(self, url: str, headers: Mapping[str, str], body: bytes | None) -> dict[str, str]:
        """Make the headers that carry one request's signature."""
        if self._cloud.token:
            return await super().make_headers(url, headers, body)
        await self.load()
        return await offload(self._sign, url, headers["content-type"], body)

    def _find_region(self) -> str:
        """Find the region in the config, the environment or the AWS profile, in that order."""
        region = self._read_setting("region", "AWS_REGION", "AWS_DEFAULT_REGION") or self._profile_region
        self._check_address_part("region", region, "AWS_REGION")
        return region

    def _make_credentials_from_config(self) -> Any:
        key_id = self._read_setting("access_key_id")
        secret_key = self._read_setting("secret_access_key")
        session_token = self._read_setting("session_token")
        if not secret_key:
            raise ConfigError(f"{self._config_path}.access_key_id needs secret_access_key beside it.")
        return require("botocore.credentials", _EXTRA).Credentials(key_id, secret_key, session_token or None)

    def _find_credentials(self) -> Any:
        """Have botocore search its usual places for credentials, and note the profile's region. This blocks."""
        botocore_session = require("botocore.session", _EXTRA)
        try:
            session = botocore_session.Session(profile=self._read_setting("profile") or None)
            self._profile_region = session.get_config_variable("region") or ""
            credentials = session.get_credentials()
        except Exception as error:  # botocore's errors have no common base class.
            raise ConfigError(f"The AWS credentials for {self._provider_name} cannot be read: {error}") from None
        if credentials is None:
            raise ConfigError(
                f"No credentials for {self._provider_name}. Set AWS_BEARER_TOKEN_BEDROCK, or sign in to AWS."
            )
        return credentials

    def _sign(self, url: str, content_type: str, body: bytes | None) -> dict[str, str]:
        """Sign a request, and return the headers that the signature adds. This blocks."""
        try:
            credentials = self._credentials.get_frozen_credentials()  # This renews them if they are about to expire.
        except Exception as error:
            raise AuthError(f"The AWS credentials cannot be renewed: {error}") from None
        method = "GET" if body is None else "POST"
        # The signature must cover the path exactly as it is sent, and aiohttp undoes some of a path's quoting.
        url_as_sent = str(parse_url(url))
        signed_headers = {"content-type": content_type}
        request = require("botocore.awsrequest", _EXTRA).AWSRequest(method, url_as_sent, signed_headers, body)
        signer = require("botocore.auth", _EXTRA).SigV4Auth(credentials, _SERVICE, self._find_region())
        signer.add_auth(request)
        return {name.lower(): value for name, value in request.headers.items() if name not in signed_headers}
