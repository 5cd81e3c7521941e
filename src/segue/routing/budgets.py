"""Spending limits. An attempt reserves the most that it can cost, and settles at what it did."""

import asyncio
import contextlib
import contextvars
import logging
import os
import time
import weakref
from collections.abc import AsyncIterator, Iterator, Sequence

from msgspec import Struct

from segue.config.settings import Budget
from segue.core.bridge import cancel_and_wait
from segue.core.errors import BudgetError, StoreError
from segue.core.fifo_lock import FifoLock
from segue.core.replies import Attempt
from segue.storage import PICO, Spending, Storage

log = logging.getLogger("segue")

HOLD = 30.0
"""Seconds after which the reservation of a process that has died is void. A living one renews it."""
_POLL = 0.02
_PERIODS = {"day": "%Y-%m-%d", "month": "%Y-%m", "total": "all"}


class BudgetSpentError(BudgetError):
    """A budget is used up."""

    budget: Budget


class UnpricedError(BudgetError):
    """A budget cannot count this model. Another target may do."""


class Budgets:
    def __init__(self, backends: Storage) -> None:
        self._backends = backends
        self.of_all: Sequence[Budget] = ()
        self.of_keys: dict[str, Sequence[Budget]] = {}
        """The budgets that the gateway's keys carry, by the key's name."""
        self._lines: weakref.WeakValueDictionary[object, FifoLock] = weakref.WeakValueDictionary()
        self._owed: list[tuple[str, list[str], int]] = []

    def applying(self, record: Attempt) -> list[tuple[str, Budget]]:
        """The budgets that an attempt falls under, each with the scope in which it counts."""
        found = []
        for budget in (*self.of_all, *self.of_keys.get(record.key or "", ())):
            name = "" if budget.by == "all" else getattr(record, budget.by)
            if name is None and not budget.optional:
                how = {"session": "Use a session", "key": "Call through the gateway"}.get(
                    budget.by, f"Pass {budget.by}= (or --{budget.by})"
                )
                raise BudgetError(
                    f"A budget goes by {budget.by}, and this call has none. {how}, or mark the budget `optional: true`."
                )
            if name is not None and budget.only in (None, name):
                period = time.strftime(_PERIODS[budget.per], time.gmtime(record.time))
                found.append((f"{budget.by} {name!a} {period}", budget))
        return found

    @contextlib.asynccontextmanager
    async def held(
        self,
        record: Attempt,
        applying: list[tuple[str, Budget]],
        quote: float | None,
        waived: list[Budget],
        deadline: float,
    ) -> AsyncIterator[None]:
        """Reserve `quote` dollars while the attempt runs. A `waived` budget has moved the call on, and only counts."""
        if quote is None:
            provider, _, model = record.model.partition("/")
            raise UnpricedError(
                f"A budget cannot count {record.model}, whose price is unknown. "
                f"Set providers.{provider}.models.{model}.price."
            )
        limits: dict[str, int | None] = dict.fromkeys(scope for scope, _ in applying)
        for scope, budget in sorted(applying, key=lambda pair: -pair[1].usd):
            if quote and budget not in waived:  # A free model runs whatever has been spent.
                limits[scope] = round(budget.usd * PICO)
        spending, id, amount = self._backends.spending(), os.urandom(8).hex(), round(quote * PICO)
        renewal = None
        try:
            await self._reserve(
                spending, id, limits, amount, [pair for pair in applying if pair[1] not in waived], deadline
            )
            renewal = asyncio.create_task(self._renew(spending, id, list(limits), amount))
            yield
        except BudgetError:
            id = "" if renewal is None else id
            raise
        finally:
            if id:  # Also after a cancelled `reserve`, which may have gone through.
                self._owed.append((id, list(limits), round((record.cost or 0) * PICO)))
                await cancel_and_wait(*filter(None, [renewal]))
                await self.settle()

    async def _reserve(
        self,
        spending: Spending,
        id: str,
        limits: dict[str, int | None],
        amount: int,
        binding: list[tuple[str, Budget]],
        deadline: float,
    ) -> None:
        try:
            async with asyncio.timeout_at(deadline), self._lines.setdefault((os.getpid(), *limits), FifoLock()).hold():
                while refusal := await spending.reserve(id, limits, amount, HOLD):
                    used_up = [b for scope, b in binding if scope == refusal[0] and round(b.usd * PICO) <= refusal[1]]
                    if used_up:
                        raise _spent(min(used_up, key=lambda budget: budget.then is not None), *refusal)
                    await asyncio.sleep(_POLL)
        except TimeoutError:
            raise BudgetError(
                "Other calls held the rest of the budget until retry.deadline. A lower max_tokens reserves less."
            ) from None

    async def _renew(self, spending: Spending, id: str, scopes: list[str], amount: int) -> None:
        while True:
            await asyncio.sleep(HOLD / 3)
            with contextlib.suppress(StoreError):
                await spending.reserve(id, dict.fromkeys(scopes), amount, HOLD)

    async def settle(self) -> None:
        """Count what finished attempts have spent. What the store cannot take now is kept for the next time."""
        with contextlib.suppress(IndexError):
            while True:
                owed = self._owed.pop()
                try:
                    await self._backends.spending().settle(*owed)
                except StoreError as problem:
                    self._owed += [owed] if owed[2] else []
                    return log.warning("A call's cost is not yet counted against its budget. %s", problem)
        return None


def _spent(budget: Budget, scope: str, spent: int) -> BudgetSpentError:
    whose = "" if budget.by == "all" else f" for {scope.rpartition(' ')[0]}"
    period, again = {"day": ("a day", "midnight UTC"), "month": ("a month", "next month")}.get(
        budget.per, ("in all", "")
    )
    advice = f"Wait until {again}, or raise" if again else "Raise"
    error = BudgetSpentError(
        f"The budget of ${budget.usd:g} {period}{whose} is used up (${spent / PICO:.4f}). {advice} its `usd`."
    )
    error.budget = budget
    return error


class Meter(Struct):
    """The attempts made inside a piece of work, however deep, with a cap on their cost."""

    most: float | None = None
    attempts: list[Attempt] = []

    def check(self) -> None:
        if self.most is not None and sum(attempt.cost or 0 for attempt in self.attempts) >= self.most:
            raise BudgetError(f"This work has spent its max_cost of ${self.most:g}.")


meters: contextvars.ContextVar[tuple[Meter, ...]] = contextvars.ContextVar("segue_meters", default=())


@contextlib.contextmanager
def metered(most: float | None = None) -> Iterator[Meter]:
    """Measure the calls that are made inside the block."""
    token = meters.set((*meters.get(), meter := Meter(most)))
    try:
        yield meter
    finally:
        meters.reset(token)
