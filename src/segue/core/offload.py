"""Keeping the event loop free while a large request is worked on."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

MANY_ITEMS = 2000
"""The number of messages, parts or tools from which one pass over them takes more than a few milliseconds."""
MANY_BYTES = 1 << 20
"""The size from which decoding or encoding a body does."""


async def offload_if(is_slow: bool, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a function in a thread if it is slow, and otherwise at once, as a thread would cost more than the work."""
    if is_slow:
        return await asyncio.to_thread(work, *args, **kwargs)
    return work(*args, **kwargs)


def is_long_list(value: object) -> bool:
    """Tell whether a caller's input is a list or a tuple of many items."""
    return isinstance(value, (list, tuple)) and len(value) > MANY_ITEMS
