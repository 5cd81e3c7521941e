"""The SQL layer, on both databases."""

import asyncio
import sqlite3
import stat
import time

import pytest

from segue.core.bridge import run
from segue.core.errors import BudgetError, StoreError
from segue.core.messages import Message
from segue.storage import open_database, open_store

STEPS = [["CREATE TABLE notes (n BIGINT PRIMARY KEY)"], ["ALTER TABLE notes ADD COLUMN body TEXT"]]


@pytest.fixture
def database(database_url):
    database = open_database(database_url)
    asyncio.run(database.migrate("notes", STEPS[:1]))
    yield database
    run(database.close())


def rows(database, query, *args):
    return [tuple(row) for row in run(database.fetch(query, *args))]


def test_statements_mean_the_same_in_both(database):
    run(database.executemany("INSERT INTO notes VALUES ($1)", [(1,), (2,), (3,)]))
    assert run(database.execute("DELETE FROM notes WHERE n > $2 AND n < $1 AND n <> $2", 3, 1)) == 1
    assert rows(database, "SELECT n FROM notes ORDER BY n") == [(1,), (3,)]
    assert rows(database, "SELECT $now")[0][0] == pytest.approx(time.time(), abs=600)


def test_a_failure_undoes_the_whole_transaction(database):
    async def work(db):
        await db.execute("INSERT INTO notes VALUES (1)")
        raise BudgetError("spent")

    with pytest.raises(BudgetError):
        run(database.transaction(work))
    with pytest.raises(StoreError, match=r"(?i)unique"):
        run(database.executemany("INSERT INTO notes VALUES ($1)", [(2,), (2,)]))
    assert rows(database, "SELECT * FROM notes") == []


def test_a_later_release_runs_only_the_new_steps(database, database_url):
    run(database.execute("INSERT INTO notes VALUES (1)"))
    with pytest.raises(StoreError):
        asyncio.run(open_database(database_url).migrate("notes", [*STEPS, ["NOT SQL"]]))
    asyncio.run(open_database(database_url).migrate("notes", STEPS))
    assert rows(database, "SELECT n, body FROM notes") == [(1, None)]


def test_a_newer_format_is_refused_untouched(database, database_url):
    run(database.execute("INSERT INTO segue_versions VALUES ('sessions', 99)"))
    store = open_store(database_url)
    for _ in range(2):
        with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
            asyncio.run(store.create("s", None, {}))
    assert rows(database, "SELECT * FROM segue_versions ORDER BY name") == [("notes", 1), ("sessions", 99)]


def test_older_messages_are_not_read_and_damage_is_named(database, database_url):
    store = open_store(database_url)
    head = asyncio.run(store.create("s", None, {}))
    asyncio.run(store.append("s", head.epoch, 0, [Message("user", "a"), Message("user", "b")], {}))
    run(database.execute("UPDATE segue_messages SET body = $1 WHERE number = 0", b"{"))
    assert asyncio.run(store.read("s", head.epoch, 1))[1] == [Message("user", "b")]
    with pytest.raises(StoreError, match="damaged"):
        asyncio.run(store.read("s"))


@pytest.mark.parametrize("path", ["~/new/a.db", "new/a.db"])
def test_sqlite_makes_private_files_on_first_use(path, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    store = open_store(f"sqlite:///{path}")
    monkeypatch.chdir("/")
    assert not (tmp_path / "new").exists()
    run(store.create("s", None, {}))
    modes = {file.name: stat.S_IMODE(file.stat().st_mode) for file in (tmp_path / "new").iterdir()}
    assert modes == {"a.db": 0o600, "a.db-wal": 0o600, "a.db-shm": 0o600}


def test_sqlite_leaves_a_file_that_is_no_database(tmp_path, sqlite_url):
    (tmp_path / "segue.db").write_text("my notes " * 100)
    with pytest.raises(StoreError, match=r"segue\.db.*not a database"):
        run(open_store(sqlite_url).heads())
    assert (tmp_path / "segue.db").read_text() == "my notes " * 100


def test_sqlite_waits_for_a_writer_without_blocking_the_loop(tmp_path, sqlite_url):
    async def wait():
        store, rival = open_store(sqlite_url), sqlite3.connect(tmp_path / "segue.db")
        await store.heads()
        rival.execute("BEGIN IMMEDIATE")
        creating = asyncio.create_task(store.create("s", None, {}))
        assert (await asyncio.wait([creating], timeout=0.05))[1] == {creating}
        rival.close()
        assert (await creating).id == "s"

    asyncio.run(wait())
