"""What budgets have spent and reserved, in whole millionths of a millionth of a dollar."""

import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from segue.storage.database import Database, Sql
    from segue.storage.redis import RedisConnection

Limits = Mapping[str, int | None]
"""Each scope that a call counts in, with its limit; None where it is only counted."""
Refusal = tuple[str, int]
"""The scope that has no room, and what it has spent."""


class Spending(Protocol):
    """Each method is atomic among all who share the backend."""

    async def reserve(self, id: str, limits: Limits, amount: int, seconds: float) -> Refusal | None:
        """Hold `amount` in every scope for `seconds`, or in none. Asked again without limits, it renews the hold."""

    async def settle(self, id: str, scopes: list[str], amount: int) -> None:
        """End a hold, and count what was really spent."""


def _has_room(limit: int | None, spent: int, held: int, amount: int) -> bool:
    # A call that is alone may pass the limit; otherwise a large output cap would leave the rest unspendable.
    return limit is None or (spent < limit and (not held or spent + held + amount <= limit))


class MemorySpending:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._spent: dict[str, int] = {}
        self._held: dict[str, dict[str, int]] = {}

    async def reserve(self, id: str, limits: Limits, amount: int, seconds: float) -> Refusal | None:
        with self._lock:
            for scope, limit in limits.items():
                if not _has_room(
                    limit, spent := self._spent.get(scope, 0), sum(self._held.get(scope, {}).values()), amount
                ):
                    return scope, spent
            for scope in limits:
                self._held.setdefault(scope, {})[id] = amount
        return None

    async def settle(self, id: str, scopes: list[str], amount: int) -> None:
        with self._lock:
            for scope in scopes:
                self._held.get(scope, {}).pop(id, None)
                if not self._held.get(scope):
                    self._held.pop(scope, None)
                if amount:
                    self._spent[scope] = self._spent.get(scope, 0) + amount


_MIGRATIONS = [
    [
        "CREATE TABLE segue_spent (scope TEXT PRIMARY KEY, picos BIGINT)",
        """CREATE TABLE segue_held (scope TEXT, id TEXT, picos BIGINT, expires DOUBLE PRECISION,
        PRIMARY KEY (scope, id))""",
    ]
]
_ADD = """INSERT INTO segue_spent VALUES ($1, $2)
ON CONFLICT (scope) DO UPDATE SET picos = segue_spent.picos + excluded.picos RETURNING picos"""
_HOLD = """INSERT INTO segue_held VALUES ($1, $2, $3, $now + $4)
ON CONFLICT (scope, id) DO UPDATE SET expires = excluded.expires"""


class SqlSpending:
    def __init__(self, database: "Database") -> None:
        self._database = database

    async def reserve(self, id: str, limits: Limits, amount: int, seconds: float) -> Refusal | None:
        async def work(db: "Sql") -> Refusal | None:
            for scope in sorted(limits):  # Writing a scope's row locks it, and one order rules out deadlock.
                spent = (await db.fetch(_ADD, scope, 0))[0][0]
                await db.execute("DELETE FROM segue_held WHERE scope = $1 AND expires < $now", scope)
                held = (await db.fetch("SELECT SUM(picos) FROM segue_held WHERE scope = $1", scope))[0][0]
                if not _has_room(limits[scope], spent, int(held or 0), amount):
                    return scope, spent
            await db.executemany(_HOLD, [(scope, id, amount, float(seconds)) for scope in limits])
            return None

        await self._database.migrate("budgets", _MIGRATIONS)
        return await self._database.transaction(work)

    async def settle(self, id: str, scopes: list[str], amount: int) -> None:
        async def work(db: "Sql") -> None:
            for scope in sorted(scopes):
                await db.fetch(_ADD, scope, amount)
                await db.execute("DELETE FROM segue_held WHERE scope = $1 AND id = $2", scope, id)

        await self._database.migrate("budgets", _MIGRATIONS)
        await self._database.transaction(work)


# A scope is a hash: `spent`, and for each hold its amount and its end. The test is that of `_has_room`.
_RESERVE = """
local now, amount = tonumber(redis.call('TIME')[1]), tonumber(ARGV[2])
for n, key in ipairs(KEYS) do
  local limit, all, spent, held = tonumber(ARGV[3 + n]), redis.call('HGETALL', key), '0', 0
  for i = 1, #all, 2 do
    local size, ends = string.match(all[i + 1], '(%d+) (.+)')
    if all[i] == 'spent' then spent = all[i + 1]
    elseif tonumber(ends) < now then redis.call('HDEL', key, all[i])
    else held = held + size end
  end
  if limit and (tonumber(spent) >= limit or (held > 0 and spent + held + amount > limit)) then return {n, spent} end
end
for _, key in ipairs(KEYS) do redis.call('HSET', key, ARGV[1], ARGV[2] .. ' ' .. (now + ARGV[3])) end"""
_SETTLE = (
    "for _, key in ipairs(KEYS) do redis.call('HDEL', key, ARGV[1]); redis.call('HINCRBY', key, 'spent', ARGV[2]) end"
)


class RedisSpending:
    def __init__(self, redis: "RedisConnection") -> None:
        self._redis = redis

    async def _run(self, script: str, scopes: list[str], *arguments: object) -> list[bytes] | None:
        keys = [f"segue:budget:1:{scope}" for scope in scopes]
        return await self._redis.command("EVAL", script, len(keys), *keys, *arguments)  # type: ignore[no-any-return]

    async def reserve(self, id: str, limits: Limits, amount: int, seconds: float) -> Refusal | None:
        given = ["" if limit is None else limit for limit in limits.values()]
        refused = await self._run(_RESERVE, list(limits), id, amount, seconds, *given)
        return (list(limits)[int(refused[0]) - 1], int(refused[1])) if refused else None

    async def settle(self, id: str, scopes: list[str], amount: int) -> None:
        await self._run(_SETTLE, scopes, id, amount)
