"""A call's events, as they come. The call runs as a task and hands them over a batch at a time."""

import asyncio
import queue
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Self

from segue.core import bridge
from segue.core.errors import Error, StreamError
from segue.core.events import Event, Restart, Sink, TextDelta
from segue.core.replies import Reply

Work = Callable[[Sink], Coroutine[Any, Any, Reply]]

_AHEAD = 16
"""Batches by which the call may run ahead of its consumer."""


class _Channel:
    """The sink between the call and its consumer, which may be on another thread. None marks the end."""

    def __init__(self) -> None:
        self.retractable = True
        self.batches: queue.SimpleQueue[list[Event] | None] = queue.SimpleQueue()
        self.reader: asyncio.Future[None] | None = None
        self.writer: asyncio.Future[None] | None = None

    def put(self, batch: list[Event] | None) -> None:
        self.batches.put(batch)
        if self.reader is not None and not self.reader.done():
            self.reader.set_result(None)

    async def send(self, events: list[Event]) -> None:
        self.put(events)
        while self.batches.qsize() > _AHEAD:
            self.writer = waiter = asyncio.get_running_loop().create_future()
            if self.batches.qsize() > _AHEAD:  # The consumer may have caught up before it could see the waiter.
                await waiter

    def take(self) -> list[Event] | None:
        batch = self.batches.get()
        if self.writer is not None and not self.writer.done():
            bridge.wake(self.writer)
        return batch

    async def run(self, work: Work) -> Reply:
        try:
            return await work(self)
        finally:
            self.put(None)


class _Events:
    """What the sync and the async stream share."""

    def __init__(self, work: Work) -> None:
        self._work, self._channel = work, _Channel()
        self._batch: Iterator[Event] = iter(())
        self._reply: Reply | None = None
        self._entered = self._over = self._said = False

    def _text(self, event: Event) -> str:
        if type(event) is TextDelta:
            self._said = True
            return event.text
        if type(event) is Restart and self._said:  # It was queued before the consumer turned to text.
            raise StreamError(event.reason)
        return ""

    def _finished(self) -> Reply:
        if self._reply is None:
            raise Error("The stream has no reply, as it was not read to its end.")
        return self._reply


class Stream(_Events):
    """Iterate over it for events, or over `text_stream` for text. Leaving it closes the connection."""

    _call: bridge.BackgroundTask[Reply] | None = None

    def __enter__(self) -> Self:
        self._entered = True
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Event]:
        try:
            while not self._over:
                self._call = self._call or bridge.BackgroundTask(self._channel.run(self._work))
                yield from self._batch
                if (batch := self._channel.take()) is None:
                    self._over = True
                    self._reply = self._call.result()
                self._batch = iter(batch or ())
        finally:
            if not self._entered:
                self.close()

    @property
    def text_stream(self) -> Iterator[str]:
        """The text alone. It cannot be taken back, so a break raises `StreamError`, unless `on_break="continue"`."""
        self._channel.retractable = False
        return filter(None, map(self._text, self))

    @property
    def reply(self) -> Reply:
        """The whole reply. Inside the `with` block, this first reads what is left."""
        for _ in self:
            pass
        return self._finished()

    def close(self) -> None:
        """Stop the call."""
        self._over = True
        if self._call is not None and self._reply is None:
            self._call.cancel()


class AsyncStream(_Events):
    """`Stream` for `async with` and `async for`."""

    _task: asyncio.Task[Reply] | None = None

    async def __aenter__(self) -> Self:
        self._entered = True
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def __aiter__(self) -> AsyncIterator[Event]:
        channel, loop = self._channel, asyncio.get_running_loop()
        try:
            while not self._over:
                self._task = self._task or loop.create_task(channel.run(self._work))
                for event in self._batch:
                    yield event
                if channel.batches.empty():
                    channel.reader = loop.create_future()
                    await channel.reader
                if (batch := channel.take()) is None:
                    self._over = True
                    self._reply = await self._task
                self._batch = iter(batch or ())
        finally:
            if not self._entered:
                await self.aclose()

    @property
    async def text_stream(self) -> AsyncIterator[str]:
        """The text alone. It cannot be taken back, so a break raises `StreamError`, unless `on_break="continue"`."""
        self._channel.retractable = False
        async for event in self:
            if text := self._text(event):
                yield text

    @property
    def reply(self) -> Reply:
        """The whole reply, once the stream has been read to its end."""
        return self._finished()

    async def aclose(self) -> None:
        """Stop the call."""
        self._over = True
        if self._task is not None and self._reply is None:
            await bridge.cancel_and_wait(self._task)
