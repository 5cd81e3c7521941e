"""A time limit that moves with progress, at no more cost than reading the clock."""

import asyncio
import math
from types import TracebackType
from typing import Self


class Watchdog:
    """`asyncio.timeout`, with a deadline that can be set for each chunk without making a timer for each."""

    def __init__(self, seconds: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._timeout = asyncio.timeout(None)
        self._timer: asyncio.TimerHandle | None = None
        self._due = self._armed = math.inf
        self.seconds = seconds

    async def __aenter__(self) -> Self:
        await self._timeout.__aenter__()
        self.allow(self.seconds)
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if self._timer:
            self._timer.cancel()
        await self._timeout.__aexit__(kind, error, trace)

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
        else:
            self._timeout.reschedule(0)
