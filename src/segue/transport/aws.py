"""AWS credentials and Signature Version 4, through botocore."""

import asyncio
from collections.abc import Mapping
from typing import Any

from segue.core.errors import AuthError, ConfigError
from segue.core.extras import require
from segue.transport.http import parse_url
from segue.transport.signin import SignIn


class Aws(SignIn):
    """Signs each request with the config's key pair, or with what botocore finds."""

    _credentials: Any = None
    _profile_region = ""

    def _region(self) -> str:
        region = self._setting("region", "AWS_REGION", "AWS_DEFAULT_REGION") or self._profile_region
        return self._place("region", region, "AWS_REGION")

    def address(self, base_url: str) -> str:
        return base_url.replace("{region}", self._region()) if "{region}" in base_url else base_url

    async def load(self) -> None:
        if not (self._credentials or self._cloud.token):
            self._credentials = await asyncio.to_thread(self._find)

    def _find(self) -> Any:
        if self._cloud.access_key_id:
            id, secret, token = map(self._setting, ("access_key_id", "secret_access_key", "session_token"))
            if not secret:
                raise ConfigError(f"{self._path}.access_key_id needs secret_access_key beside it.")
            return require("botocore.credentials", "bedrock").Credentials(id, secret, token or None)
        sessions = require("botocore.session", "bedrock")
        try:
            session = sessions.Session(profile=self._setting("profile") or None)
            self._profile_region = session.get_config_variable("region") or ""
            found = session.get_credentials()
        except Exception as problem:  # botocore's errors have no one base class.
            raise ConfigError(f"The AWS credentials for {self._name} cannot be read: {problem}") from None
        if found is None:
            raise ConfigError(f"No credentials for {self._name}. Set AWS_BEARER_TOKEN_BEDROCK, or sign in to AWS.")
        return found

    async def headers(self, url: str, headers: Mapping[str, str], body: bytes | None) -> dict[str, str]:
        if self._cloud.token:
            return await super().headers(url, headers, body)
        await self.load()
        return await asyncio.to_thread(self._sign, url, headers["content-type"], body)

    def _sign(self, url: str, content_type: str, body: bytes | None) -> dict[str, str]:
        try:
            credentials = self._credentials.get_frozen_credentials()  # This renews those that are about to expire.
        except Exception as problem:
            raise AuthError(f"The AWS credentials cannot be renewed: {problem}") from None
        # The path is signed as it is sent, and aiohttp undoes some of its quoting.
        method, sent, signed = "GET" if body is None else "POST", str(parse_url(url)), {"content-type": content_type}
        request = require("botocore.awsrequest", "bedrock").AWSRequest(method, sent, signed, body)
        require("botocore.auth", "bedrock").SigV4Auth(credentials, "bedrock", self._region()).add_auth(request)
        return {name.lower(): value for name, value in request.headers.items() if name not in signed}
