"""Connection pools, and network failures as Segue's errors."""

import functools
import io
import os
import ssl
from collections.abc import Mapping
from typing import Any

import aiohttp
from msgspec import Struct
from yarl import URL

from segue.core.bridge import PerLoop
from segue.core.errors import ConfigError, NetworkError
from segue.core.extras import require
from segue.core.secret import Secret, redact

Response = aiohttp.ClientResponse
CONNECTION_ERRORS = (aiohttp.ClientError, OSError)
"""What reading a response raises when its connection fails."""

_IN_ONE_WRITE = 1 << 20
"""A larger body goes in pieces. aiohttp would copy it twice, and warn."""

# glibc maps fresh pages for each block larger than any that has been freed. asyncio reads into 256 KB and then shrinks
# it, as msgspec does with a body, so every read would pay for that. Freeing one larger block ends it.
bytes(2 << 20)

parse_url = functools.lru_cache(maxsize=1024)(URL)


class ConnectionSettings(Struct, frozen=True):
    """How connections are made. Targets with equal links share a pool."""

    proxy: Secret | None = None
    proxy_source: str = ""
    ca: str | None = None
    connect: float = 10
    reuse: bool = True


@functools.cache
def tls_context(ca: str | None, _variables: tuple[str | None, ...]) -> ssl.SSLContext:
    """The one TLS setup. OpenSSL's defaults, which follow SSL_CERT_FILE and SSL_CERT_DIR, are always trusted."""
    if ca == "system":
        return require("truststore", "truststore").SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # type: ignore[no-any-return]
    context = ssl.create_default_context()
    if ca:
        path = os.path.expanduser(ca)
        try:
            context.load_verify_locations(**{"capath" if os.path.isdir(path) else "cafile": path})
        except OSError as problem:
            raise ConfigError(f"Cannot load the certificate authority {ca}: {problem.strerror}.") from None
    return context


def _session(link: ConnectionSettings, secure: bool) -> aiohttp.ClientSession:
    options: dict[str, Any] = {"limit": 0, "force_close": not link.reuse}
    if secure:
        options["ssl"] = tls_context(link.ca, tuple(map(os.environ.get, ("SSL_CERT_FILE", "SSL_CERT_DIR"))))
    proxy = link.proxy and str(link.proxy)
    connector: aiohttp.TCPConnector
    try:
        if proxy and proxy.startswith("socks"):
            from aiohttp_socks import ProxyConnector

            # The proxy resolves names: where one is needed, local DNS is often not to be trusted.
            connector, proxy = ProxyConnector.from_url(proxy, rdns=True, **options), None
        else:
            connector = aiohttp.TCPConnector(**options)
    except ValueError:
        raise ConfigError(
            f"The proxy {redact(str(link.proxy))} (from {link.proxy_source}) needs a host and a port."
        ) from None
    timeout = aiohttp.ClientTimeout(total=None, connect=link.connect)
    return aiohttp.ClientSession(connector=connector, proxy=proxy, timeout=timeout, cookie_jar=aiohttp.DummyCookieJar())


async def _close(sessions: dict[tuple[ConnectionSettings, bool], aiohttp.ClientSession]) -> None:
    for session in sessions.values():
        await session.close()


class ConnectionPools:
    """One client's connections: a pool for each link on each event loop."""

    def __init__(self) -> None:
        self._sessions: PerLoop[dict[tuple[ConnectionSettings, bool], aiohttp.ClientSession]] = PerLoop(dict, _close)

    async def send(
        self, link: ConnectionSettings, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        """POST a body, or GET without one. Redirects are not followed, as they would carry the key elsewhere."""
        sessions, key = await self._sessions.get(), (link, url.startswith("https"))
        session = sessions.get(key) or sessions.setdefault(key, _session(*key))
        try:
            method = "GET" if body is None else "POST"
            data = io.BytesIO(body) if body and len(body) > _IN_ONE_WRITE else body
            return await session.request(method, parse_url(url), data=data, headers=headers, allow_redirects=False)
        except Exception as problem:
            # A SOCKS proxy's errors share no base class with aiohttp's.
            if not (isinstance(problem, CONNECTION_ERRORS) or link.proxy):
                raise
            error = to_network_error(problem, link, url)
        raise error  # Outside the handler, because aiohttp's exception holds the request's headers.

    async def close(self) -> None:
        await self._sessions.close()


def to_network_error(problem: Exception, link: ConnectionSettings, url: str) -> NetworkError:
    """A network failure in words that name the address and the proxy."""
    via = f" through the proxy {link.proxy} (from {link.proxy_source})" if link.proxy else ""
    said = problem.message if isinstance(problem, aiohttp.ClientResponseError) else str(problem)
    dropped = (
        aiohttp.ServerDisconnectedError | aiohttp.ClientPayloadError | aiohttp.ClientOSError | ConnectionResetError
    )
    connected = isinstance(problem, dropped) and not isinstance(problem, aiohttp.ClientConnectorError)
    verb = "Lost the connection to" if connected else "Cannot reach"
    error = NetworkError(redact(f"{verb} {parse_url(url).origin()}{via}: {said or type(problem).__name__}"))
    error.unreachable = not connected
    return error
