"""One HTTP request and its response, under a time limit, with every failure as one of Segue's errors."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from segue.calls.attempt import ActiveAttempt
from segue.calls.privacy import scrub_error
from segue.core.errors import Error, ProviderError, ServerError, StreamError
from segue.core.records import Attempt
from segue.routing.targets import Target
from segue.transport.http import CONNECTION_ERRORS, ConnectionPools, Response, to_network_error
from segue.transport.watchdog import Watchdog
from segue.wire.errors import classify_error
from segue.wire.rate_headers import read_pause
from segue.wire.sse import MAX_EVENT, ResponseTooLargeError

T = TypeVar("T")

MALFORMED_DATA_ERRORS = (msgspec.DecodeError, RecursionError, AttributeError, LookupError, TypeError, ValueError)
"""What code raises when it reads JSON of a shape that it did not expect."""
_BYTES_PER_TOKEN = 4


async def exchange(
    attempt: ActiveAttempt,
    url: str,
    body: bytes | None,
    read: Callable[[Response, Watchdog], Awaitable[T]],
    *,
    headers: Mapping[str, str] | None = None,
    readable_status: int | None = None,
) -> T:
    """Send a request to the attempt's target, and return what `read` makes of a successful response.

    Args:
        attempt: The attempt, which gives the target and the time limit.
        url: The address.
        body: What to POST, or None for a GET.
        read: Reads the response. It may move the watchdog's time limit as output comes.
        headers: Headers beside the target's own.
        readable_status: An error status whose response goes to `read` too.

    Raises:
        ProviderError: The provider refused, could not be reached, was too slow, or sent something unreadable.
    """
    target = attempt.target
    endpoint = target.endpoint
    connection = replace(endpoint.connection, reuse=False) if attempt.needs_new_connection else endpoint.connection
    full_url = endpoint.add_query(url)
    watchdog = Watchdog(attempt.timeout)
    error: ProviderError
    try:
        with watchdog:
            own_headers = await endpoint.sign_headers(full_url, body) if endpoint.signs_in else endpoint.headers
            all_headers = {**headers, **own_headers} if headers else own_headers
            response = await attempt.pools.send(connection, full_url, all_headers, body)
            try:
                if response.status >= 300 and response.status != readable_status:
                    content = await read_body(response, watchdog)
                    raise classify_error(response.status, content, target.provider.errors, response.headers)
                attempt.pause = read_pause(response.headers, len(body or b"") // _BYTES_PER_TOKEN)
                return await read(response, watchdog)
            finally:
                response.release()  # This closes the connection, unless the body was read to its end.
    except TimeoutError:
        error = StreamError(f"No output came for {watchdog.seconds:.3g} s")
        error.stalled = True
    except CONNECTION_ERRORS as problem:
        error = to_network_error(problem, connection, url)
        error.unreachable = False  # `pools.send` reports a failure to connect itself, so this came later.
    except Error:
        raise
    except MALFORMED_DATA_ERRORS as problem:
        error = ServerError(f"The response is not valid {target.format.name}: {type(problem).__name__}: {problem}")
    raise error  # Outside the handlers, because aiohttp's exceptions hold the request's headers, and so a key.


async def fetch(pools: ConnectionPools, target: Target, url: str, body: bytes | None = None) -> bytes:
    """Ask a target something that is not a model call, such as its list of models: once, briefly and with no record."""
    attempt = ActiveAttempt(target, pools, Attempt(time=0, model=target.name), {}, target.timeouts.connect)
    try:
        return await exchange(attempt, url, body, read_body)
    except ProviderError as error:
        scrub_error(error, target.endpoint.secrets, ())
        raise


async def read_body(response: Response, watchdog: Watchdog) -> bytes:
    """Read all of a response's body, unless it is past the size limit. Once it is there, the time limit ends."""
    announced = response.content_length or 0
    chunks: list[bytes] = []
    received = 0
    while max(announced, received) <= MAX_EVENT:
        if response.content.at_eof():
            watchdog.pause()
            return b"".join(chunks)
        chunk = await response.content.readany()
        chunks.append(chunk)
        received += len(chunk)
    raise ResponseTooLargeError(f"The response is larger than {MAX_EVENT >> 20} MB")
