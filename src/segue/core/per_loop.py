"""Resources that belong to an event loop, such as connection pools."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Generic, NamedTuple, TypeVar

from segue.core.bridge import is_background_loop

T = TypeVar("T")

_open_resources: dict[int, object] = {}
"""Keeps each resource whole until it has been closed, even if the garbage collector takes its owner first."""


class _Held(NamedTuple, Generic[T]):
    resource: T
    closer: AsyncGenerator[None, None]
    """Closing this generator closes the resource."""
    pid: int


class PerLoop(Generic[T]):
    """One resource for each event loop that asks for it. Each is closed when its loop ends.

    Args:
        create: Makes a resource for the running loop.
        close: Closes one.
    """

    def __init__(self, create: Callable[[], T], close: Callable[[T], Awaitable[object]]) -> None:
        self._create = create
        self._close = close
        self._held: dict[asyncio.AbstractEventLoop, _Held[T]] = {}

    async def get(self) -> T:
        """Get the running loop's resource, which is made on first use."""
        loop = asyncio.get_running_loop()
        held = self._held.get(loop)
        if held is None:
            resource = self._create()
            held = _Held(resource, _close_with_loop(resource, self._close, self._held), os.getpid())
            self._held[loop] = held
            await anext(held.closer)
        return held.resource

    async def close(self) -> None:
        """Close the resource of every loop that is still running."""
        for loop, held in list(self._held.items()):
            if loop is asyncio.get_running_loop():
                await held.closer.aclose()
            elif loop.is_running() and held.pid == os.getpid():
                closing = asyncio.run_coroutine_threadsafe(held.closer.aclose(), loop)
                # Any other loop may be the very one that is blocked in a sync `close`, waiting for us.
                if is_background_loop(loop):
                    await asyncio.wrap_future(closing)


async def _close_with_loop(
    resource: T, close: Callable[[T], Awaitable[object]], held: dict[asyncio.AbstractEventLoop, _Held[T]]
) -> AsyncGenerator[None, None]:
    # asyncio has no hook for a loop's end, but `asyncio.run` closes the async generators that are still open.
    loop = asyncio.get_running_loop()
    _open_resources[id(resource)] = resource
    try:
        yield
    finally:
        held.pop(loop, None)
        await close(resource)
        _open_resources.pop(id(resource), None)
