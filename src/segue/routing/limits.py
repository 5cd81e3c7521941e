"""Limits on our side: requests a minute, tokens a minute and concurrency, behind a fair queue."""

import asyncio
import contextlib
import math
import os
import threading
from collections import deque
from typing import TYPE_CHECKING

from msgspec import Struct

from segue.core.bridge import wake
from segue.core.errors import RateLimitError
from segue.core.fifo_lock import FifoLock

if TYPE_CHECKING:
    from segue.routing.coordinator import RedisCoordinator

MINUTE = 60.5
"""The provider starts its minute when a request arrives, a little after we let it go."""


class RateLimits(Struct, frozen=True):
    rpm: int | None = None
    tpm: int | None = None
    concurrency: int | None = None


class Permit(Struct):
    """One request's share of the caps."""

    tokens: int
    id: str = ""
    time: float = 0.0


class RateLimiter:
    """The caps of one instance, over a sliding minute: a token bucket would let twice the cap through in one."""

    def __init__(
        self, scope: str, caps: RateLimits, most_queued: int, shared: "RedisCoordinator | None" = None
    ) -> None:
        self.scope, self.caps, self._most_queued, self._shared = scope, caps, most_queued, shared
        self._recent: deque[Permit] = deque()
        self._tokens = 0
        self._reset()

    def _reset(self) -> None:
        self.line, self._lock, self._running, self._pid = FifoLock(), threading.Lock(), 0, os.getpid()
        self._freed: asyncio.Future[None] | None = None

    async def enter_now(self, tokens: int) -> Permit | None:
        """A ticket, if there is room and nobody is waiting."""
        if self._pid != os.getpid():  # The parent's calls will never end in this process.
            self._reset()
        ticket = Permit(tokens)
        return ticket if not self.line and not await self.take(ticket) else None

    async def enter(self, tokens: int) -> Permit:
        """Wait in line for a ticket."""
        if len(self.line) >= self._most_queued:
            raise RateLimitError(f"{self._most_queued} calls already wait for {self.scope} (limits.queue)")
        ticket = Permit(tokens)
        async with self.line.hold():
            while True:
                self._freed = freed = asyncio.get_running_loop().create_future()
                if not (wait := await self.take(ticket)):
                    return ticket
                with contextlib.suppress(TimeoutError):
                    # Another process that frees a place cannot wake us.
                    async with asyncio.timeout(min(wait, 0.05 if self._shared and wait == math.inf else 1)):
                        await freed

    def expected_wait(self) -> float:
        """Roughly how long a newcomer would wait, in seconds."""
        rate = min(
            (self.caps.rpm or math.inf) / 60, self.caps.concurrency or math.inf, (self.caps.tpm or math.inf) / 60_000
        )
        with self._lock:
            first = self._wait(0, asyncio.get_running_loop().time())
        return (first if first < math.inf else 0) + (len(self.line) + 1) / rate

    async def take(self, ticket: Permit) -> float:
        """Take a place if there is one, and return 0; else return the seconds until there may be."""
        wait = None
        if self._shared:
            ticket.id = os.urandom(8).hex()
            if wait := await self._shared.take(self.scope, self.caps, ticket):
                return wait
        # Places that Redis grants are counted here too, so that the count is right if Redis goes away.
        with self._lock:
            ticket.time = asyncio.get_running_loop().time()
            if (local := self._wait(ticket.tokens, ticket.time)) and wait is None:
                return local
            self._running += 1
            if self.caps.rpm or self.caps.tpm:
                self._recent.append(ticket)
                self._tokens += ticket.tokens
        return 0

    def _wait(self, tokens: int, now: float) -> float:
        recent, caps = self._recent, self.caps
        while recent and recent[0].time <= now - MINUTE:
            gone = recent.popleft()
            self._tokens, gone.time = self._tokens - gone.tokens, -math.inf
        # A request that is larger than the whole allowance goes alone.
        if recent and (len(recent) >= (caps.rpm or math.inf) or self._tokens + tokens > (caps.tpm or math.inf)):
            return recent[0].time + MINUTE - now
        return math.inf if self._running >= (caps.concurrency or math.inf) else 0

    async def leave(self, ticket: Permit, tokens: int) -> None:
        """The request has ended, and really took `tokens`."""
        with self._lock:
            self._running -= 1
            if self.caps.tpm and ticket.time > -math.inf:
                self._tokens, ticket.tokens = self._tokens + tokens - ticket.tokens, tokens
        if self._shared:
            await self._shared.leave(self.scope, ticket, tokens)
        if self._freed:
            wake(self._freed)
