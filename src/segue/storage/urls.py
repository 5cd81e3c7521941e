"""From a URL to a store or a database. Opening does no I/O, and imports only what the URL calls for."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import platformdirs

from segue.core.errors import ConfigError
from segue.storage.sessions.protocol import Store

if TYPE_CHECKING:
    from segue.storage.database import Database
    from segue.storage.redis import RedisConnection


def default_database() -> str:
    """The SQLite file in the user's data folder."""
    return f"sqlite:///{platformdirs.user_data_path('segue') / 'segue.db'}"


def open_store(url: str) -> Store:
    """The session store at `memory://`, `sqlite:///file.db`, `postgresql://...` or `redis://...`."""
    match _scheme(url):
        case "memory":
            from segue.storage.sessions.memory import MemoryStore

            return MemoryStore(**_bounds(url))
        case "redis" | "rediss":
            from segue.storage.redis import RedisStore

            return RedisStore(_server(url))
        case "sqlite" | "postgresql" | "postgres":
            from segue.storage.sessions.sql import SqlStore

            return SqlStore(open_database(url))
    raise _unknown(url, "memory://, sqlite:///segue.db, postgresql://host/database or redis://host")


def open_database(url: str) -> "Database":
    """The SQL database at `sqlite:///relative.db`, `sqlite:////absolute.db` or `postgresql://...`."""
    match _scheme(url):
        case "sqlite":
            from segue.storage.sqlite import Sqlite

            path = url.removeprefix("sqlite:///")
            if path in (url, "", ":memory:"):
                raise ConfigError("A SQLite URL names a file: sqlite:///relative.db or sqlite:////absolute.db.")
            return Sqlite(Path(path).expanduser().absolute())
        case "postgresql" | "postgres":
            from segue.storage.postgres import Postgres

            return Postgres(_server(url))
    raise _unknown(url, "sqlite:///segue.db or postgresql://host/database")


def open_redis(url: str) -> "RedisConnection":
    """The Redis server at `redis://...` or `rediss://...`."""
    from segue.storage.redis import RedisConnection

    if _scheme(url) not in ("redis", "rediss"):
        raise _unknown(url, "redis://host")
    return RedisConnection(_server(url))


def _scheme(url: str) -> str:
    found = re.match(r"([\w+.-]+)://", url)
    return found[1] if found else ""


def _unknown(url: str, choices: str) -> ConfigError:
    fault = f"{_scheme(url)}:// is not a kind of store that works here" if _scheme(url) else "The store is not a URL"
    return ConfigError(f"{fault}. Use {choices}.")


def _server(url: str) -> str:
    # A driver would take part of such a password for the host or port, and quote it in its error.
    if re.search(r"[@/?#\[\]].*@", url.partition("://")[2]):
        raise ConfigError("Percent-encode @ / ? # [ and ] in the store URL's user and password: %40 for @, %2F for /.")
    return url


def _bounds(url: str) -> dict[str, int]:
    bounds = {}
    for option in filter(None, url.removeprefix("memory://").removeprefix("?").split("&")):
        found = re.fullmatch(r"(max_sessions|max_messages)=([1-9][0-9]*)", option)
        if not found:
            raise ConfigError(f"memory:// takes ?max_sessions=N&max_messages=N with N above 0, not {option!r}.")
        bounds[found[1]] = int(found[2])
    return bounds
