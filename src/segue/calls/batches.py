"""Many calls at a time, from an input that is read only as fast as it is used."""

import asyncio
import queue
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import TypeVar

from segue.core import bridge
from segue.core.errors import Error, InputError

Item = TypeVar("Item")
Answer = TypeVar("Answer")
Outcome = tuple[int, Answer | Error]
"""An item's index, with its answer or its error."""


async def run_batch_async(
    call: Callable[[Item], Awaitable[Answer]], items: Iterable[Item] | AsyncIterable[Item], concurrency: int
) -> AsyncIterator[Outcome[Answer]]:
    """Make a call for each item, at most `concurrency` at once, and yield the outcomes as they finish."""
    _validate_batch(items, concurrency)
    running: set[asyncio.Task[Outcome[Answer]]] = set()
    finished: asyncio.Queue[asyncio.Task[Outcome[Answer]]] = asyncio.Queue()

    async def take_finished() -> Outcome[Answer]:
        task = await finished.get()
        running.remove(task)
        return task.result()

    index = 0
    try:
        async for item in items if isinstance(items, AsyncIterable) else _as_async(items):
            task = asyncio.create_task(_call_for_outcome(call, index, item))
            running.add(task)
            task.add_done_callback(finished.put_nowait)
            index += 1
            while len(running) >= concurrency or not finished.empty():
                yield await take_finished()
        while running:
            yield await take_finished()
    finally:
        await bridge.cancel_and_wait(*running)


def run_batch(
    call: Callable[[Item], Awaitable[Answer]], items: Iterable[Item], concurrency: int
) -> Iterator[Outcome[Answer]]:
    """Act as `run_batch_async`, for sync code. The input is read on the caller's thread, as a database cursor needs."""
    _validate_batch(items, concurrency)
    running: set[Future[Outcome[Answer]]] = set()
    finished: queue.SimpleQueue[Future[Outcome[Answer]]] = queue.SimpleQueue()

    def take_finished() -> Outcome[Answer]:
        future = finished.get()
        running.remove(future)
        return future.result()

    try:
        for index, item in enumerate(items):
            future = asyncio.run_coroutine_threadsafe(_call_for_outcome(call, index, item), bridge.background_loop())
            running.add(future)
            future.add_done_callback(finished.put)
            while len(running) >= concurrency or not finished.empty():
                yield take_finished()
        while running:
            yield take_finished()
    finally:
        for future in running:
            future.cancel()


def _validate_batch(items: object, concurrency: int) -> None:
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable | AsyncIterable):
        raise InputError(f"A batch takes a list or an iterator of prompts, not one {type(items).__name__}.")
    if not (isinstance(concurrency, int) and concurrency > 0):
        raise InputError("concurrency must be a whole number, at least 1.")


async def _call_for_outcome(call: Callable[[Item], Awaitable[Answer]], index: int, item: Item) -> Outcome[Answer]:
    try:
        return index, await call(item)
    except Error as error:
        return index, error.with_traceback(None)  # A traceback would keep the whole request alive.


async def _as_async(items: Iterable[Item]) -> AsyncIterator[Item]:
    for item in items:
        yield item
