"""Spending in SQLite or PostgreSQL."""

from segue.storage.connections.database import Database, Transaction
from segue.storage.spending.protocol import Limits, Refusal, has_room

_MIGRATIONS = [
    [
        "CREATE TABLE segue_spent (scope TEXT PRIMARY KEY, picos BIGINT)",
        """CREATE TABLE segue_held (scope TEXT, id TEXT, picos BIGINT, expires DOUBLE PRECISION,
        PRIMARY KEY (scope, id))""",
    ]
]

_ADD_SPENT = """INSERT INTO segue_spent VALUES ($1, $2)
    ON CONFLICT (scope) DO UPDATE SET picos = segue_spent.picos + excluded.picos RETURNING picos"""

_ADD_OR_RENEW_HOLD = """INSERT INTO segue_held VALUES ($1, $2, $3, $now + $4)
    ON CONFLICT (scope, id) DO UPDATE SET expires = excluded.expires"""


class SqlSpending:
    """A `Spending` with one row for each scope, and one for each hold in a scope.

    Writing a scope's row locks it. Every transaction writes its scopes in sorted order, so that none can deadlock.
    """

    def __init__(self, database: Database) -> None:
        self._database = database

    async def reserve(self, id: str, limits: Limits, amount: int, seconds: float) -> Refusal | None:
        async def hold_if_room(transaction: Transaction) -> Refusal | None:
            for scope in sorted(limits):
                spent = await _add_spent(transaction, scope, 0)  # Adding nothing locks the row and reads it.
                await transaction.execute("DELETE FROM segue_held WHERE scope = $1 AND expires < $now", scope)
                held = await _sum_holds(transaction, scope)
                if not has_room(limits[scope], spent, held, amount):
                    return scope, spent
            holds = [(scope, id, amount, float(seconds)) for scope in limits]
            await transaction.executemany(_ADD_OR_RENEW_HOLD, holds)
            return None

        await self._database.migrate("budgets", _MIGRATIONS)
        return await self._database.transaction(hold_if_room)

    async def settle(self, id: str, scopes: list[str], amount: int) -> None:
        async def end_holds(transaction: Transaction) -> None:
            for scope in sorted(scopes):
                await _add_spent(transaction, scope, amount)
                await transaction.execute("DELETE FROM segue_held WHERE scope = $1 AND id = $2", scope, id)

        await self._database.migrate("budgets", _MIGRATIONS)
        await self._database.transaction(end_holds)


async def _add_spent(transaction: Transaction, scope: str, amount: int) -> int:
    """Add to what a scope has spent, and return the new sum."""
    rows = await transaction.fetch(_ADD_SPENT, scope, amount)
    return int(rows[0][0])


async def _sum_holds(transaction: Transaction, scope: str) -> int:
    rows = await transaction.fetch("SELECT COALESCE(SUM(picos), 0) FROM segue_held WHERE scope = $1", scope)
    return int(rows[0][0])
