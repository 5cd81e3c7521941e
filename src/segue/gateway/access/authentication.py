"""Finding out which key a request comes with."""

import base64
import contextlib
from http import HTTPStatus

from segue.gateway.access.key_cache import KeyCache
from segue.gateway.access.origins import require_local_caller, require_same_origin
from segue.gateway.errors import HttpError
from segue.gateway.exchange import HttpExchange
from segue.gateway.keys import Key, Keys, hash_secret

LOCAL_CALLER = Key(name="", admin=True)
"""Stands for the caller of a gateway that has no keys."""
ANONYMOUS = Key(name="")
"""Stands for the caller of an endpoint that is open to anyone."""


class Authenticator:
    """Checks callers against the keys in the store. A gateway without keys serves this machine only."""

    def __init__(self, keys: Keys) -> None:
        self._keys = keys
        self._key_by_digest = KeyCache(keys.find)
        self._any_key_exists = KeyCache(self._read_any_key_exists)
        self._requires_keys = False
        """A key has been seen in the store. Keys are never deleted, so this never becomes false again."""

    async def identify(self, exchange: HttpExchange, accepts_key_in_query: bool = False) -> Key:
        """Return the caller's key. Gemini's callers may put its secret in the URL's query.

        Raises:
            HttpError: The key is missing, unknown or revoked, or it cannot be checked.
        """
        if not self._requires_keys and await self._any_key_exists.get(""):
            self._requires_keys = True
        if not self._requires_keys:
            require_local_caller(exchange)
            return LOCAL_CALLER

        secret = _find_secret_in_headers(exchange)
        if not secret and accepts_key_in_query:
            secret = exchange.get_query_parameter("key")
        if not secret:
            raise _make_key_error("is missing")
        key = await self._key_by_digest.get(hash_secret(secret))
        if key is None:
            raise _make_key_error("is not known")
        if key.revoked:
            raise _make_key_error("has been revoked")
        return key

    async def _read_any_key_exists(self, _: str) -> bool:
        return bool(await self._keys.all())


def _find_secret_in_headers(exchange: HttpExchange) -> str:
    """Return the secret from the header that OpenAI's, Anthropic's or Google's SDK uses, or that a browser does."""
    scheme, _, credentials = exchange.get_header(b"authorization").partition(" ")
    if scheme.lower() == "basic":
        require_same_origin(exchange)  # A browser adds this header to the requests of any site.
        with contextlib.suppress(ValueError):
            user, _, password = base64.b64decode(credentials).decode().partition(":")
            return password or user
    return credentials.strip() or exchange.get_header(b"x-api-key") or exchange.get_header(b"x-goog-api-key")


def _make_key_error(problem: str) -> HttpError:
    message = f"The gateway's key {problem}. Its operator makes keys with `segue keys create`."
    return HttpError(HTTPStatus.UNAUTHORIZED, "key", message)
