"""Sessions in SQLite or PostgreSQL."""

import secrets
from typing import TypeVar

from segue.core.json import Json, dumps
from segue.core.messages import Message
from segue.storage.database import Database, Row, Sql, Work
from segue.storage.encoding import decode_fields, decode_message, decode_name, digest, encode_fields, encode_name
from segue.storage.sessions.protocol import Head

T = TypeVar("T")

# `session` and `owner` are digests of the id and the user.
MIGRATIONS = [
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


class SqlStore:
    """A `Store` in a SQL database. Every write begins with the session's own row, which makes writers take turns."""

    def __init__(self, database: Database) -> None:
        self.database = database

    async def create(self, id: str, user: str | None, fields: Json) -> Head:
        session, epoch = digest(id), secrets.token_hex(8)
        owner, user_name = (None, None) if user is None else (digest(user), encode_name(user))

        async def work(db: Sql) -> Head:
            # DO NOTHING would not lock the row, and a delete could take it before it is read.
            await db.execute(
                """INSERT INTO segue_sessions VALUES ($1, $2, $3, $4, $5, 0, $now, $now)
                ON CONFLICT (session) DO UPDATE SET epoch = segue_sessions.epoch""",
                *(session, owner, encode_name(id), user_name, epoch),
            )
            if await db.fetch("SELECT 1 FROM segue_sessions WHERE session = $1 AND epoch = $2", session, epoch):
                await _write_fields(db, session, fields)
            return (await _heads(db, "session = $1", session))[0]

        return await self._transaction(work)

    async def read(self, id: str, epoch: str = "", start: int = 0) -> tuple[Head, list[Message]] | None:
        session = digest(id)

        async def work(db: Sql) -> tuple[Head, list[Message]] | None:
            heads = await _heads(db, "session = $1", session)
            if not heads:
                return None
            first = start if heads[0].epoch == epoch else 0
            if first >= heads[0].length:
                return heads[0], []
            query = "SELECT body FROM segue_messages WHERE session = $1 AND number >= $2 ORDER BY number"
            return heads[0], [decode_message(body) for (body,) in await db.fetch(query, session, first)]

        return await self._transaction(work, read_only=True)

    async def append(self, id: str, epoch: str, length: int, messages: list[Message], fields: Json) -> bool:
        session = digest(id)
        rows = [(session, number, dumps(message)) for number, message in enumerate(messages, length)]

        async def work(db: Sql) -> bool:
            if not await db.execute(
                """UPDATE segue_sessions SET length = $4, updated = $now
                WHERE session = $1 AND epoch = $2 AND length = $3""",
                *(session, epoch, length, length + len(rows)),
            ):
                return False
            await db.executemany("INSERT INTO segue_messages VALUES ($1, $2, $3)", rows)
            await _write_fields(db, session, fields)
            return True

        return await self._transaction(work)

    async def update(self, id: str, fields: Json) -> None:
        session = digest(id)

        async def work(db: Sql) -> None:
            if await db.execute("UPDATE segue_sessions SET updated = $now WHERE session = $1", session):
                await _write_fields(db, session, fields)

        await self._transaction(work)

    async def clear(self, id: str, fields: Json) -> None:
        session = digest(id)

        async def work(db: Sql) -> None:
            restart = "UPDATE segue_sessions SET epoch = $2, length = 0, updated = $now WHERE session = $1"
            if await db.execute(restart, session, secrets.token_hex(8)):
                await db.execute("DELETE FROM segue_messages WHERE session = $1", session)
                await _write_fields(db, session, fields)

        await self._transaction(work)

    async def delete(self, id: str) -> bool:
        session = digest(id)

        async def work(db: Sql) -> bool:
            if not await db.execute("DELETE FROM segue_sessions WHERE session = $1", session):
                return False
            await db.execute("DELETE FROM segue_messages WHERE session = $1", session)
            await db.execute("DELETE FROM segue_fields WHERE session = $1", session)
            return True

        return await self._transaction(work)

    async def heads(self, user: str | None = None) -> list[Head]:
        condition = ["TRUE"] if user is None else ["owner = $1", digest(user)]
        heads = await self._transaction(lambda db: _heads(db, *condition), read_only=True)
        return sorted(heads, key=lambda head: -head.updated)

    async def lease(self, id: str, holder: str, seconds: float) -> bool:
        take = """INSERT INTO segue_leases VALUES ($1, $2, $now + $3)
            ON CONFLICT (session) DO UPDATE SET holder = $2, expires = $now + $3
            WHERE segue_leases.holder = $2 OR segue_leases.expires <= $now"""
        return await self._execute(take, digest(id), digest(holder), seconds) > 0

    async def release(self, id: str, holder: str) -> None:
        await self._execute("DELETE FROM segue_leases WHERE session = $1 AND holder = $2", digest(id), digest(holder))

    async def close(self) -> None:
        await self.database.close()

    async def _transaction(self, work: Work[T], *, read_only: bool = False) -> T:
        await self.database.migrate("sessions", MIGRATIONS)
        return await self.database.transaction(work, read_only=read_only)

    async def _execute(self, sql: str, *args: object) -> int:
        await self.database.migrate("sessions", MIGRATIONS)
        return await self.database.execute(sql, *args)


async def _write_fields(db: Sql, session: str, fields: Json) -> None:
    await db.executemany(
        "INSERT INTO segue_fields VALUES ($1, $2, $3) ON CONFLICT (session, name) DO UPDATE SET value = $3",
        [(session, name, value) for name, value in encode_fields(fields).items()],
    )


async def _heads(db: Sql, condition: str, *args: object) -> list[Head]:
    found: dict[bytes, tuple[Row, dict[bytes, bytes]]] = {}
    for id, name, value, *rest in await db.fetch(
        f"""SELECT id, name, value, user_name, epoch, length, created, updated
        FROM segue_sessions LEFT JOIN segue_fields USING (session) WHERE {condition}""",
        *args,
    ):
        fields = found.setdefault(id, (rest, {}))[1]
        if name is not None:
            fields[name] = value
    return [
        Head(
            id=decode_name(id),
            epoch=epoch,
            length=length,
            created=created,
            updated=updated,
            user=None if user is None else decode_name(user),
            fields=decode_fields(fields),
        )
        for id, ((user, epoch, length, created, updated), fields) in found.items()
    ]
