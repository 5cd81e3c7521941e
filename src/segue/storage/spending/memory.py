"""Spending in this process's memory."""

import threading

from segue.storage.spending.protocol import Limits, Refusal, has_room


class MemorySpending:
    """A `Spending` that ends with the process. Its holds need no expiry, since they cannot outlive their caller."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spent_by_scope: dict[str, int] = {}
        self._holds_by_scope: dict[str, dict[str, int]] = {}
        """For each scope, the amount of each hold by its id."""

    async def reserve(self, id: str, limits: Limits, amount: int, seconds: float) -> Refusal | None:
        with self._lock:
            for scope, limit in limits.items():
                spent = self._spent_by_scope.get(scope, 0)
                holds = self._holds_by_scope.get(scope, {})
                if not has_room(limit, spent, sum(holds.values()), amount):
                    return scope, spent
            for scope in limits:
                holds = self._holds_by_scope.setdefault(scope, {})
                holds[id] = amount
        return None

    async def settle(self, id: str, scopes: list[str], amount: int) -> None:
        with self._lock:
            for scope in scopes:
                holds = self._holds_by_scope.get(scope, {})
                holds.pop(id, None)
                if not holds:
                    self._holds_by_scope.pop(scope, None)
                if amount:
                    self._spent_by_scope[scope] = self._spent_by_scope.get(scope, 0) + amount
