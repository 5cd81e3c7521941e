"""Work on long lists one page at a time, so that the event loop stays free for other tasks."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

PAGE_SIZE = 1000
"""The rows, records or messages in one page. Handling a page takes a few milliseconds."""


async def map_in_pages(convert: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Convert every item, and let other tasks run between pages. With only one page, this never waits.

    It uses no thread, because asyncio's thread pool refuses work once the main thread has ended, and other threads may
    still be making calls then.
    """
    results = list(map(convert, items[:PAGE_SIZE]))
    for start in range(PAGE_SIZE, len(items), PAGE_SIZE):
        await asyncio.sleep(0)
        results.extend(map(convert, items[start : start + PAGE_SIZE]))
    return results
