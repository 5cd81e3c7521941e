"""The one bridge from sync code to the async logic: a background event loop for each process."""

import asyncio
import atexit
import contextlib
import functools
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from segue.core.errors import Error

T = TypeVar("T")
S = TypeVar("S")
P = ParamSpec("P")

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_inherited: list[object] = []
"""What a forked child has from its parent. Freeing it would shut sockets that the parent still uses."""


def background_loop() -> asyncio.AbstractEventLoop:
    """The process's background loop, started on first use."""
    global _loop
    with _lock:
        if _loop is None:
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="segue", daemon=True).start()
        return _loop


class BackgroundTask(Generic[T]):
    """A coroutine running on the background loop, with the caller's context variables."""

    def __init__(self, work: Coroutine[Any, Any, T]) -> None:
        self._loop = _loop or background_loop()
        if asyncio._get_running_loop() is self._loop:
            work.close()
            raise Error("A sync Segue call inside an async tool or hook would wait for ever. Await its `a` twin.")
        self._running = threading.Lock()
        self._running.acquire()
        self._loop.call_soon_threadsafe(self._start, work)

    def _start(self, work: Coroutine[Any, Any, T]) -> None:
        self._task = self._loop.create_task(work)
        self._task.add_done_callback(lambda _: self._running.release())

    def result(self) -> T:
        """Wait for the end. Ctrl-C cancels the work before it goes on up."""
        try:
            with self._running:
                pass
        except BaseException:
            self.cancel()
            raise
        return self._task.result()

    def cancel(self) -> None:
        """Stop the work, and wait until it has cleaned up."""
        self._loop.call_soon_threadsafe(lambda: self._task.cancel())
        if asyncio._get_running_loop() is not self._loop and self._running.acquire(timeout=5):
            self._running.release()
            if not self._task.cancelled():
                self._task.exception()  # The caller has left; this stops asyncio from logging it.


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from sync code."""
    return BackgroundTask(work).result()


async def on_background(work: Coroutine[Any, Any, T]) -> T:
    """Await a coroutine that must run on the background loop, from any loop."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, background_loop()))


def sync(method: Callable[Concatenate[S, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[S, P], T]:
    """The sync twin of an async method, with its signature and docstring."""

    def twin(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(method(self, *args, **kwargs))

    twin.__name__ = twin.__qualname__ = method.__name__.removeprefix("a")
    twin.__doc__ = method.__doc__
    twin.__wrapped__ = method  # type: ignore[attr-defined]
    return twin


def wake(waiter: asyncio.Future[None]) -> None:
    """Finish a future from any thread."""

    def finish() -> None:
        if not waiter.done():
            waiter.set_result(None)

    if waiter.get_loop() is asyncio._get_running_loop():
        finish()
    else:
        with contextlib.suppress(RuntimeError):  # Its loop has closed, so nobody waits.
            waiter.get_loop().call_soon_threadsafe(finish)


async def cancel_and_wait(*tasks: asyncio.Task[Any]) -> None:
    """Cancel tasks and wait until they have cleaned up. What they raise is dropped."""
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


class PerLoop(Generic[T]):
    """A resource that belongs to an event loop, such as a connection pool: one for each loop, closed with it."""

    def __init__(self, create: Callable[[], T], close: Callable[[T], Awaitable[object]]) -> None:
        self._create, self._close = create, close
        self._held: dict[asyncio.AbstractEventLoop, tuple[T, AsyncGenerator[None, None], int]] = {}

    async def get(self) -> T:
        loop = asyncio.get_running_loop()
        held = self._held.get(loop)
        if held is None:
            resource = self._create()
            held = self._held[loop] = (resource, self._keeper(resource, self._close, self._held), os.getpid())
            await anext(held[1])
        return held[0]

    @staticmethod
    async def _keeper(
        resource: T, close: Callable[[T], Awaitable[object]], held: dict[asyncio.AbstractEventLoop, Any]
    ) -> AsyncGenerator[None, None]:
        # asyncio has no hook for a loop's end, but `asyncio.run` closes the async generators that are still open.
        loop, key = asyncio.get_running_loop(), id(resource)
        _open[key] = resource
        try:
            yield
        finally:
            held.pop(loop, None)
            await close(resource)
            _open.pop(key, None)

    async def close(self) -> None:
        """Close the resource of every loop that is still running."""
        for loop, (_, keeper, pid) in list(self._held.items()):
            if loop is asyncio.get_running_loop():
                await keeper.aclose()
            elif loop.is_running() and pid == os.getpid():
                closing = asyncio.run_coroutine_threadsafe(keeper.aclose(), loop)
                if loop is _loop:  # Any other loop may be the one that is blocked in a sync `close`.
                    await asyncio.wrap_future(closing)


_open: dict[int, object] = {}
"""Keeps each resource whole until its keeper has closed it, even if the garbage collector takes its owner."""


def _after_fork() -> None:
    global _lock, _loop
    _inherited.append(_loop)
    _lock, _loop = threading.Lock(), None


@functools.cache
def at_exit(finish: Callable[[], None]) -> None:
    """Have `finish` run once when the program ends, while threads and executors, which name look-ups need, still work.

    What is registered last runs first.
    """
    import concurrent.futures.thread  # noqa: F401 (It must register its own end before ours.)

    with contextlib.suppress(RuntimeError):  # The program is already ending.
        threading._register_atexit(finish)  # type: ignore[attr-defined]


@atexit.register
def _shut_down() -> None:
    if _loop is not None:
        with contextlib.suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(_loop.shutdown_asyncgens(), _loop).result(5)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
