"""A call's events, as they come. The call runs as a task, and hands them over a batch at a time."""

import asyncio
import queue
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import Any, Self

from segue.core import bridge
from segue.core.errors import Error, StreamError
from segue.core.events import Event, Restart, Sink, TextDelta
from segue.core.replies import Reply

StartCall = Callable[[Sink], Coroutine[Any, Any, Reply]]
"""Makes the call, with its events going to a sink."""

_MAX_QUEUED_BATCHES = 16
"""How far the call may run ahead of its consumer."""


class _Channel:
    """The sink between a call and its consumer, which may be on another thread. A batch of None marks the end."""

    def __init__(self) -> None:
        self.retractable = True
        self._batches: queue.SimpleQueue[list[Event] | None] = queue.SimpleQueue()
        self._waiting_consumer: asyncio.Future[None] | None = None
        self._waiting_call: asyncio.Future[None] | None = None

    async def run(self, start_call: StartCall) -> Reply:
        """Make the call, and mark the end however it ends."""
        try:
            return await start_call(self)
        finally:
            self._put(None)

    async def send(self, events: list[Event]) -> None:
        """Hand over a batch, and wait while the consumer is behind."""
        self._put(events)
        while self._batches.qsize() > _MAX_QUEUED_BATCHES:
            waiter = self._waiting_call = asyncio.get_running_loop().create_future()
            # The consumer may have caught up before it could see the waiter.
            if self._batches.qsize() > _MAX_QUEUED_BATCHES:
                await waiter

    def take(self) -> list[Event] | None:
        """Take the next batch, and block the thread until there is one."""
        batch = self._batches.get()
        if self._waiting_call is not None and not self._waiting_call.done():
            bridge.wake(self._waiting_call)
        return batch

    async def take_async(self) -> list[Event] | None:
        """Take the next batch, on the loop that the call runs on."""
        if self._batches.empty():
            self._waiting_consumer = asyncio.get_running_loop().create_future()
            await self._waiting_consumer
        return self.take()

    def _put(self, batch: list[Event] | None) -> None:
        self._batches.put(batch)
        if self._waiting_consumer is not None and not self._waiting_consumer.done():
            self._waiting_consumer.set_result(None)


class _StreamState:
    """What the sync and the async stream share."""

    def __init__(self, start_call: StartCall) -> None:
        self._start_call = start_call
        self._channel = _Channel()
        self._unread: Iterator[Event] = iter(())
        """The rest of the last batch, with which a second loop over the stream goes on."""
        self._reply: Reply | None = None
        self._is_in_with_block = False
        self._is_over = False
        self._has_given_text = False

    def _extract_text(self, event: Event) -> str:
        if type(event) is TextDelta:
            self._has_given_text = True
            return event.text
        if type(event) is Restart and self._has_given_text:  # It was queued before the consumer turned to text.
            raise StreamError(event.reason)
        return ""

    def _require_reply(self) -> Reply:
        if self._reply is None:
            raise Error("The stream has no reply, as it was not read to its end.")
        return self._reply


class Stream(_StreamState):
    """A reply as it comes. Iterate over it for events, or over `text_stream` for text.

    The call's errors are raised as you read. Leaving the stream early closes the connection.

    Example:
        with client.stream("Tell me a story.") as stream:
            for text in stream.text_stream:
                print(text, end="")
            print(stream.reply.cost)
    """

    _task: bridge.BackgroundTask[Reply] | None = None

    def __enter__(self) -> Self:
        self._is_in_with_block = True
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Event]:
        try:
            while not self._is_over:
                if self._task is None:
                    self._task = bridge.BackgroundTask(self._channel.run(self._start_call))
                yield from self._unread
                batch = self._channel.take()
                if batch is None:
                    self._is_over = True
                    self._reply = self._task.result()
                self._unread = iter(batch or ())
        finally:
            if not self._is_in_with_block:
                self.close()

    @property
    def text_stream(self) -> Iterator[str]:
        """The text alone. It cannot be taken back, so a break raises `StreamError`, unless `on_break="continue"`."""
        self._channel.retractable = False
        return filter(None, map(self._extract_text, self))

    @property
    def reply(self) -> Reply:
        """The whole reply. Inside the `with` block, this first reads what is left."""
        for _ in self:
            pass
        return self._require_reply()

    def close(self) -> None:
        """Stop the call."""
        self._is_over = True
        if self._task is not None and self._reply is None:
            self._task.cancel()


class AsyncStream(_StreamState):
    """A `Stream` for `async with` and `async for`."""

    _task: asyncio.Task[Reply] | None = None

    async def __aenter__(self) -> Self:
        self._is_in_with_block = True
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def __aiter__(self) -> AsyncIterator[Event]:
        try:
            while not self._is_over:
                if self._task is None:
                    self._task = asyncio.create_task(self._channel.run(self._start_call))
                for event in self._unread:
                    yield event
                batch = await self._channel.take_async()
                if batch is None:
                    self._is_over = True
                    self._reply = await self._task
                self._unread = iter(batch or ())
        finally:
            if not self._is_in_with_block:
                await self.aclose()

    @property
    async def text_stream(self) -> AsyncIterator[str]:
        """The text alone. It cannot be taken back, so a break raises `StreamError`, unless `on_break="continue"`."""
        self._channel.retractable = False
        async for event in self:
            if text := self._extract_text(event):
                yield text

    @property
    def reply(self) -> Reply:
        """The whole reply, once the stream has been read to its end."""
        return self._require_reply()

    async def aclose(self) -> None:
        """Stop the call."""
        self._is_over = True
        if self._task is not None and self._reply is None:
            await bridge.cancel_and_wait(self._task)
