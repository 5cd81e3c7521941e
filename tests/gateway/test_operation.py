"""`segue serve` and `segue keys` in processes of their own: reloading, draining, workers and replicas."""

import contextlib
import json
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.gateway.conftest import asking, until
from tests.upstream import HANG, STOP, Response, delta, says, sse


def command(tmp_path, config, *arguments):
    (path := tmp_path / "command.yaml").write_text(yaml.safe_dump(config))
    argv = [sys.executable, "-m", "segue", *arguments, "--config", path]
    return subprocess.run(argv, capture_output=True, text=True, timeout=60)


@contextlib.contextmanager
def held_stream(gateway, upstream):
    """A stream that is open during the block, and must end well after it."""
    over = threading.Event()

    def steps():
        yield from sse(delta("first")).steps
        while not over.is_set():
            yield 0.02
        yield from sse(delta("last"), STOP).steps

    upstream.will(Response(steps(), headers=sse().headers), says())
    path, body = asking("chat", "r", True)
    with gateway.stream("POST", path, json=body) as response:
        yield
        over.set()
        assert b'"last"' in response.read() and response.text.endswith("[DONE]\n\n")


def test_the_config_reloads_under_a_stream_and_a_bad_one_changes_nothing(launched, upstream, sqlite_url):
    limited = {"instances": [{"model": "chat/limited", "rpm": 1}]}
    config = upstream.config(store=sqlite_url, routes={"r": "chat/old", "limited": limited}, retry={"deadline": 1})
    gateway = launched(config)
    assert gateway.ask(model="limited").status_code == 200
    with held_stream(gateway, upstream):
        config["routes"]["r"] = "chat/new"
        gateway.path.write_text(yaml.safe_dump(config))
        until(lambda: gateway.ask(model="r").headers["x-segue-model"] == "chat/new")
        for n, bad in enumerate(["routs: {}", "", yaml.safe_dump(config | {"store": "memory://"})], 1):
            gateway.path.write_text(bad)
            until(lambda n=n: gateway.log.read_text().count("old one stays") == n)
        assert "Did you mean routes" in gateway.log.read_text()
        assert gateway.ask(model="r").headers["x-segue-model"] == "chat/new"
    assert gateway.ask(model="limited").status_code == 429


def test_a_shutdown_drains_and_writes_the_ledger(launched, upstream, sqlite_url, connect):
    gateway = launched(config := upstream.config(store=sqlite_url, routes={"r": "chat/m"}))

    def refuses():
        with contextlib.suppress(httpx.TransportError):
            return not gateway.get("/ready")
        return True

    with held_stream(gateway, upstream):
        gateway.process.send_signal(signal.SIGTERM)
        until(refuses)
    assert gateway.process.wait(20) in (0, -signal.SIGTERM)
    assert [record.outcome for record in connect(config).records()] == ["ok"]
    assert "Traceback" not in gateway.log.read_text()


def test_what_outlasts_the_drain_is_told_so(launched, upstream, sqlite_url, connect):
    gateway = launched(config := upstream.config(store=sqlite_url, gateway={"drain": 1}))
    upstream.will(lambda seen: sse(delta("first"), HANG) if seen.streamed else Response([], delay=HANG))
    with ThreadPoolExecutor() as pool:
        whole, stream = [pool.submit(gateway.ask, stream=stream) for stream in (False, True)]
        until(lambda: len(upstream.seen) == 2)
        gateway.process.send_signal(signal.SIGTERM)
        assert (whole.result().status_code, "is stopping" in stream.result().text) == (503, True)
    gateway.process.wait(20)
    assert [record.outcome for record in connect(config).records()] == ["cancelled"] * 2


def test_it_does_not_start_open_or_with_limits_that_would_multiply(tmp_path, upstream, sqlite_url):
    config = upstream.config(store=sqlite_url)
    limited = config | {"routes": {"r": {"instances": [{"model": "chat/m", "rpm": 5}]}}}
    for given, arguments, cause in [
        (config, ["--host", "192.0.2.1"], "needs keys"),
        (config, ["--port", str(upstream.port)], "Cannot listen"),
        (limited, ["--workers", "2"], "limits of routes.r anew"),
        (config | {"store": "memory://"}, ["--workers", "2"], "cannot share budgets"),
        ({"store": sqlite_url}, [], "serves only what its config names"),
    ]:
        done = command(tmp_path, given, "serve", "--port", "0", *arguments)
        assert (done.returncode, cause in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_workers_obey_a_new_key_at_once_and_count_together(tmp_path, launched, upstream, sqlite_url):
    gateway = launched(config := upstream.config(store=sqlite_url), "--workers", "2")
    key = command(tmp_path, config, "keys", "create", "ops", "--admin", "--budget", "5", "--per", "day").stdout.strip()
    anew = {"connection": "close", "authorization": f"Bearer {key}"}
    assert gateway.ask().status_code == 401
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: gateway.ask(headers=anew).status_code, range(40))) == {200}

    def counted():
        families = text_string_to_metric_families(gateway.get("/metrics", headers=anew).text)
        return sum(
            sample.value for family in families for sample in family.samples if sample.name == "segue_requests_total"
        )

    until(lambda: {counted() for _ in range(6)} == {40})
    listed = command(tmp_path, config, "keys").stdout
    assert "admin, all routes, $5 a day" in listed and key not in listed + gateway.log.read_text()
    assert command(tmp_path, config, "keys", "revoke", "ops").returncode == 0
    assert {gateway.ask(headers=anew).status_code for _ in range(6)} == {401}
    assert json.loads(command(tmp_path, config, "keys", "--json").stdout)[0]["revoked"]


def test_three_replicas_share_limits_budgets_and_sessions_and_outlive_a_kill(
    tmp_path, launched, upstream, postgres_url, redis_url
):
    config = upstream.config(store=postgres_url, redis=redis_url, sessions={"lease": 1})
    made = [["slow", "--rpm", "10"], ["poor", "--budget", "1"], ["talker"]]
    with ThreadPoolExecutor(9) as pool:
        slow, poor, talker = pool.map(
            lambda given: command(tmp_path, config, "keys", "create", *given).stdout.strip(), made
        )
        replicas = [launched(config) for _ in range(3)]

        def statuses(key, **fields):
            return sorted(pool.map(lambda n: replicas[n % 3].ask(key=key, **fields).status_code, range(30)))

        assert statuses(slow) == [200] * 10 + [429] * 20
        upstream.will(says(usage=(0, 50_000), delay=0.02))
        assert statuses(poor, max_tokens=50_000) == [200] * 10 + [402] * 20
        upstream.will(lambda seen: says(f"Re: {seen.body['messages'][-1]['content']}", delay=0.01))
        session, acknowledged = {"x-segue-session": "shared"}, []

        def talk(n):
            if n == 20:
                replicas[0].process.kill()
            try:
                response = replicas[n % 3].ask(stream=n % 2 == 0, key=talker, text=f"turn {n}", headers=session)
            except httpx.TransportError:
                assert n % 3 == 0
            else:
                assert response.status_code == 200 and f"Re: turn {n}" in response.text
                acknowledged.append(f"turn {n}")

        list(pool.map(talk, range(60)))
    replicas[1].ask(key=talker, headers=session)
    history = [message["content"] for message in upstream.seen[-1].body["messages"]]
    assert [f"Re: {text}" for text in history[:-1:2]] == history[1::2]
    assert 40 <= len(acknowledged) < 60 and set(acknowledged) <= set(history) and len(set(history)) == len(history)
    assert [replicas[2].ask(key=key).status_code for key in (slow, poor)] == [429, 402]
