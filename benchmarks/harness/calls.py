"""Measures the CPU time of a contender's calls. This module runs inside the contender's `Worker`.

The parent first sets a call up under a name, and then has it measured once in each round.
"""

import asyncio
import inspect
import pkgutil
import time
from collections.abc import Callable, Iterator
from typing import Any

from benchmarks.contenders import HistoryCall
from benchmarks.workloads import Json
from benchmarks.workloads.histories import WORKLOADS, generate_histories

_BACKGROUND_SECONDS = 0.01
"""The wait after a round. What calls leave to the background, such as logging, counts too."""


class _HistorySender:
    """Sends the next history in each call, and counts the CPU time that goes into preparing the histories."""

    def __init__(self, call: HistoryCall, histories: Iterator[list[Json]]) -> None:
        self.preparation_seconds = 0.0
        self._call = call
        self._histories = histories
        self._input: object = None

    async def send_next(self) -> str:
        # Only this thread's time is left out. What a contender's other threads do meanwhile still counts.
        start = time.thread_time()
        self._input = self._call.convert(next(self._histories))  # This also frees the input of the last call.
        self.preparation_seconds += time.thread_time() - start
        return await self._call.send(self._input)


class _CallMeter:
    """Repeats a sync or async call, checks every reply, and reads the CPU clock."""

    def __init__(self, call: Callable[[], Any], expected: str, sender: _HistorySender | None = None) -> None:
        self._call = call
        self._expected = expected
        self._sender = sender
        self._loop = asyncio.get_event_loop()
        self._calls_made = 0

    def warm_up(self, calls: int) -> None:
        self._repeat_while(lambda: self._calls_made < calls, concurrency=1)

    def measure(self, concurrency: int, seconds: float) -> float:
        """Make calls for about `seconds`, and return the CPU seconds of one, over all threads."""
        if concurrency == 1:
            # The connection may have expired during the other contenders' turns. Long streams hardly notice that.
            self.warm_up(calls=1)
        start = self._read_clock()
        deadline = time.monotonic() + seconds
        self._repeat_while(lambda: self._calls_made == 0 or time.monotonic() < deadline, concurrency)
        self._loop.run_until_complete(asyncio.sleep(_BACKGROUND_SECONDS))
        return (self._read_clock() - start) / self._calls_made

    def _read_clock(self) -> float:
        """Return the process's CPU seconds, without those that went into preparing input."""
        preparation_seconds = self._sender.preparation_seconds if self._sender else 0.0
        return time.process_time() - preparation_seconds

    def _repeat_while(self, should_continue: Callable[[], bool], concurrency: int) -> None:
        self._calls_made = 0

        async def repeat() -> None:
            while should_continue():
                self._count_reply(await self._call())

        if inspect.iscoroutinefunction(self._call):
            self._loop.run_until_complete(asyncio.gather(*(repeat() for _ in range(concurrency))))
        else:
            while should_continue():
                self._count_reply(self._call())

    def _count_reply(self, text: str) -> None:
        if text != self._expected:
            raise ValueError(f"A wrong reply: {text[:200]!r}")
        self._calls_made += 1


_meters: dict[str, _CallMeter] = {}


def set_up_call(name: str, factory: str, options: Json, expected: str) -> None:
    """Set up a call that always sends the same input. `factory` is a contender's function, as `module:function`."""
    call = pkgutil.resolve_name(factory)(**options)
    _meters[name] = _CallMeter(call, expected)


def set_up_history_call(
    name: str, factory: str, options: Json, expected: str, workload: str, conversations: int | None
) -> None:
    """Set up a call that sends a workload's histories: always a new one, or a number of `conversations` in turn."""
    call = pkgutil.resolve_name(factory)(tools=WORKLOADS[workload].build_tools(), **options)
    sender = _HistorySender(call, generate_histories(workload, conversations))
    _meters[name] = _CallMeter(sender.send_next, expected, sender)
    if conversations:
        # A contender with a cache gets to see every conversation before it is measured.
        _meters[name].warm_up(conversations)


def measure_call(name: str, concurrency: int, seconds: float) -> float:
    """Return the CPU seconds that the call of this name takes."""
    return _meters[name].measure(concurrency, seconds)
