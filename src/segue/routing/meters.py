"""Measuring, and capping, what all the calls inside one piece of work cost, such as those of a team."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from msgspec import Struct

from segue.core.errors import BudgetError
from segue.core.records import Attempt


class Meter(Struct):
    """The attempts that were made inside a piece of work, however deep."""

    max_cost: float | None = None
    attempts: list[Attempt] = []

    def check(self) -> None:
        """Raise a `BudgetError` if the work has spent its `max_cost`."""
        if self.max_cost is not None and sum(attempt.cost or 0 for attempt in self.attempts) >= self.max_cost:
            raise BudgetError(f"This work has spent its max_cost of ${self.max_cost:g}.")


open_meters: ContextVar[tuple[Meter, ...]] = ContextVar("segue_meters", default=())
"""The meters of the work that the present code runs inside.

It is a context variable because a user's tool may stand between the work and a call. It is read once, as a call begins.
"""


@contextlib.contextmanager
def metered(max_cost: float | None = None) -> Iterator[Meter]:
    """Measure the calls that begin inside the block, and refuse their attempts once they have cost `max_cost`."""
    meter = Meter(max_cost)
    token = open_meters.set((*open_meters.get(), meter))
    try:
        yield meter
    finally:
        open_meters.reset(token)
