"""A time limit that can be extended for each chunk of a stream, at no more cost than reading the clock."""

import asyncio
import math
from typing import Self

_NEVER = math.inf


class Watchdog:
    """Raises `TimeoutError` out of a `with` block that passes its deadline, as `asyncio.timeout` does.

    Moving the deadline later does not touch the timer. When the timer fires and finds that the deadline has moved, it
    starts a new one. A stream therefore needs a few timers in all, and not one for each chunk.

    Attributes:
        seconds: The time that was last allowed, for the message of a timeout.
    """

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._loop = asyncio.get_running_loop()
        self._deadline = _NEVER
        self._timer: asyncio.TimerHandle | None = None
        self._timer_fires_at = _NEVER
        self._expired = False

    def __enter__(self) -> Self:
        task = asyncio.current_task(self._loop)
        assert task
        self._task = task
        self._earlier_cancellations = task.cancelling()
        self.set_deadline_in(self.seconds)
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        if self._timer:
            self._timer.cancel()
        if not self._expired:
            return
        # Take back this watchdog's cancellation. If someone else has cancelled the task too, it stays cancelled.
        remaining_cancellations = self._task.uncancel()
        if exception_type is asyncio.CancelledError and remaining_cancellations <= self._earlier_cancellations:
            raise TimeoutError

    def set_deadline_in(self, seconds: float) -> None:
        """Move the deadline to `seconds` from now."""
        self.seconds = seconds
        self._deadline = self._loop.time() + seconds
        if self._deadline < self._timer_fires_at:
            self._restart_timer()

    def pause(self) -> None:
        """Remove the deadline until `set_deadline_in` is called again."""
        self._deadline = _NEVER

    def _restart_timer(self) -> None:
        """Replace the timer by one for the present deadline, or by none if there is no deadline."""
        if self._timer:
            self._timer.cancel()
        self._timer_fires_at = self._deadline
        self._timer = self._loop.call_at(self._deadline, self._on_timer) if self._deadline < _NEVER else None

    def _on_timer(self) -> None:
        """Cancel the task, unless the deadline has moved since the timer was started."""
        if self._deadline > self._timer_fires_at:
            self._restart_timer()
        elif not self._expired:
            self._expired = True
            self._task.cancel()
