"""The CPU time of a contender's calls, taken inside its worker."""

import asyncio
import functools
import pkgutil
import time
from collections.abc import Callable
from typing import Any


@functools.cache
def _call(maker: str, *arguments: str) -> Any:
    return pkgutil.resolve_name(maker)(*arguments)


def cpu(maker: str, arguments: list[str], expected: str, at_once: int, seconds: float) -> float:
    """CPU seconds a call, in all threads, over about `seconds` of the calls that `maker(*arguments)` makes."""
    call, count, loop = _call(maker, *arguments), 0, asyncio.get_event_loop()

    def check(text: str) -> None:
        nonlocal count
        if text != expected:
            raise ValueError(f"{maker} gave a wrong reply: {text[:200]!r}")
        count += 1

    async def repeat(more: Callable[[], bool]) -> None:
        while more():
            check(await call())

    def run(more: Callable[[], bool]) -> None:
        if asyncio.iscoroutinefunction(call):
            loop.run_until_complete(asyncio.gather(*(repeat(more) for _ in range(at_once))))
        else:
            while more():
                check(call())

    if at_once == 1:  # The connection may have expired during the others' turns. Long streams hardly notice.
        run(lambda: not count)
    count, began, until = 0, time.process_time(), time.monotonic() + seconds
    run(lambda: not count or time.monotonic() < until)
    loop.run_until_complete(asyncio.sleep(0.01))  # What calls leave to the background, such as logging, counts too.
    return (time.process_time() - began) / count
