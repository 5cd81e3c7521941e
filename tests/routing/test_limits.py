"""Our own limits, batches, and state shared through Redis."""

import asyncio
import itertools
import logging
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import segue
from tests.clock import now, on_injected_time
from tests.upstream import HANG, Response, Upstream, fail, says, whole


def limited(upstream, *keys, settings=None, **caps):
    instances = [{"model": "chat/m", "api_key": key, **caps} for key in keys or ["k"]]
    return upstream.config(routes={"r": {"instances": instances}}, **settings or {})


def most_in_a_minute(times):
    return max(sum(start <= other < start + 60 for other in times) for start in times)


@on_injected_time
async def test_no_minute_holds_more_than_rpm_and_calls_go_in_order():
    async with Upstream() as up:
        client, began = segue.Client(limited(up, rpm=10, concurrency=1)), now()
        await asyncio.gather(*(client.achat(str(n), model="r") for n in range(35)))
    assert most_in_a_minute([seen.time for seen in up.seen]) == 10
    assert [seen.body["messages"][0]["content"] for seen in up.seen] == [str(n) for n in range(35)]
    assert now() - began < 185


@on_injected_time
async def test_tokens_are_reserved_and_then_settled_at_what_was_used():
    async with Upstream(says(usage=(90, 10), delay=1)) as up:
        client = segue.Client(limited(up, tpm=1000))
        await asyncio.gather(*(client.achat("Hi", model="r", max_tokens=400) for _ in range(12)))
        assert (up.most_busy, most_in_a_minute([seen.time for seen in up.seen])) == (2, 6)
        assert (await client.achat("word " * 2000, model="r")).text == "ok"


@on_injected_time
async def test_the_queue_is_bounded_and_a_cancelled_call_gives_up_its_place():
    async with Upstream(Response([], delay=HANG), says()) as up:
        client = segue.Client(limited(up, concurrency=1, settings={"limits": {"queue": 2}}))
        running, waiting, last = (asyncio.create_task(client.achat(name, model="r")) for name in "abc")
        await asyncio.sleep(1)
        assert (await client.ahealth())[0].queued == 2
        with pytest.raises(segue.RateLimitError, match=r"limits\.queue"):
            await client.achat("d", model="r")
        waiting.cancel()
        running.cancel()
        assert (await last).text == "ok"
    assert [seen.body["messages"][0]["content"] for seen in up.seen] == ["a", "c"]


@on_injected_time
async def test_a_providers_headers_slow_the_next_call():
    headers = {
        "x_ratelimit_remaining_requests": 0,
        "x_ratelimit_limit_requests": 3,
        "x_ratelimit_reset_requests": "1m0s",
    }
    async with Upstream(whole({"choices": [{"message": {"content": "ok"}}]}, **headers)) as up:
        client = segue.Client(up.config())
        for _ in range(2):
            await client.achat("Hi", model="chat/m")
    assert up.seen[1].time - up.seen[0].time == 20


def test_one_clients_limits_hold_across_threads_and_loops(connect, upstream):
    upstream.will(says(delay=0.01))
    client = connect(limited(upstream, concurrency=2))
    ways = [lambda: client.chat("Hi", model="r"), lambda: asyncio.run(client.achat("Hi", model="r"))] * 20
    with ThreadPoolExecutor(8) as threads:
        assert len(list(threads.map(lambda way: way(), ways))) == 40
    assert upstream.most_busy == 2


@on_injected_time
async def test_a_batch_runs_at_the_full_rate_of_its_pool():
    async with Upstream(says(delay=1)) as up:
        client, began = segue.Client(limited(up, "a", "b", "c", rpm=20)), now()
        done = [index async for index, _ in client.abatch(map(str, range(240)), model="r", concurrency=30)]
    assert (sorted(done), now() - began < 190) == (list(range(240)), True)


def test_a_batch_is_lazy_and_gives_errors_in_place(client, upstream):
    upstream.will(lambda seen: fail(400) if b'"1"' in seen.raw else says())
    pulled, threads = itertools.count(), set()
    prompts = (threads.add(threading.get_ident()) or ([] if n == 2 else str(n)) for n in pulled)
    results = dict(itertools.islice(client.batch(prompts, model="chat/m", concurrency=4), 30))
    assert [type(results[n]) for n in range(3)] == [segue.Reply, segue.BadRequestError, segue.InputError]
    assert (next(pulled) <= 34, threads) == (True, {threading.get_ident()})


WORKER = """
import segue
client = segue.Client({config!r})
def burst():
    print(sum(isinstance(r, segue.Reply) for _, r in client.batch(["Hi"] * 20, model="r", concurrency=20)), flush=True)
burst()
input()
burst()
"""


def test_four_processes_keep_one_rpm_limit_and_go_on_when_redis_is_killed(upstream, private_redis):
    config = limited(upstream, rpm=30, settings={"redis": private_redis.url, "retry": {"deadline": 3}})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen([sys.executable, "-c", WORKER.format(config=config)], **pipes) for _ in range(4)]
    first = [int(worker.stdout.readline()) for worker in workers]
    assert sum(first) == len(upstream.seen) == 30
    private_redis.kill()
    for worker in workers:
        worker.stdin.write("\n")
        worker.stdin.flush()
    for worker, before in zip(workers, first, strict=True):
        out, errors = worker.communicate()
        assert (int(out), errors.count("is away")) == (min(20, 30 - before), 1)


def test_concurrency_tokens_and_health_are_shared(connect, upstream, redis_url):
    upstream.will(says(delay=0.02))
    clients = [connect(limited(upstream, concurrency=2, tpm=10_000, settings={"redis": redis_url})) for _ in range(3)]
    with ThreadPoolExecutor(9) as threads:
        list(threads.map(lambda client: client.chat("Hi", model="r", max_tokens=4000), clients * 6))
    assert upstream.most_busy == 2
    a, b = (connect(limited(upstream, "x", "y", settings={"redis": redis_url})) for _ in range(2))
    upstream.will(lambda seen: fail(429, retry_after=60) if seen.key == "x" else says())
    assert [len(client.chat("Hi", model="r").attempts) for client in (a, b, b)] == [2, 1, 1]


def test_processes_send_one_probe_between_them_and_all_see_the_recovery(connect, upstream, redis_url):
    settings = {"redis": redis_url, "health": {"failures": 1, "cooldown": 0.2}, "retry": {"attempts": 1}}
    clients = [connect(upstream.config(**settings)) for _ in range(4)]
    upstream.will(fail(500), says(delay=0.5), says())
    with pytest.raises(segue.ServerError):
        clients[0].chat("Hi", model="chat/m")
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda client: client.chat("Hi", model="chat/m"), clients))
    assert upstream.seen[2].time - upstream.seen[1].time >= 0.5
    assert {client.health()[0].state for client in clients} == {"closed"}


def test_a_process_rejoins_when_redis_is_back(connect, upstream, private_redis, caplog):
    client = connect(limited(upstream, rpm=1000, settings={"redis": private_redis.url}))
    client.chat("Hi", model="r")
    private_redis.kill()
    with caplog.at_level(logging.INFO, "segue"):
        client.chat("Hi", model="r")
        private_redis.start()
        for _ in range(100):
            if client.chat("Hi", model="r") and "Redis is back" in caplog.text:
                break
            time.sleep(0.1)
    assert [record.levelname for record in caplog.records if record.name == "segue"] == ["WARNING", "INFO"]
