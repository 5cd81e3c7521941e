"""Racing a second attempt against one that is slow to begin."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any, Generic, Self, TypeVar

from segue.core.bridge import cancel_and_wait
from segue.core.records import Attempt

T = TypeVar("T")


class Race(Generic[T]):
    """Attempts that run side by side. The first to give output wins, and the others are cancelled.

    Use it with `async with`, which cancels whatever still runs at the end.
    """

    def __init__(self) -> None:
        self._records: dict[asyncio.Task[T], Attempt] = {}
        self._winner: Attempt | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await cancel_and_wait(*self._records)

    async def enter(
        self, record: Attempt, start_attempt: Callable[[Callable[[], None]], Coroutine[Any, Any, T]]
    ) -> None:
        """Start an attempt. It is given the function by which it claims the win, at its first output."""
        task = asyncio.create_task(start_attempt(lambda: self._declare_winner(record)))
        try:
            await asyncio.sleep(0)  # A task that is cancelled before it has begun could not give back its slot.
        finally:
            self._records[task] = record
        if self._winner:
            self._declare_winner(self._winner)

    async def is_silent_for(self, seconds: float) -> bool:
        """Wait so long, unless an attempt ends, and tell whether there has been neither output nor an end."""
        ended, _ = await asyncio.wait(self._records, timeout=seconds)
        return not ended and self._winner is None

    async def wait_for_result(self) -> T:
        """Return the first result. If every attempt fails, raise the winner's error, or else the first attempt's."""
        running = set(self._records)
        while running:
            ended, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in ended:
                if not task.cancelled() and task.exception() is None:
                    return task.result()
        failed = [task for task in self._records if not task.cancelled()]
        task_to_raise = next((task for task in failed if self._records[task] is self._winner), failed[0])
        return task_to_raise.result()

    def _declare_winner(self, winner: Attempt) -> None:
        self._winner = winner
        for task, record in self._records.items():
            # A record says `cancelled` until its attempt has ended in some other way.
            if record is not winner and record.outcome == "cancelled":
                record.outcome = "hedged"
                task.cancel()
