"""Keeping the event loop free while a large request is worked on."""

import asyncio
import contextvars
import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

MANY_ITEMS = 2000
"""The number of messages, parts or tools from which one pass over them takes more than a few milliseconds."""
MANY_BYTES = 1 << 20
"""The size from which decoding or encoding a body does."""


async def offload(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a function in a thread, with the caller's context variables."""
    run = functools.partial(contextvars.copy_context().run, work, *args, **kwargs)
    try:
        result = asyncio.get_running_loop().run_in_executor(None, run)
    except RuntimeError:  # The pool takes no work once the main thread has ended, but other threads may still call.
        return work(*args, **kwargs)
    return await result


async def offload_if(is_slow: bool, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a function in a thread if it is slow, and otherwise at once, as a thread would cost more than the work."""
    if is_slow:
        return await offload(work, *args, **kwargs)
    return work(*args, **kwargs)
