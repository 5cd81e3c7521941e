"""Turn a URL into a connection or a session store.

Opening does no I/O, and imports only the backend that the URL names.
"""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from segue.core.errors import ConfigError
from segue.storage.sessions.protocol import Store

if TYPE_CHECKING:
    from segue.storage.connections.database import Database
    from segue.storage.connections.redis import RedisConnection


def default_database_url() -> str:
    """Return the URL of the SQLite file in the user's data folder."""
    import platformdirs

    path = platformdirs.user_data_path("segue") / "segue.db"
    return f"sqlite:///{path}"


def open_store(url: str) -> Store:
    """Open the session store at `memory://`, `sqlite:///file.db`, `postgresql://...` or `redis://...`.

    Raises:
        ConfigError: The URL is malformed, or of another kind.
    """
    match _parse_scheme(url):
        case "memory":
            from segue.storage.sessions.memory import MemoryStore

            return MemoryStore(**_parse_memory_limits(url))
        case "redis" | "rediss":
            from segue.storage.sessions.redis import RedisStore

            return RedisStore(open_redis(url))
        case "sqlite" | "postgresql" | "postgres":
            from segue.storage.sessions.sql import SqlStore

            return SqlStore(open_database(url))
    raise _unsupported_url_error(url, "memory://, sqlite:///segue.db, postgresql://host/database or redis://host")


def open_database(url: str) -> "Database":
    """Open the SQL database at `sqlite:///relative.db`, `sqlite:////absolute.db` or `postgresql://...`.

    Raises:
        ConfigError: The URL is malformed, or of another kind.
    """
    match _parse_scheme(url):
        case "sqlite":
            from segue.storage.connections.sqlite import Sqlite

            return Sqlite(_parse_sqlite_path(url))
        case "postgresql" | "postgres":
            from segue.storage.connections.postgres import Postgres

            _require_encoded_credentials(url)
            return Postgres(url)
    raise _unsupported_url_error(url, "sqlite:///segue.db or postgresql://host/database")


def open_redis(url: str) -> "RedisConnection":
    """Open the Redis server at `redis://...` or `rediss://...`.

    Raises:
        ConfigError: The URL is malformed, or of another kind.
    """
    from segue.storage.connections.redis import RedisConnection

    if _parse_scheme(url) not in ("redis", "rediss"):
        raise _unsupported_url_error(url, "redis://host")
    _require_encoded_credentials(url)
    return RedisConnection(url)


def _parse_scheme(url: str) -> str:
    """Return the part before `://`, or an empty string if the text is not a URL."""
    match = re.match(r"([\w+.-]+)://", url)
    return match[1] if match else ""


def _parse_sqlite_path(url: str) -> Path:
    """Return the file's absolute path, which stays right if the program later changes its working folder."""
    path = url.removeprefix("sqlite:///")
    has_prefix = path != url
    if not has_prefix or path in ("", ":memory:"):
        raise ConfigError("A SQLite URL names a file: sqlite:///relative.db or sqlite:////absolute.db.")
    return Path(path).expanduser().absolute()


def _parse_memory_limits(url: str) -> dict[str, int]:
    """Return the options of a URL such as `memory://?max_sessions=100`."""
    query = url.removeprefix("memory://").removeprefix("?")
    limits = {}
    for option in query.split("&"):
        if not option:
            continue
        match = re.fullmatch(r"(max_sessions|max_messages)=([1-9][0-9]*)", option)
        if not match:
            raise ConfigError(f"memory:// takes ?max_sessions=N&max_messages=N with N above 0, not {option!r}.")
        limits[match[1]] = int(match[2])
    return limits


def _require_encoded_credentials(url: str) -> None:
    """Refuse a URL whose user or password holds a character that has a meaning in URLs.

    A driver would take part of such a password for the host or the port, and quote it in its error.
    """
    after_scheme = url.partition("://")[2]
    if re.search(r"[@/?#\[\]].*@", after_scheme):
        raise ConfigError("Percent-encode @ / ? # [ and ] in the store URL's user and password: %40 for @, %2F for /.")


def _unsupported_url_error(url: str, choices: str) -> ConfigError:
    """Build the error for a URL of the wrong kind. It quotes only the scheme, as the rest may hold a password."""
    scheme = _parse_scheme(url)
    if not scheme:
        return ConfigError(f"The store is not a URL. Use {choices}.")
    return ConfigError(f"{scheme}:// is not a kind of store that works here. Use {choices}.")
