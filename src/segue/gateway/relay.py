"""A call's events, written as a stream in the caller's format."""

import asyncio
import time
from collections.abc import Callable, Sequence

from segue.calls.context import ReplySink
from segue.core.errors import StreamError
from segue.core.events import Event, Restart, ToolCallDelta, Wait
from segue.core.messages import Origin, ToolCall
from segue.core.replies import Attempt, Change, Reply
from segue.gateway.calls import reported, reported_all
from segue.gateway.errors import HttpError
from segue.gateway.formats.response_writer import ResponseWriter
from segue.gateway.http import Exchange, Headers
from segue.wire import ReplyBuilder

_UNSEEN = (ToolCallDelta, ToolCall, Wait, Restart)
_UNBUFFERED = [(b"cache-control", b"no-cache, no-transform"), (b"x-accel-buffering", b"no")]
_UNREAD = 300
"""Seconds for which a caller may leave its stream unread, and so hold a provider's connection."""


def prompted(changes: Sequence[Change]) -> bool:
    """Whether the model was only asked to follow the answer's schema."""
    return any(change.kind == "output" for change in changes)


class Relay(ReplySink):
    """A sink. It holds the status back until there is output or a heartbeat is due, so that a failover goes unseen."""

    retractable = False

    def __init__(self, exchange: Exchange, answer: ResponseWriter, estimate: Callable[[], int]) -> None:
        self._exchange, self._answer, self._estimate = exchange, answer, estimate
        self._attempt: tuple[Attempt, ReplyBuilder] | None = None
        self._headers: Headers = ()
        self._begun = self._writing = False
        self._written = time.monotonic()

    def begin_attempt(self, origin: Origin, record: Attempt, draft: ReplyBuilder) -> None:
        """The events that follow are this attempt's."""
        self._attempt = (record, draft)
        self._answer.set_model(record.model, origin, draft.parts_so_far)

    async def send(self, events: list[Event]) -> None:
        if not self._begun:
            if self._attempt is None or all(type(event) in _UNSEEN for event in events):
                return
            record, draft = self._attempt
            if prompted(record.changes):  # Only the whole answer shows what of it is the JSON.
                return
            self._begun, self._headers = True, reported(record.model, record.number, record.changes)
            self._answer.start((draft.usage and draft.usage.input) or self._estimate())
        elif type(first := events[0]) is Restart:
            raise StreamError(first.reason)
        self._answer.write_events(events)
        if self._answer.output:
            await self._write()

    async def finish(self, reply: Reply) -> None:
        if not self._begun:
            self._headers = reported_all(reply.model, reply.attempts, reply.changes)
            self._answer.write_reply(reply)
        else:
            self._answer.end_block()
            self._answer.finish(reply)
        await self._write(more=False)

    async def fail(self, failure: HttpError) -> None:
        self._answer.write_error(failure)
        await self._write(more=False)

    async def beat(self, seconds: float) -> None:
        """Keep a quiet stream alive, for as long as this runs."""
        while True:
            quiet = time.monotonic() - self._written
            if quiet < seconds or self._writing:
                if quiet > _UNREAD:
                    self._exchange.abandon()
                await asyncio.sleep(seconds if self._writing else seconds - quiet)
            else:
                self._answer.write_heartbeat()
                await self._write()

    async def _write(self, more: bool = True) -> None:
        """This waits while the caller is behind, and so the provider is not read meanwhile."""
        self._writing = True
        if not self._exchange.started:
            await self._exchange.start(200, b"text/event-stream; charset=utf-8", [*_UNBUFFERED, *self._headers])
        data = self._answer.take_output()
        await self._exchange.send({"type": "http.response.body", "body": data, "more_body": more})
        self._writing, self._written = False, time.monotonic()
