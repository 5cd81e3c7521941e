"""A time limit that moves with progress, at no more cost than reading the clock."""

import asyncio
import math
from typing import Self


class Watchdog:
    """`asyncio.timeout`, with a deadline that can be set for each chunk without making a timer for each."""

    def __init__(self, seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._timer: asyncio.TimerHandle | None = None
        self._due = self._armed = math.inf
        self._expired = False
        self.seconds = seconds

    def __enter__(self) -> Self:
        task = asyncio.current_task(self._loop)
        assert task
        self._task, self._cancelling = task, task.cancelling()
        self.allow(self.seconds)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        if self._expired and self._task.uncancel() <= self._cancelling and kind is asyncio.CancelledError:
            raise TimeoutError

    def allow(self, seconds: float) -> None:
        """Expire `seconds` from now."""
        self.seconds, self._due = seconds, self._loop.time() + seconds
        if self._due < self._armed:
            self._arm()

    def pause(self) -> None:
        """Do not expire until `allow` is called again."""
        self._due = math.inf

    def _arm(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._armed = self._due
        self._timer = self._loop.call_at(self._due, self._check) if self._due < math.inf else None

    def _check(self) -> None:
        if self._due > self._armed:
            self._arm()
        elif not self._expired:
            self._expired = True
            self._task.cancel()
