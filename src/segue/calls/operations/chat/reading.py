"""Reading a model's response, streamed or whole, into a reply builder."""

import msgspec

from segue.calls.attempt import ActiveAttempt
from segue.calls.exchange import read_body
from segue.calls.operations.chat.stream_output import StreamOutput
from segue.core.errors import StreamError
from segue.core.messages import Origin
from segue.core.offload import MANY_BYTES, offload_if
from segue.transport.http import CONNECTION_ERRORS, Response
from segue.transport.watchdog import Watchdog
from segue.wire import Decoder, ReplyBuilder
from segue.wire.sse import ResponseTooLargeError

MAX_STREAM = 256 << 20
"""The most bytes in one stream. The longest answers, framed token by token, take some 50 MB."""
_WAIT_AFTER_STOP = 5.0
"""Seconds to wait, once a reply is complete, for its usage and the proper end of its stream."""


class ReplyReader:
    """Feeds a response to the decoder of its format, and passes on the events that come of it."""

    def __init__(
        self,
        attempt: ActiveAttempt,
        builder: ReplyBuilder,
        origin: Origin,
        asked_for_stream: bool,
        output: StreamOutput | None,
    ) -> None:
        self._attempt = attempt
        self._builder = builder
        self._origin = origin
        self._asked_for_stream = asked_for_stream
        self._output = output
        self._has_begun = False

    async def read(self, response: Response, watchdog: Watchdog) -> None:
        """Read a response to its end.

        Raises:
            ProviderError: The response holds an error, or ends before the reply is complete.
        """
        decoder = self._attempt.target.format.decoder(self._builder)
        content_type = response.headers.get("content-type", "")
        # Servers answer a request for a stream with plain JSON, an error above all, and the other way round.
        if "event-stream" in content_type or (self._asked_for_stream and "application/json" not in content_type):
            await self._read_stream(response, decoder, watchdog)
        else:
            data = await read_body(response, watchdog)
            await offload_if(len(data) > MANY_BYTES, decoder.whole, data)
        if not self._has_begun:
            self._begin_output()

    async def _read_stream(self, response: Response, decoder: Decoder, watchdog: Watchdog) -> None:
        builder = self._builder
        target = self._attempt.target
        framer = target.format.framer()
        stall_limit = target.timeouts.stall
        progress = builder.progress
        size = 0
        has_stopped = False
        while True:
            try:
                data = await response.content.readany()
            except CONNECTION_ERRORS:
                if builder.stop is None:
                    raise
                return
            size += len(data)
            if size > MAX_STREAM:
                raise ResponseTooLargeError(f"The stream is larger than {MAX_STREAM >> 20} MB")
            try:
                for event in framer.feed(data):
                    decoder.event(event)
            except msgspec.DecodeError:
                if data:  # At the end of the body, it is only the event in which the stream was cut.
                    raise
            finally:
                # What came before an error is passed on too.
                if builder.events or builder.progress != progress:
                    progress = builder.progress
                    await self._pass_on_events(watchdog)
                    watchdog.set_deadline_in(stall_limit)
            if not data:
                break
            if builder.stop is not None and not has_stopped:
                has_stopped = True
                watchdog.set_deadline_in(min(_WAIT_AFTER_STOP, stall_limit))
        if builder.stop is None:
            raise StreamError("The stream ended before the reply was complete" if size else "The stream was empty")

    async def _pass_on_events(self, watchdog: Watchdog) -> None:
        events = self._builder.events
        self._builder.events = []
        if not self._has_begun:
            self._begin_output()
        if self._output and events:
            watchdog.pause()  # A slow consumer is not the provider's fault.
            await self._output.send(events)

    def _begin_output(self) -> None:
        """Make this the attempt that answers. Where two attempts race, that cancels the other."""
        self._has_begun = True
        self._attempt.mark_output()
        if self._output:
            self._output.begin_attempt(self._origin, self._attempt.record, self._builder)
