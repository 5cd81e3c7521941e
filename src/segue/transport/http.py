"""Sends HTTP requests over pooled connections, and turns network failures into Segue's errors."""

import functools
from collections.abc import Mapping
from typing import Any

import aiohttp
from msgspec import Struct
from yarl import URL

from segue.core.errors import ConfigError, NetworkError
from segue.core.per_loop import PerLoop
from segue.core.secret import Secret, redact
from segue.transport.large_body import LargeBody
from segue.transport.tls import get_tls_context

Response = aiohttp.ClientResponse

CONNECTION_ERRORS = (aiohttp.ClientError, OSError)
"""The exceptions that reading a response raises when its connection fails."""

_DROPPED_CONNECTION_ERRORS = (
    aiohttp.ServerDisconnectedError,
    aiohttp.ClientPayloadError,
    aiohttp.ClientOSError,
    ConnectionResetError,
)

_MAX_BYTES_IN_ONE_WRITE = 1 << 20
"""A larger body is sent as a `LargeBody`."""

_MAX_CACHED_URLS = 1024

_MALLOC_WARM_UP_BYTES = 2 << 20

# glibc asks the kernel for fresh pages for every block that is larger than any it has freed so far. asyncio reads into
# a block of 256 KB and then shrinks it, and msgspec does the same with a body, so every read would pay for fresh pages.
# Allocating and freeing one larger block, here, ends that for the whole process.
bytes(_MALLOC_WARM_UP_BYTES)

parse_url = functools.lru_cache(maxsize=_MAX_CACHED_URLS)(URL)
"""Parses a URL, and remembers the recent ones. A `URL` keeps the parts that aiohttp asks it for in each request."""


class ConnectionSettings(Struct, frozen=True):
    """How connections are made. Requests with equal settings share a pool."""

    proxy: Secret | None = None
    """The proxy's URL, or None to connect directly."""
    proxy_source: str = ""
    """The setting or variable that chose the proxy, for errors."""
    ca: str | None = None
    """More certificate authorities to trust. See `get_tls_context`."""
    connect: float = 10
    """The most seconds to wait for a connection."""
    reuse: bool = True
    """Whether a connection is kept open for later requests."""


_Pools = dict[tuple[ConnectionSettings, bool], aiohttp.ClientSession]
"""The pools of one event loop, by their settings and by whether they use TLS."""


class ConnectionPools:
    """One client's connections. Each event loop has its own pool for each `ConnectionSettings`."""

    def __init__(self) -> None:
        self._pools: PerLoop[_Pools] = PerLoop(dict, _close_pools)

    async def send(
        self, settings: ConnectionSettings, url: str, headers: Mapping[str, str], body: bytes | None
    ) -> Response:
        """Send a POST with the body, or a GET if there is none, and return once the response's headers have come.

        Redirects are not followed, because they would carry the key to another address.

        Raises:
            NetworkError: The server cannot be reached, or the connection was lost.
            ConfigError: The proxy or the certificate authority is wrong.
        """
        pools = await self._pools.get()
        uses_tls = url.startswith("https")
        pool = pools.get((settings, uses_tls))
        if pool is None:
            pool = _create_pool(settings, uses_tls)
            pools[settings, uses_tls] = pool

        method = "GET" if body is None else "POST"
        data: bytes | LargeBody | None = body
        if body is not None and len(body) > _MAX_BYTES_IN_ONE_WRITE:
            data = LargeBody(body)
        try:
            return await pool.request(method, parse_url(url), data=data, headers=headers, allow_redirects=False)
        except Exception as cause:
            # A SOCKS proxy's errors share no base class with aiohttp's, so with a proxy every exception counts.
            if not isinstance(cause, CONNECTION_ERRORS) and not settings.proxy:
                raise
            error = to_network_error(cause, settings, url)
        # Raised outside the handler, so that it does not carry aiohttp's exception, which holds the request's headers.
        raise error

    async def close(self) -> None:
        """Close every pool. A later request opens a new one."""
        await self._pools.close()


def to_network_error(cause: Exception, settings: ConnectionSettings, url: str) -> NetworkError:
    """Make a `NetworkError` for a failed connection. Its message names the server and the proxy, without secrets."""
    # A failure to connect is a kind of `ClientOSError` too.
    failed_to_connect = isinstance(cause, aiohttp.ClientConnectorError)
    was_connected = isinstance(cause, _DROPPED_CONNECTION_ERRORS) and not failed_to_connect

    summary = "Lost the connection to" if was_connected else "Cannot reach"
    via_proxy = f" through the proxy {settings.proxy} (from {settings.proxy_source})" if settings.proxy else ""
    detail = cause.message if isinstance(cause, aiohttp.ClientResponseError) else str(cause)
    error = NetworkError(redact(f"{summary} {parse_url(url).origin()}{via_proxy}: {detail or type(cause).__name__}"))
    error.unreachable = not was_connected
    return error


def _create_pool(settings: ConnectionSettings, uses_tls: bool) -> aiohttp.ClientSession:
    """Create a pool of any number of connections. It limits the time to connect, and `Watchdog` limits the rest."""
    options: dict[str, Any] = {"limit": 0, "force_close": not settings.reuse}
    if uses_tls:
        options["ssl"] = get_tls_context(settings.ca)

    proxy = str(settings.proxy) if settings.proxy else None
    if proxy and proxy.startswith("socks"):
        connector = _create_socks_connector(proxy, settings.proxy_source, options)
        http_proxy = None
    else:
        connector = aiohttp.TCPConnector(**options)
        http_proxy = proxy
    timeout = aiohttp.ClientTimeout(total=None, connect=settings.connect)
    no_cookies = aiohttp.DummyCookieJar()
    return aiohttp.ClientSession(connector=connector, proxy=http_proxy, timeout=timeout, cookie_jar=no_cookies)


def _create_socks_connector(proxy: str, proxy_source: str, options: dict[str, Any]) -> aiohttp.TCPConnector:
    from aiohttp_socks import ProxyConnector  # Imported late, to keep start-up short.

    try:
        # `rdns` has the proxy resolve names. Where a proxy is needed, the local DNS often cannot be trusted.
        return ProxyConnector.from_url(proxy, rdns=True, **options)
    except ValueError:
        raise ConfigError(f"The proxy {redact(proxy)} (from {proxy_source}) needs a host and a port.") from None


async def _close_pools(pools: _Pools) -> None:
    for pool in pools.values():
        await pool.close()
