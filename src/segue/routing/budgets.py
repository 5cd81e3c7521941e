"""Spending limits. An attempt reserves the most that it can cost, and then settles at what it did cost."""

import asyncio
import contextlib
import logging
import os
import time
import weakref
from collections.abc import AsyncIterator, Iterable, Sequence

from msgspec import Struct

from segue.config.settings import Budget
from segue.core.bridge import cancel_and_wait
from segue.core.errors import BudgetError, StoreError
from segue.core.fifo_lock import FifoLock
from segue.core.records import Attempt
from segue.storage import PICO, Storage

log = logging.getLogger("segue")

RESERVATION_LIFETIME = 30.0
"""Seconds after which the reservation of a process that has died is void. A living process renews its own."""
_POLL_INTERVAL = 0.02
_PERIOD_FORMATS = {"day": "%Y-%m-%d", "month": "%Y-%m", "total": "all"}


class BudgetSpentError(BudgetError):
    """A budget is used up. `budget` is its setting."""

    budget: Budget


class UnpricedError(BudgetError):
    """A budget cannot count this model, as its price is unknown. Another target may do."""


class ScopedBudget(Struct, frozen=True):
    """A budget as it applies to one attempt."""

    budget: Budget
    scope: str
    """The name under which its spending is stored, such as `user 'ada' 2027-01`."""

    @property
    def limit(self) -> int:
        """The budget in picodollars."""
        return round(self.budget.usd * PICO)


class _Reservation(Struct, frozen=True):
    id: str
    scopes: list[str]
    amount: int
    """Picodollars."""


def match_budgets(budgets: Iterable[Budget], record: Attempt) -> list[ScopedBudget]:
    """Find the budgets that an attempt falls under.

    Raises:
        BudgetError: A budget goes by a field, such as `user`, that the call has not set.
    """
    matching = []
    for budget in budgets:
        name = "" if budget.by == "all" else getattr(record, budget.by)
        if name is None and not budget.optional:
            raise _explain_missing_field(budget.by)
        if name is not None and budget.only in (None, name):
            period = time.strftime(_PERIOD_FORMATS[budget.per], time.gmtime(record.time))
            matching.append(ScopedBudget(budget, f"{budget.by} {name!a} {period}"))
    return matching


class BudgetKeeper:
    """Reserves and settles the costs of one client's attempts, in the store."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._queues: weakref.WeakValueDictionary[object, FifoLock] = weakref.WeakValueDictionary()
        self._unsettled: list[_Reservation] = []
        """The reservations of finished attempts, each with the amount that was really spent."""

    @contextlib.asynccontextmanager
    async def reserve(
        self,
        record: Attempt,
        max_cost: float | None,
        budgets: list[ScopedBudget],
        waived: Sequence[Budget],
        deadline: float,
    ) -> AsyncIterator[None]:
        """Reserve money while an attempt runs, and afterwards count the cost that its record shows.

        Args:
            record: The attempt's record.
            max_cost: The most that the attempt can cost in US dollars, or None where the price is unknown.
            budgets: The budgets that the attempt falls under.
            waived: The budgets that have already moved the call to another route. They count it, but never refuse it.
            deadline: The time of the event loop until which to wait for other calls' reservations.

        Raises:
            BudgetSpentError: A budget is used up.
            UnpricedError: The price is unknown.
            BudgetError: Other calls held the rest of a budget until the deadline.
        """
        if max_cost is None:
            raise _explain_unknown_price(record.model)
        scopes = list(dict.fromkeys(scoped.scope for scoped in budgets))
        reservation = _Reservation(os.urandom(8).hex(), scopes, round(max_cost * PICO))
        # A free model runs whatever has been spent.
        binding = [scoped for scoped in budgets if scoped.budget not in waived] if max_cost else []
        try:
            await self._wait_for_room(reservation, binding, deadline)
        except BudgetError:
            raise
        except BaseException:  # The store may have made the reservation before it failed or was cancelled.
            self._add_unsettled(reservation, record)
            await self.settle()
            raise
        renewal = asyncio.create_task(self._keep_renewing(reservation))
        try:
            yield
        finally:
            self._add_unsettled(reservation, record)
            await cancel_and_wait(renewal)
            await self.settle()

    async def settle(self) -> None:
        """Count what finished attempts have spent. What the store cannot take now is kept for the next time."""
        while True:
            try:
                spent = self._unsettled.pop()  # Other threads settle too, so looking first would prove nothing.
            except IndexError:
                return
            try:
                await self._storage.spending().settle(spent.id, spent.scopes, spent.amount)
            except StoreError as problem:
                if spent.amount:
                    self._unsettled.append(spent)
                log.warning("A call's cost is not yet counted against its budget. %s", problem)
                return

    def _add_unsettled(self, reservation: _Reservation, record: Attempt) -> None:
        spent = round((record.cost or 0) * PICO)
        self._unsettled.append(_Reservation(reservation.id, reservation.scopes, spent))

    async def _wait_for_room(self, reservation: _Reservation, binding: list[ScopedBudget], deadline: float) -> None:
        """Make a reservation. While other calls' reservations fill a budget, wait for those to be settled."""
        limits = {
            scope: min((scoped.limit for scoped in binding if scoped.scope == scope), default=None)
            for scope in reservation.scopes
        }
        spending = self._storage.spending()
        queue = self._queues.setdefault((os.getpid(), *reservation.scopes), FifoLock())
        try:
            async with asyncio.timeout_at(deadline), queue.hold():
                while refusal := await spending.reserve(
                    reservation.id, limits, reservation.amount, RESERVATION_LIFETIME
                ):
                    _raise_if_used_up(binding, *refusal)
                    await asyncio.sleep(_POLL_INTERVAL)
        except TimeoutError:
            raise BudgetError(
                "Other calls held the rest of the budget until retry.deadline. A lower max_tokens reserves less."
            ) from None

    async def _keep_renewing(self, reservation: _Reservation) -> None:
        no_limits = dict.fromkeys(reservation.scopes)
        while True:
            await asyncio.sleep(RESERVATION_LIFETIME / 3)
            with contextlib.suppress(StoreError):
                spending = self._storage.spending()
                await spending.reserve(reservation.id, no_limits, reservation.amount, RESERVATION_LIFETIME)


def _raise_if_used_up(binding: list[ScopedBudget], scope: str, spent: int) -> None:
    used_up = [scoped.budget for scoped in binding if scoped.scope == scope and scoped.limit <= spent]
    if not used_up:
        return
    # A budget that refuses the call comes before one that would move it to another route.
    budget = min(used_up, key=lambda budget: budget.then is not None)
    whose = "" if budget.by == "all" else f" for {scope.rpartition(' ')[0]}"
    period, advice = {
        "day": ("a day", "Wait until midnight UTC, or raise"),
        "month": ("a month", "Wait until next month, or raise"),
        "total": ("in all", "Raise"),
    }[budget.per]
    error = BudgetSpentError(
        f"The budget of ${budget.usd:g} {period}{whose} is used up (${spent / PICO:.4f}). {advice} its `usd`."
    )
    error.budget = budget
    raise error


def _explain_missing_field(field: str) -> BudgetError:
    special_advice = {"session": "Use a session", "key": "Call through the gateway"}
    advice = special_advice.get(field, f"Pass {field}= (or --{field})")
    return BudgetError(
        f"A budget goes by {field}, and this call has none. {advice}, or mark the budget `optional: true`."
    )


def _explain_unknown_price(model: str) -> UnpricedError:
    provider, _, model_id = model.partition("/")
    return UnpricedError(
        f"A budget cannot count {model}, whose price is unknown. Set providers.{provider}.models.{model_id}.price."
    )
