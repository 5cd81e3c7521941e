"""Measures how long an event loop is kept from running its tasks."""

import asyncio
import time

_TICK_SECONDS = 0.001


class Ticker:
    """A task on the running loop that wakes every millisecond, and remembers the longest time between two ticks."""

    def __init__(self) -> None:
        self._longest_gap = 0.0
        self._last_tick = time.perf_counter()
        self._task = asyncio.create_task(self._keep_ticking())

    def take_longest_stall(self) -> float:
        """Return the longest stall, in seconds, since the last call of this method."""
        self._tick()  # The task has not yet seen a stall that lasts until now.
        longest_gap = self._longest_gap
        self._longest_gap = 0.0
        return longest_gap

    async def _keep_ticking(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._tick()

    def _tick(self) -> None:
        now = time.perf_counter()
        self._longest_gap = max(self._longest_gap, now - self._last_tick)
        self._last_tick = now
