"""Many calls at a time, from an input that is read only as fast as it is used."""

import asyncio
import queue
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from typing import TypeVar

from segue.core import bridge
from segue.core.errors import Error, InputError

T = TypeVar("T")
R = TypeVar("R")


async def _outcome(call: Callable[[T], Awaitable[R]], index: int, item: T) -> tuple[int, R | Error]:
    try:
        return index, await call(item)
    except Error as error:
        return index, error.with_traceback(None)  # A traceback would keep the whole request alive.


def _check(items: object, concurrency: int) -> None:
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable | AsyncIterable):
        raise InputError(f"A batch takes a list or an iterator of prompts, not one {type(items).__name__}.")
    if not (isinstance(concurrency, int) and concurrency > 0):
        raise InputError("concurrency must be a whole number, at least 1.")


async def abatch(
    call: Callable[[T], Awaitable[R]], items: Iterable[T] | AsyncIterable[T], concurrency: int
) -> AsyncIterator[tuple[int, R | Error]]:
    """Each item's index with its result or error, as they finish."""
    _check(items, concurrency)
    running: set[asyncio.Task[tuple[int, R | Error]]] = set()
    finished: asyncio.Queue[asyncio.Task[tuple[int, R | Error]]] = asyncio.Queue()
    index = 0
    try:
        async for item in items if isinstance(items, AsyncIterable) else _each(items):
            running.add(task := asyncio.create_task(_outcome(call, index, item)))
            task.add_done_callback(finished.put_nowait)
            index += 1
            while len(running) >= concurrency or not finished.empty():
                running.remove(task := await finished.get())
                yield task.result()
        while running:
            running.remove(task := await finished.get())
            yield task.result()
    finally:
        await bridge.cancel_and_wait(*running)


async def _each(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item


def batch(call: Callable[[T], Awaitable[R]], items: Iterable[T], concurrency: int) -> Iterator[tuple[int, R | Error]]:
    """`abatch` for sync code. The input is read on the caller's thread, as a database cursor needs."""
    _check(items, concurrency)
    running: set[Future[tuple[int, R | Error]]] = set()
    finished: queue.SimpleQueue[Future[tuple[int, R | Error]]] = queue.SimpleQueue()
    try:
        for index, item in enumerate(items):
            running.add(
                future := asyncio.run_coroutine_threadsafe(_outcome(call, index, item), bridge.background_loop())
            )
            future.add_done_callback(finished.put)
            while len(running) >= concurrency or not finished.empty():
                running.remove(future := finished.get())
                yield future.result()
        while running:
            running.remove(future := finished.get())
            yield future.result()
    finally:
        for future in running:
            future.cancel()
