"""One request and its response, under the clocks."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from segue.calls.attempts import ActiveAttempt
from segue.core.errors import Error, ProviderError, ServerError, StreamError
from segue.core.events import Event
from segue.transport.http import CONNECTION_ERRORS, ConnectionPools, Response, to_network_error
from segue.transport.watchdog import Watchdog
from segue.wire import ReplyBuilder
from segue.wire.errors import classify_error
from segue.wire.rate_headers import read_pause
from segue.wire.sse import MAX_EVENT, ResponseTooLargeError

T = TypeVar("T")

MAX_STREAM = 256 << 20
"""Bytes in one stream. The longest answers, framed token by token, take some 50 MB."""
_AFTER_END = 5.0
"""Seconds to wait, once a stream is complete, for its usage and its proper end."""
MALFORMED = (msgspec.DecodeError, RecursionError, AttributeError, LookupError, TypeError, ValueError)


async def exchange(
    pools: ConnectionPools,
    attempt: ActiveAttempt,
    url: str,
    body: bytes | None,
    read: Callable[[Response, Watchdog], Awaitable[T]],
    also: int = 0,
) -> T:
    """Send a request, and have `read` take a successful response, or one of the status `also`.

    Whatever goes wrong becomes a `ProviderError`.
    """
    target, watchdog = attempt.target, Watchdog(attempt.seconds)
    link = replace(target.link, reuse=False) if attempt.fresh else target.link
    error: ProviderError
    try:
        with watchdog:
            headers = await target.signed(url, body) if target.signs_in else target.headers
            response = await pools.send(link, target.url(url), attempt.headers | headers, body)
            try:
                if response.status >= 300 and response.status != also:
                    raise classify_error(
                        response.status, await whole(response), target.provider.errors, response.headers
                    )
                attempt.pause = read_pause(response.headers, len(body or b"") // 4)
                return await read(response, watchdog)
            finally:
                response.release()  # This closes the connection unless the body was read to its end.
    except TimeoutError:
        error = StreamError(f"No output came for {watchdog.seconds:.3g} s")
        error.stalled = True
    except CONNECTION_ERRORS as problem:
        error = to_network_error(problem, link, url)
        error.unreachable = False
    except Error:
        raise
    except MALFORMED as problem:
        error = ServerError(f"The response is not valid {target.format.name}: {type(problem).__name__}: {problem}")
    raise error


async def whole(response: Response, _: Watchdog | None = None) -> bytes:
    """All of a body."""
    pieces: list[bytes] = []
    size, total, content = response.content_length or 0, 0, response.content
    while max(size, total) <= MAX_EVENT:
        if content.at_eof():
            return b"".join(pieces)
        pieces.append(data := await content.readany())
        total += len(data)
    raise ResponseTooLargeError(f"The response is larger than {MAX_EVENT >> 20} MB")


class Reader:
    """Reads a model's response, streamed or whole, into a draft, and passes on its events."""

    def __init__(
        self,
        attempt: ActiveAttempt,
        draft: ReplyBuilder,
        stream: bool,
        emit: Callable[[list[Event]], Awaitable[None]] | None,
    ):
        self._attempt, self._draft, self._stream, self._emit = attempt, draft, stream, emit

    async def __call__(self, response: Response, watchdog: Watchdog) -> None:
        draft, target = self._draft, self._attempt.target
        decoder, kind = target.format.decoder(draft), response.headers.get("content-type", "")
        # Servers answer a request for a stream with plain JSON, an error above all, and the other way round.
        if "event-stream" not in kind and not (self._stream and "application/json" not in kind):
            decoder.whole(await whole(response))
            return self._began()
        feed, read, content = target.format.framer().feed, decoder.event, response.content
        emit, stall, size, progress, ended = self._emit, target.timeouts.stall, 0, draft.progress, False
        while True:
            try:
                data = await content.readany()
            except CONNECTION_ERRORS:
                if draft.stop is None:
                    raise
                return None
            if (size := size + len(data)) > MAX_STREAM:
                raise ResponseTooLargeError(f"The stream is larger than {MAX_STREAM >> 20} MB")
            try:
                for event in feed(data):
                    read(event)
            except msgspec.DecodeError:
                if data:  # At the end of the body, it is only the event in which the stream was cut.
                    raise
            finally:
                if draft.events or draft.progress != progress:
                    events, draft.events, progress = draft.events, [], draft.progress
                    if self._attempt.record.first_output is None:
                        self._attempt.on_output()
                    if emit and events:
                        watchdog.pause()
                        await emit(events)
                    watchdog.allow(stall)
            if not data:
                break
            if draft.stop is not None and not ended:
                ended = True
                watchdog.allow(min(_AFTER_END, stall))
        if draft.stop is None:
            raise StreamError("The stream ended before the reply was complete" if size else "The stream was empty")
        return self._began()

    def _began(self) -> None:
        if self._attempt.record.first_output is None:
            self._attempt.on_output()
