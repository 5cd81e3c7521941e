"""Wrong URLs, and servers that refuse or go away."""

import socket
import sys
import traceback

import pytest
import redis

from segue.core.bridge import run
from segue.core.errors import ConfigError, StoreError
from segue.storage import open_store

PASSWORD = "hunter2-hunter2"


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        (f"mysql://ada:{PASSWORD}@127.0.0.1/db", "mysql:// is not"),
        (f"host=127.0.0.1 password={PASSWORD}", "not a URL"),
        ("sqlite://segue.db", "sqlite:///relative.db"),
        ("sqlite:///:memory:", "names a file"),
        ("memory://?max_session=3", "max_sessions=N"),
        ("memory://?max_sessions=0", "above 0"),
        (f"postgresql://ada:{PASSWORD}/x@127.0.0.1/db", "Percent-encode"),
        (f"redis://:{PASSWORD}#@127.0.0.1", "Percent-encode"),
    ],
)
def test_a_wrong_url_gets_advice(url, advice):
    with pytest.raises(ConfigError, match=advice) as caught:
        open_store(url)
    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "redis", "rediss"])
@pytest.mark.parametrize("rest", ["{port}", "port", "{port}/0?nonsense=1"])
def test_a_failure_to_connect_holds_no_password(scheme, rest):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        store = open_store(f"{scheme}://ada:{PASSWORD}@127.0.0.1:" + rest.format(port=closed.getsockname()[1]))
        with pytest.raises(StoreError, match="Check the store's URL") as caught:
            run(store.heads())
    run(store.close())
    assert caught.value.__context__ is None
    assert PASSWORD not in "".join(traceback.format_exception(caught.value)) + repr(vars(store))


@pytest.mark.parametrize(("scheme", "driver"), [("postgres", "asyncpg"), ("redis", "redis")])
def test_a_missing_driver_names_its_extra(scheme, driver, monkeypatch):
    monkeypatch.setitem(sys.modules, driver, None)
    store = open_store(f"{scheme}://127.0.0.1")
    with pytest.raises(ConfigError, match=f"`{scheme}` extra"):
        run(store.heads())


def test_redis_is_used_again_once_it_is_back(private_redis):
    store = open_store(private_redis.url)
    run(store.create("s", None, {}))
    private_redis.kill()
    with pytest.raises(StoreError, match="Redis failed"):
        run(store.heads())
    private_redis.start()
    assert run(store.create("t", None, {})).id == "t"
    run(store.close())


def test_postgres_is_used_again_after_it_drops_connections(postgres_url):
    store, admin = open_store(postgres_url), open_store(postgres_url).database
    head = run(store.create("s", None, {}))
    others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
    assert run(admin.fetch(f"SELECT pg_terminate_backend(pid, 5000) {others}"))
    assert run(store.heads()) == [head]
    run(store.close())
    run(admin.close())


def test_a_newer_redis_format_is_refused_untouched(redis_url):
    store = open_store(redis_url)
    with redis.from_url(redis_url) as server:
        server.set("segue:version:sessions", 99)
        with pytest.raises(StoreError, match=r"format 99.*Upgrade"):
            run(store.create("s", None, {}))
        assert (server.dbsize(), server.get("segue:version:sessions")) == (1, b"99")
    run(store.close())
