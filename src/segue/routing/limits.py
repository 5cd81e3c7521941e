"""Limits on our own side: requests a minute, tokens a minute and concurrency, behind a fair queue."""

import asyncio
import contextlib
import math
import os
import threading
from collections import deque
from typing import Protocol

from msgspec import Struct

from segue.core.bridge import wake
from segue.core.errors import RateLimitError
from segue.core.fifo_lock import FifoLock

MINUTE = 60.5
"""Seconds. The provider starts its minute when a request arrives, which is a little after we let it go."""
_LONGEST_SLEEP = 1.0
_SHARED_POLL = 0.05
"""Seconds between looks for a free place that another process may leave, since that process cannot wake this one."""
_TYPICAL_REQUEST_TOKENS = 1000


class RateLimits(Struct, frozen=True):
    """The most requests a minute, tokens a minute and requests at once. None is no limit."""

    rpm: int | None = None
    tpm: int | None = None
    concurrency: int | None = None


class Permit(Struct):
    """One request's share of the limits."""

    tokens: int
    id: str = ""
    """Its name among all processes, where they share the limits."""
    granted_at: float = 0.0
    in_last_minute: bool = False
    """Whether its tokens still count against the limit."""


class SharedLimits(Protocol):
    """Counts permits across processes."""

    async def take_permit(self, scope: str, limits: RateLimits, permit: Permit) -> float | None:
        """Act as `RateLimiter.take`, or return None if the other processes cannot be reached."""

    async def release_permit(self, scope: str, permit: Permit, tokens: int) -> None:
        """Act as `RateLimiter.release`."""


class RateLimiter:
    """Keeps the limits of one scope over a sliding minute. A token bucket would let twice the limit through in one."""

    def __init__(self, scope: str, limits: RateLimits, max_queued: int, shared: SharedLimits | None = None) -> None:
        self._scope = scope
        self._limits = limits
        self._max_queued = max_queued
        self._shared = shared
        self._last_minute: deque[Permit] = deque()
        self._tokens_in_last_minute = 0
        self._reset_for_process()

    def _reset_for_process(self) -> None:
        self._pid = os.getpid()
        self._queue = FifoLock()
        self._lock = threading.Lock()
        self._running = 0
        self._released: asyncio.Future[None] | None = None

    @property
    def queued(self) -> int:
        """How many calls wait for a permit."""
        return len(self._queue)

    async def try_acquire(self, tokens: int) -> Permit | None:
        """Get a permit at once, if there is room and nobody is waiting."""
        if self._pid != os.getpid():  # After a fork, the parent's calls will never end in this process.
            self._reset_for_process()
        if self.queued:
            return None
        permit = Permit(tokens)
        wait = await self.take(permit)
        return None if wait else permit

    async def acquire(self, tokens: int) -> Permit:
        """Wait in the queue for a permit.

        Raises:
            RateLimitError: The queue is full.
        """
        if self.queued >= self._max_queued:
            raise RateLimitError(f"{self._max_queued} calls already wait for {self._scope} (limits.queue)")
        permit = Permit(tokens)
        async with self._queue.hold():
            while True:
                released = self._released = asyncio.get_running_loop().create_future()
                wait = await self.take(permit)
                if not wait:
                    return permit
                longest = _SHARED_POLL if self._shared and wait == math.inf else _LONGEST_SLEEP
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(wait, longest)):
                        await released

    def estimate_wait(self) -> float:
        """Estimate how many seconds a call that joined the queue now would wait."""
        limits = self._limits
        calls_per_second = min(
            (limits.rpm or math.inf) / 60,
            (limits.tpm or math.inf) / _TYPICAL_REQUEST_TOKENS / 60,
            limits.concurrency or math.inf,
        )
        with self._lock:
            until_room = self._seconds_until_room(0, asyncio.get_running_loop().time())
        if until_room == math.inf:
            until_room = 0
        return until_room + (self.queued + 1) / calls_per_second

    async def take(self, permit: Permit) -> float:
        """Grant a permit if there is room, without queueing.

        Returns:
            0 if it is granted. Otherwise the seconds until there may be room, which is infinite where a running
            request has to end first.
        """
        granted_by_all = False
        if self._shared:
            permit.id = os.urandom(8).hex()
            shared_wait = await self._shared.take_permit(self._scope, self._limits, permit)
            if shared_wait:
                return shared_wait
            granted_by_all = shared_wait is not None
        # A permit that Redis has granted is counted here too, so that the count is right if Redis goes away.
        with self._lock:
            permit.granted_at = asyncio.get_running_loop().time()
            wait = self._seconds_until_room(permit.tokens, permit.granted_at)
            if wait and not granted_by_all:
                return wait
            self._running += 1
            if self._limits.rpm or self._limits.tpm:
                permit.in_last_minute = True
                self._last_minute.append(permit)
                self._tokens_in_last_minute += permit.tokens
        return 0

    async def release(self, permit: Permit, tokens: int) -> None:
        """End a request, and count the tokens that it really took in place of its estimate."""
        with self._lock:
            self._running -= 1
            if permit.in_last_minute:
                self._tokens_in_last_minute += tokens - permit.tokens
                permit.tokens = tokens
        if self._shared:
            await self._shared.release_permit(self._scope, permit, tokens)
        if self._released:
            wake(self._released)

    def _seconds_until_room(self, tokens: int, now: float) -> float:
        recent = self._last_minute
        limits = self._limits
        while recent and recent[0].granted_at <= now - MINUTE:
            expired = recent.popleft()
            expired.in_last_minute = False
            self._tokens_in_last_minute -= expired.tokens
        too_many_requests = len(recent) >= (limits.rpm or math.inf)
        too_many_tokens = self._tokens_in_last_minute + tokens > (limits.tpm or math.inf)
        # A request that is larger than the whole allowance goes once the minute is empty.
        if recent and (too_many_requests or too_many_tokens):
            return recent[0].granted_at + MINUTE - now
        return math.inf if self._running >= (limits.concurrency or math.inf) else 0


class RateLimiters:
    """A client's limiters. They outlive a reload of the config, so that what was used of a limit stays used."""

    def __init__(self, shared: SharedLimits | None) -> None:
        self._shared = shared
        self._limiters: dict[tuple[str, RateLimits], RateLimiter] = {}

    def get(self, scope: str, limits: RateLimits, max_queued: int) -> RateLimiter:
        """Get the one limiter for a scope with these limits."""
        return self._limiters.setdefault((scope, limits), RateLimiter(scope, limits, max_queued, self._shared))
