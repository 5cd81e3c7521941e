"""Sessions in SQLite or PostgreSQL."""

from collections.abc import Sequence
from typing import TypeVar

from segue.core.json import Json
from segue.core.messages import Message
from segue.storage.connections.database import Database, Row, Transaction, Work
from segue.storage.connections.encoding import decode_name, encode_name, hash_name
from segue.storage.paging import PAGE_SIZE, map_in_pages
from segue.storage.sessions.encoding import (
    decode_field_value,
    decode_message,
    encode_fields,
    encode_message,
    generate_epoch,
)
from segue.storage.sessions.protocol import Head, sort_newest_first

T = TypeVar("T")

# The column `session` is the session's key, which is the hash of its id. The column `owner` is the hash of its user.
_MIGRATIONS = [
    [
        """CREATE TABLE segue_sessions (
            session TEXT PRIMARY KEY, owner TEXT, id BYTEA NOT NULL, user_name BYTEA, epoch TEXT NOT NULL,
            length BIGINT NOT NULL, created DOUBLE PRECISION NOT NULL, updated DOUBLE PRECISION NOT NULL)""",
        "CREATE INDEX segue_sessions_owner ON segue_sessions (owner)",
        "CREATE TABLE segue_fields (session TEXT, name BYTEA, value BYTEA NOT NULL, PRIMARY KEY (session, name))",
        "CREATE TABLE segue_messages (session TEXT, number BIGINT, body BYTEA NOT NULL, PRIMARY KEY (session, number))",
        "CREATE TABLE segue_leases (session TEXT PRIMARY KEY, holder TEXT NOT NULL, expires DOUBLE PRECISION NOT NULL)",
    ],
]

# The update changes nothing, but it locks a row that exists. With DO NOTHING, another process could delete the row
# before this transaction has read it.
_CREATE_SESSION = """INSERT INTO segue_sessions VALUES ($1, $2, $3, $4, $5, 0, $now, $now)
    ON CONFLICT (session) DO UPDATE SET epoch = segue_sessions.epoch"""

_SET_LENGTH_IF_UNCHANGED = """UPDATE segue_sessions SET length = $4, updated = $now
    WHERE session = $1 AND epoch = $2 AND length = $3"""

_BEGIN_EPOCH = "UPDATE segue_sessions SET epoch = $2, length = 0, updated = $now WHERE session = $1"

_SET_FIELD = "INSERT INTO segue_fields VALUES ($1, $2, $3) ON CONFLICT (session, name) DO UPDATE SET value = $3"

# It gives one row for each field of a session. A session without fields has one row, whose name and value are NULL.
_SELECT_HEADS = """SELECT id, user_name, epoch, length, created, updated, name, value
    FROM segue_sessions LEFT JOIN segue_fields USING (session)"""

_SELECT_MESSAGES = "SELECT body FROM segue_messages WHERE session = $1 AND number >= $2 AND number < $3 ORDER BY number"

_TAKE_LEASE = """INSERT INTO segue_leases VALUES ($1, $2, $now + $3)
    ON CONFLICT (session) DO UPDATE SET holder = $2, expires = $now + $3
    WHERE segue_leases.holder = $2 OR segue_leases.expires <= $now"""

_RELEASE_LEASE = "DELETE FROM segue_leases WHERE session = $1 AND holder = $2"


class SqlStore:
    """A `Store` in a SQL database.

    Every write begins with the session's row in `segue_sessions`. That locks the row, so other writers wait.
    """

    def __init__(self, database: Database) -> None:
        self.database = database

    async def create(self, id: str, user: str | None, fields: Json) -> Head:
        key = hash_name(id)
        epoch = generate_epoch()
        owner = None if user is None else hash_name(user)
        user_name = None if user is None else encode_name(user)

        async def create_if_missing(transaction: Transaction) -> Head:
            await transaction.execute(_CREATE_SESSION, key, owner, encode_name(id), user_name, epoch)
            # The row has the new epoch only if this call created it.
            is_new = await transaction.fetch(
                "SELECT 1 FROM segue_sessions WHERE session = $1 AND epoch = $2", key, epoch
            )
            if is_new:
                await _write_fields(transaction, key, fields)
            head = await _read_head(transaction, key)
            assert head is not None
            return head

        return await self._run_transaction(create_if_missing)

    async def read(self, id: str, epoch: str = "", start: int = 0) -> tuple[Head, list[Message]] | None:
        key = hash_name(id)

        async def read_session(transaction: Transaction) -> tuple[Head, list[Message]] | None:
            head = await _read_head(transaction, key)
            if head is None:
                return None
            first = start if head.epoch == epoch else 0
            return head, await _read_messages(transaction, key, first, head.length)

        return await self._run_transaction(read_session, read_only=True)

    async def append(self, id: str, epoch: str, length: int, messages: list[Message], fields: Json) -> bool:
        key = hash_name(id)
        bodies = await map_in_pages(encode_message, messages)
        rows = [(key, number, body) for number, body in enumerate(bodies, start=length)]

        async def append_if_unchanged(transaction: Transaction) -> bool:
            matched = await transaction.execute(_SET_LENGTH_IF_UNCHANGED, key, epoch, length, length + len(rows))
            if not matched:
                return False
            await transaction.executemany("INSERT INTO segue_messages VALUES ($1, $2, $3)", rows)
            await _write_fields(transaction, key, fields)
            return True

        return await self._run_transaction(append_if_unchanged)

    async def update(self, id: str, fields: Json) -> None:
        key = hash_name(id)

        async def update_if_present(transaction: Transaction) -> None:
            exists = await transaction.execute("UPDATE segue_sessions SET updated = $now WHERE session = $1", key)
            if exists:
                await _write_fields(transaction, key, fields)

        await self._run_transaction(update_if_present)

    async def clear(self, id: str, fields: Json) -> None:
        key = hash_name(id)

        async def clear_if_present(transaction: Transaction) -> None:
            exists = await transaction.execute(_BEGIN_EPOCH, key, generate_epoch())
            if exists:
                await transaction.execute("DELETE FROM segue_messages WHERE session = $1", key)
                await _write_fields(transaction, key, fields)

        await self._run_transaction(clear_if_present)

    async def delete(self, id: str) -> bool:
        key = hash_name(id)

        async def delete_if_present(transaction: Transaction) -> bool:
            existed = await transaction.execute("DELETE FROM segue_sessions WHERE session = $1", key)
            if not existed:
                return False
            await transaction.execute("DELETE FROM segue_messages WHERE session = $1", key)
            await transaction.execute("DELETE FROM segue_fields WHERE session = $1", key)
            return True

        return await self._run_transaction(delete_if_present)

    async def heads(self, user: str | None = None) -> list[Head]:
        async def read_heads(transaction: Transaction) -> list[Head]:
            if user is None:
                pages = transaction.fetch_pages(_SELECT_HEADS)
            else:
                pages = transaction.fetch_pages(f"{_SELECT_HEADS} WHERE owner = $1", hash_name(user))
            heads_by_id: dict[bytes, Head] = {}
            async for rows in pages:
                _collect_heads(rows, heads_by_id)
            return sort_newest_first(heads_by_id.values())

        return await self._run_transaction(read_heads, read_only=True)

    async def lease(self, id: str, holder: str, seconds: float) -> bool:
        changed_rows = await self._run_statement(_TAKE_LEASE, hash_name(id), hash_name(holder), seconds)
        return changed_rows > 0

    async def release(self, id: str, holder: str) -> None:
        await self._run_statement(_RELEASE_LEASE, hash_name(id), hash_name(holder))

    async def close(self) -> None:
        await self.database.close()

    async def _run_transaction(self, work: Work[T], *, read_only: bool = False) -> T:
        await self.database.migrate("sessions", _MIGRATIONS)
        return await self.database.transaction(work, read_only=read_only)

    async def _run_statement(self, sql: str, *args: object) -> int:
        await self.database.migrate("sessions", _MIGRATIONS)
        return await self.database.execute(sql, *args)


async def _write_fields(transaction: Transaction, key: str, fields: Json) -> None:
    rows = [(key, name, value) for name, value in encode_fields(fields).items()]
    await transaction.executemany(_SET_FIELD, rows)


async def _read_messages(transaction: Transaction, key: str, start: int, end: int) -> list[Message]:
    """Read the messages from `start` up to `end`, a page at a time.

    It asks for ranges of numbers, because `fetch_pages` would cost every turn more round trips on PostgreSQL.
    """
    messages: list[Message] = []
    for page_start in range(start, end, PAGE_SIZE):
        rows = await transaction.fetch(_SELECT_MESSAGES, key, page_start, page_start + PAGE_SIZE)
        messages.extend([decode_message(body) for (body,) in rows])
    return messages


async def _read_head(transaction: Transaction, key: str) -> Head | None:
    rows = await transaction.fetch(f"{_SELECT_HEADS} WHERE session = $1", key)
    heads_by_id: dict[bytes, Head] = {}
    _collect_heads(rows, heads_by_id)
    return next(iter(heads_by_id.values()), None)


def _collect_heads(rows: Sequence[Row], heads_by_id: dict[bytes, Head]) -> None:
    """Add rows of `_SELECT_HEADS` to `heads_by_id`. The rows of one session may come in any order, on any page."""
    for id, user_name, epoch, length, created, updated, field_name, field_value in rows:
        if id not in heads_by_id:
            user = None if user_name is None else decode_name(user_name)
            heads_by_id[id] = Head(
                id=decode_name(id), epoch=epoch, length=length, created=created, updated=updated, user=user, fields={}
            )
        if field_name is not None:
            heads_by_id[id].fields[decode_name(field_name)] = decode_field_value(field_value)
