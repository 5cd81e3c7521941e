"""One HTTP request and its response, over ASGI."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import parse_qsl

from starlette.types import Message, Receive, Scope, Send

from segue.core.json import dumps
from segue.core.offload import MANY_BYTES, offload_if
from segue.gateway.errors import HttpError

T = TypeVar("T")
Headers = Sequence[tuple[bytes, bytes]]

MEGABYTE = 1 << 20
_UPLOAD_TIMEOUT = 60
"""The seconds for which a caller may pause in the middle of its body."""


class CallerDisconnected(Exception):
    """The caller has closed the connection, so there is nobody to answer."""


class HttpExchange:
    """Reads one request and sends its response."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.scope = scope
        self.receive = receive
        self.send = send
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self.bytes_received = 0
        """How much of the request's body has been read."""
        self.has_started = False
        """The status has been sent, so an error can no longer change it."""
        self.end_stream_with_error: Callable[[HttpError], Awaitable[None]] | None = None
        """A streamed response sets this, so that a later error can be sent as its last event."""
        self._working_task: asyncio.Task[Any] | None = None
        self._is_abandoned = False

    def get_header(self, name: bytes) -> str:
        """Return a header of the request, or an empty string. `name` is in lower case."""
        return self.headers.get(name, b"").decode(errors="replace")

    def get_query_parameter(self, name: str) -> str:
        """Return a parameter of the URL's query, or an empty string."""
        parameters: dict[str, str] = dict(parse_qsl(self.scope["query_string"].decode(errors="replace")))
        return parameters.get(name, "")

    async def read_body(self, max_size: int, reserve: Callable[[int], None]) -> bytes:
        """Read the whole body. `reserve` is called with the size of each chunk, and may refuse it by raising.

        Raises:
            HttpError: The body is compressed, is larger than `max_size` bytes, or has stopped coming.
            CallerDisconnected: The caller left before the end of the body.
        """
        if self.headers.get(b"content-encoding", b"identity") != b"identity":
            problem = "The gateway takes no compressed bodies. Turn request compression off."
            raise HttpError(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "input", problem)
        _check_size(int(self.headers.get(b"content-length", 0)), max_size)

        chunks = []
        while True:
            message = await self._receive_chunk()
            chunk = message.get("body", b"")
            chunks.append(chunk)
            self.bytes_received += len(chunk)
            reserve(len(chunk))
            _check_size(self.bytes_received, max_size)
            if not message.get("more_body"):
                return await offload_if(self.bytes_received > MANY_BYTES, b"".join, chunks)

    async def _receive_chunk(self) -> Message:
        try:
            async with asyncio.timeout(_UPLOAD_TIMEOUT):
                message = await self.receive()
        except TimeoutError:
            problem = f"The request's body stopped coming for {_UPLOAD_TIMEOUT} s."
            raise HttpError(HTTPStatus.REQUEST_TIMEOUT, "input", problem) from None
        if message["type"] == "http.disconnect":
            raise CallerDisconnected
        return message

    async def start_response(self, content_type: bytes, headers: Headers, status: int = HTTPStatus.OK.value) -> None:
        """Send the status and the headers."""
        self.has_started = True
        all_headers = [(b"content-type", content_type), *headers]
        await self.send({"type": "http.response.start", "status": status, "headers": all_headers})

    async def send_body(self, data: bytes, more_body: bool = False) -> None:
        """Send bytes of the response's body. This waits while the caller is behind in reading."""
        start = 0
        while len(data) - start > MANY_BYTES:  # The server may copy all that it is given, on the event loop.
            chunk = data[start : start + MANY_BYTES]
            await self.send({"type": "http.response.body", "body": chunk, "more_body": True})
            await asyncio.sleep(0)
            start += MANY_BYTES
        await self.send({"type": "http.response.body", "body": data[start:], "more_body": more_body})

    async def send_json(self, value: object, headers: Headers = (), status: int = HTTPStatus.OK.value) -> None:
        """Send a whole JSON response. If `value` is bytes, it is taken for JSON that is already encoded."""
        body = value if isinstance(value, bytes) else dumps(value)
        await self.start_response(b"application/json", [(b"content-length", b"%d" % len(body)), *headers], status)
        await self.send_body(body)

    async def run_while_connected(self, work: Awaitable[T]) -> T:
        """Await some work, and cancel it if the caller leaves first. The body must have been read.

        Raises:
            CallerDisconnected: The caller left, or `abandon` was called.
        """
        task = asyncio.current_task()
        self._working_task = task
        watcher = asyncio.create_task(self._abandon_on_disconnect())
        try:
            return await work
        except asyncio.CancelledError:
            if self._is_abandoned and task is not None:
                other_cancellations = task.uncancel()
                if other_cancellations == 0:
                    raise CallerDisconnected from None
            raise
        finally:
            self._working_task = None
            watcher.cancel()

    def abandon(self) -> None:
        """Cancel the work that `run_while_connected` is awaiting, if there is any."""
        if self._working_task and not self._is_abandoned:
            self._is_abandoned = True
            self._working_task.cancel()

    async def _abandon_on_disconnect(self) -> None:
        await self.receive()  # After the body, the only message that can come is the end of the connection.
        self.abandon()


def _check_size(size: int, max_size: int) -> None:
    if size > max_size:
        problem = f"The request is larger than {max_size // MEGABYTE} MB (gateway.max_body)."
        raise HttpError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "input", problem)
