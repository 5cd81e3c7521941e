"""Sending the events of a call to the caller, as a stream in the caller's format."""

import asyncio
import time
from collections.abc import Callable

from segue.calls.context import FormatSink
from segue.core import tokens
from segue.core.errors import StreamError
from segue.core.events import Event, Restart, ToolCallDelta, Wait
from segue.core.messages import Origin, ToolCall
from segue.core.offload import offload_if
from segue.core.records import Attempt
from segue.core.replies import Reply
from segue.core.requests import Request
from segue.gateway.call_headers import build_call_headers, build_final_headers
from segue.gateway.errors import HttpError
from segue.gateway.exchange import Headers, HttpExchange
from segue.gateway.formats.response_writer import ResponseWriter
from segue.gateway.inference.prompted_output import is_output_prompted
from segue.wire import ReplyBuilder

_INVISIBLE_EVENTS = (ToolCallDelta, ToolCall, Wait, Restart)
"""Events for which nothing is written. Tool calls are written at the end, from the reply."""
_NO_BUFFERING_HEADERS = [(b"cache-control", b"no-cache, no-transform"), (b"x-accel-buffering", b"no")]
_UNREAD_TIMEOUT = 300
"""The seconds for which a caller may leave its stream unread, and so hold a connection to a provider."""


class ResponseStream(FormatSink):
    """The sink that streams a reply to the caller.

    It sends nothing, not even the status, until there is output or a heartbeat is due. So the caller does not see a
    failover that happens before then, and gets a real HTTP status for an early error.
    """

    retractable = False

    def __init__(self, exchange: HttpExchange, writer: ResponseWriter, request: Request, is_large: bool) -> None:
        self._exchange = exchange
        self._writer = writer
        self._request = request
        self._is_large = is_large
        """The request is large. So are the first and the last events of a format that repeats parts of the request."""
        self._attempt: Attempt | None = None
        self._reply_builder: ReplyBuilder | None = None
        self._headers: Headers = ()
        self._has_output = False
        """Some of the model's output has been written, so no other attempt can take over."""
        self._is_busy = False
        """Something is being written or sent, so a heartbeat must wait."""
        self._last_sent_at = time.monotonic()

    def begin_attempt(self, origin: Origin, record: Attempt, builder: ReplyBuilder) -> None:
        self._attempt = record
        self._reply_builder = builder
        self._writer.set_model(record.model, origin, builder.parts_so_far)

    async def send(self, events: list[Event]) -> None:
        if self._has_output:
            first_event = events[0]
            if type(first_event) is Restart:
                raise StreamError(first_event.reason)
        else:
            attempt = self._attempt
            if attempt is None or all(type(event) in _INVISIBLE_EVENTS for event in events):
                return
            if is_output_prompted(attempt.changes):  # Only the whole answer shows which part of it is the JSON.
                return
            self._has_output = True
            self._headers = build_call_headers(attempt.model, attempt.number, attempt.changes)
            await self._run_long_step(self._write_start)

        self._writer.write_events(events)
        if self._writer.output:
            await self._send_output(self._writer.take_output(), more_body=True)

    async def finish(self, reply: Reply) -> None:
        """End the stream. If none of the reply has been sent yet, send all of it."""
        if not self._has_output:
            self._headers = build_final_headers(reply.model, reply.attempts, reply.changes)
        await self._run_long_step(lambda: self._write_end(reply))
        await self._send_output(self._writer.take_output(), more_body=False)

    async def end_with_error(self, error: HttpError) -> None:
        """End the stream with an error event."""
        self._writer.write_error(error)
        await self._send_output(self._writer.take_output(), more_body=False)

    async def send_heartbeats(self, interval: float) -> None:
        """Send a heartbeat whenever the stream has been quiet for `interval` seconds, until this task is cancelled.

        This also gives up on a caller that has stopped reading.
        """
        while True:
            quiet_time = time.monotonic() - self._last_sent_at
            if quiet_time >= interval and not self._is_busy:
                self._writer.write_heartbeat()
                await self._send_output(self._writer.take_output(), more_body=True)
                continue
            if quiet_time > _UNREAD_TIMEOUT:
                self._exchange.abandon()
            await asyncio.sleep(interval if self._is_busy else interval - quiet_time)

    def _write_start(self) -> None:
        usage = self._reply_builder.usage if self._reply_builder else None
        input_tokens = usage.input if usage else 0
        self._writer.start(input_tokens or tokens.estimate_request(self._request))

    def _write_end(self, reply: Reply) -> None:
        if self._has_output:
            self._writer.end_block()
            self._writer.finish(reply)
        else:
            self._writer.write_reply(reply)

    async def _run_long_step(self, step: Callable[[], None]) -> None:
        """Run a step of the writer whose time grows with the size of the request."""
        self._is_busy = True
        try:
            await offload_if(self._is_large, step)
        finally:
            self._is_busy = False

    async def _send_output(self, data: bytes, more_body: bool) -> None:
        """Send bytes. This waits while the caller is behind, and the provider is not read in that time."""
        self._is_busy = True
        if not self._exchange.has_started:
            headers = [*_NO_BUFFERING_HEADERS, *self._headers]
            await self._exchange.start_response(b"text/event-stream; charset=utf-8", headers)
        await self._exchange.send_body(data, more_body)
        self._is_busy = False
        self._last_sent_at = time.monotonic()
