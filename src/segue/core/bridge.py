"""The one bridge from sync code to the async logic: a background event loop for each process."""

import asyncio
import atexit
import contextlib
import functools
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from segue.core.errors import Error

T = TypeVar("T")
Owner = TypeVar("Owner")
P = ParamSpec("P")

_CLEANUP_TIMEOUT = 5
"""Seconds to wait for cancelled work to clean up, and for connections to close at the program's end."""

_lock = threading.Lock()
_loop: asyncio.AbstractEventLoop | None = None
_inherited_loops: list[object] = []
"""What a forked child has from its parent. Freeing it would shut sockets that the parent still uses."""


def background_loop() -> asyncio.AbstractEventLoop:
    """Get the process's background loop, which is started on first use."""
    global _loop
    with _lock:
        if _loop is None:
            # Not uvloop: users' async tools run here, and it refuses some of asyncio's arguments for subprocesses.
            _loop = asyncio.new_event_loop()
            threading.Thread(target=_loop.run_forever, name="segue", daemon=True).start()
        return _loop


def is_background_loop(loop: asyncio.AbstractEventLoop) -> bool:
    """Tell whether a loop is this process's background loop."""
    return loop is _loop


class BackgroundTask(Generic[T]):
    """A coroutine that runs on the background loop, with the caller's context variables."""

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
        """Wait for the result. Ctrl-C cancels the work before it is raised."""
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
        if asyncio._get_running_loop() is self._loop or not self._running.acquire(timeout=_CLEANUP_TIMEOUT):
            return
        self._running.release()
        if not self._task.cancelled():
            self._task.exception()  # The caller has left. Reading the exception keeps asyncio from logging it.


def run(work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine from sync code, and return its result."""
    return BackgroundTask(work).result()


async def run_in_background(work: Coroutine[Any, Any, T]) -> T:
    """Await, from any loop, a coroutine that must run on the background loop."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, background_loop()))


def sync(method: Callable[Concatenate[Owner, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate[Owner, P], T]:
    """Make the sync twin of an async method, with its signature and docstring, as in `send = sync(asend)`."""

    def twin(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run(method(self, *args, **kwargs))

    functools.update_wrapper(twin, method, assigned=["__doc__"])
    twin.__name__ = twin.__qualname__ = method.__name__.removeprefix("a")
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


@functools.cache
def at_exit(finish: Callable[[], None]) -> None:
    """Have `finish` run once when the program ends, while threads and executors still work, as name lookups need.

    What is registered last runs first.
    """
    import concurrent.futures.thread  # noqa: F401 (It must register its own end before ours.)

    with contextlib.suppress(RuntimeError):  # The program is already ending.
        threading._register_atexit(finish)  # type: ignore[attr-defined]


@atexit.register
def _close_background_resources() -> None:
    if _loop is not None:
        with contextlib.suppress(TimeoutError):
            asyncio.run_coroutine_threadsafe(_loop.shutdown_asyncgens(), _loop).result(_CLEANUP_TIMEOUT)


def _reset_after_fork() -> None:
    global _lock, _loop
    _inherited_loops.append(_loop)
    _lock = threading.Lock()
    _loop = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
