"""Racing a second attempt against one that is slow to begin."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from segue.core.bridge import cancel_and_wait

if TYPE_CHECKING:
    from segue.calls.attempts import ActiveAttempt

T = TypeVar("T")


async def race(
    first: "ActiveAttempt",
    run: Callable[["ActiveAttempt"], Coroutine[Any, Any, T]],
    rival: Callable[["ActiveAttempt"], Awaitable["ActiveAttempt | None"]],
    delay: float,
) -> tuple[T, "ActiveAttempt"]:
    """Run `first`, and a rival once `delay` has passed without output. The first output wins and cancels the other."""
    running: dict[asyncio.Task[T], ActiveAttempt] = {}
    winner: ActiveAttempt | None = None

    def decide(attempt: "ActiveAttempt") -> None:
        nonlocal winner
        winner = attempt
        for task, other in running.items():
            if other is not attempt and other.record.outcome == "cancelled":  # It has no outcome yet.
                other.record.outcome = "hedged"
                task.cancel()

    async def enter(attempt: "ActiveAttempt") -> None:
        attempt.on_output = lambda: decide(attempt)
        task = asyncio.create_task(run(attempt))
        try:
            await asyncio.sleep(0)  # Once it has begun, it gives back its place however it ends.
        finally:
            running[task] = attempt

    try:
        await enter(first)
        done, _ = await asyncio.wait(running, timeout=delay)
        if not (done or winner) and (second := await rival(first)):
            await enter(second)
            if winner:
                decide(winner)
        pending = set(running)
        while True:
            done, pending = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                if not task.cancelled() and task.exception() is None:
                    return task.result(), running[task]
            if not pending:
                failed = [task for task in running if not task.cancelled()]
                max(failed, key=lambda task: running[task] is winner).result()  # Raises what it raised.
    finally:
        await cancel_and_wait(*running)
