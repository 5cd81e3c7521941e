"""Keeping the event loop free while a large request is worked on."""

import asyncio
import contextvars
from collections.abc import Callable
from typing import ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

MANY_ITEMS = 2000
"""The number of messages, parts or tools from which one pass over them takes more than a few milliseconds."""
MANY_BYTES = 1 << 20
"""A body of more bytes than this is encoded or decoded in a thread."""


async def offload(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a function in a thread, with the caller's context variables."""

    def run() -> T:
        try:
            return work(*args, **kwargs)
        except StopIteration as problem:  # A future cannot hold it, so whoever awaits the work would wait for ever.
            raise RuntimeError("A function raised StopIteration") from problem

    try:
        result = asyncio.get_running_loop().run_in_executor(None, contextvars.copy_context().run, run)
    except RuntimeError:  # The pool takes no work once the main thread has ended, but other threads may still call.
        return run()
    return await result


async def offload_if(is_slow: bool, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a function in a thread if it is slow, and otherwise at once, as a thread would cost more than the work."""
    if is_slow:
        return await offload(work, *args, **kwargs)
    return work(*args, **kwargs)
