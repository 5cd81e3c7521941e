"""What a store of spending must do, and the rule by which it accepts a call.

A scope names one counter, such as one user's spending on one day. A hold is money that is reserved for a call while it
runs. Amounts are whole picodollars, which are millionths of a millionth of a dollar.
"""

from collections.abc import Mapping
from typing import Protocol

Limits = Mapping[str, int | None]
"""The limit of each scope that a call counts in. None means that the scope is counted, but has no limit."""

Refusal = tuple[str, int]
"""The scope that has no room for a call, and the amount that it has spent."""


class Spending(Protocol):
    """Counts the spending of each scope. Each method is atomic among all the processes that share the backend."""

    async def reserve(self, id: str, limits: Limits, amount: int, seconds: float) -> Refusal | None:
        """Hold `amount` for `seconds` in every scope. If one scope has no room, hold nothing and return the refusal.

        To renew a hold, call this again with the same `id` and with None for every limit.
        """

    async def settle(self, id: str, scopes: list[str], amount: int) -> None:
        """End a hold, and add the amount that was really spent to each scope."""


def has_room(limit: int | None, spent: int, held: int, amount: int) -> bool:
    """Say whether a scope can hold `amount` more. The script in `redis.py` has the same rule."""
    if limit is None:
        return True
    if spent >= limit:
        return False
    # A call that runs alone may pass the limit. Otherwise calls with a large output cap could not spend the rest.
    if held == 0:
        return True
    return spent + held + amount <= limit
