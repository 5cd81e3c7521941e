"""Retry by cause, cooldowns and breakers, on injected time."""

import asyncio
import logging

import pytest

import segue
from tests.clock import now, on_injected_time
from tests.servers import free_port
from tests.upstream import RESET, Response, Upstream, fail, says


def pool(*keys, model="chat/m", **route):
    return {"instances": [{"model": model, "api_key": key} for key in keys], "strategy": "in_order", **route}


def outcomes(result):
    return [attempt.outcome for attempt in result.attempts]


def until(moment, before):
    return lambda seen: before if seen.time < moment else says()


@on_injected_time
async def test_passing_failures_are_retried_with_growing_jittered_waits():
    async with Upstream(fail(500), Response([], delay=RESET), fail(529), fail(503), says()) as up:
        reply = await segue.Client(up.config()).achat("Hi", model="chat/m", user="ada", project="shop", tags=["t"])
    assert outcomes(reply) == ["server", "network", "server", "server", "ok"]
    gaps = [later.time - earlier.time for earlier, later in zip(up.seen, up.seen[1:], strict=False)]
    assert all(0.25 * 2**n <= gap <= 0.5 * 2**n for n, gap in enumerate(gaps))
    assert {(a.user, a.project, a.tags, a.purpose) for a in reply.attempts} == {("ada", "shop", ("t",), "main")}
    assert reply.cost == 0.00002


@on_injected_time
async def test_there_is_one_attempt_budget_and_the_error_shows_every_attempt():
    """Retries at several layers do not multiply the number of requests."""
    async with Upstream(fail(429, "Slow down")) as up:
        client = segue.Client(up.config(routes={"r": pool("a", "b", fallbacks=["claude/m", "gemini/m"])}))
        with pytest.raises(segue.RateLimitError) as caught:
            await client.achat("Hi", model="r")
    assert len(up.seen) == len(caught.value.attempts) == 6
    assert "4. gemini/m: rate_limit: Slow down" in str(caught.value)


@pytest.mark.parametrize("headers", [{}, {"retry_after": 1}, {"retry_after": 30}])
@on_injected_time
async def test_the_defaults_ride_out_two_minutes_of_throttling_on_one_key(headers, caplog):
    async with Upstream(until(now() + 120, fail(429, **headers))) as up:
        client = segue.Client(up.config())
        replies = await asyncio.gather(*(client.achat("Hi", model="chat/m") for _ in range(20)))
    assert {reply.text for reply in replies} == {"ok"}
    assert any(record.levelno == logging.WARNING and "Waiting" in record.message for record in caplog.records)


@on_injected_time
async def test_a_refused_connection_or_a_wrong_path_fails_within_seconds_every_time():
    async with Upstream(fail(404)) as up:
        client = segue.Client(up.config(providers={"dead": {"base_url": f"http://127.0.0.1:{free_port()}"}}))
        for model, kind in [("dead/m", segue.NetworkError), ("chat/m", segue.NotFoundError)] * 6:
            began = now()
            with pytest.raises(kind):
                await client.achat("Hi", model=model)
            assert now() - began < 2


@on_injected_time
async def test_a_bad_request_is_never_sent_again():
    async with Upstream(fail(400, "messages.3: bad history")) as up:
        with pytest.raises(segue.BadRequestError):
            await segue.Client(up.config(routes={"r": pool("a", "b", fallbacks=["chat/n"])})).achat("Hi", model="r")
    assert len(up.seen) == 1


@on_injected_time
async def test_dead_keys_use_no_attempts_and_are_benched_for_every_model():
    keys = [f"dead{n}" for n in range(8)]
    answers = {"good": says(), "dead0": fail(429, code="insufficient_quota")}
    async with Upstream(lambda seen: answers.get(seen.key, fail(401))) as up:
        routes = {"r": pool(*keys, "good"), "other": pool(*keys, "good", model="chat/n")}
        client = segue.Client(up.config(routes=routes, retry={"attempts": 1}))
        assert outcomes(await client.achat("Hi", model="r")) == ["quota"] + ["auth"] * 7 + ["ok"]
        assert outcomes(await client.achat("Hi", model="other")) == ["ok"]
        answers["dead0"] = says()
        await asyncio.sleep(301)
        await client.achat("Hi", model="r")
    assert up.seen[-1].key == "dead0"


@on_injected_time
async def test_an_only_key_is_tried_again_as_soon_as_it_is_mended():
    async with Upstream(fail(401), says()) as up:
        client = segue.Client(up.config())
        with pytest.raises(segue.AuthError):
            await client.achat("Hi", model="chat/m")
        assert (await client.achat("Hi", model="chat/m")).text == "ok"
        assert (await client.ahealth())[0].state == "closed"


@on_injected_time
async def test_a_huge_retry_after_benches_the_target_and_is_not_slept_through():
    async with Upstream(lambda seen: fail(429, retry_after=250000) if seen.key != "b" else says()) as up:
        client, began = segue.Client(up.config(routes={"r": pool("a", "b"), "alone": pool("a")})), now()
        assert outcomes(await client.achat("Hi", model="r")) == ["rate_limit", "ok"]
        assert outcomes(await client.achat("Hi", model="r")) == ["ok"]
        with pytest.raises(segue.RateLimitError, match="250000 s"):
            await client.achat("Hi", model="alone")
        assert (now() - began, len(up.seen)) == (0, 3)


@on_injected_time
async def test_a_rate_limit_holds_for_one_model_on_one_key():
    async with Upstream(lambda seen: fail(429, retry_after=60) if seen.body["model"] == "m" else says()) as up:
        client, began = segue.Client(up.config(routes={"r": {"model": "chat/m", "fallbacks": ["chat/n"]}})), now()
        reply = await client.achat("Hi", model="r")
        assert (reply.model, [change.kind for change in reply.changes], now()) == ("chat/n", ["fallback"], began)
        assert [(s.model, s.state, s.cause, s.retry_in) for s in await client.ahealth()] == [
            ("chat/m", "open", "rate_limit", 60),
            ("chat/n", "closed", None, 0),
        ]


@on_injected_time
async def test_when_all_are_cooling_down_the_call_waits_visibly_for_the_first():
    async with Upstream(fail(429, retry_after=5), fail(429, retry_after=2), says()) as up:
        client, began = segue.Client(up.config(routes={"r": pool("a", "b")})), now()
        events = [event async for event in client.astream("Hi", model="r")]
        assert events == [segue.Wait(2, "rate limit"), segue.TextDelta("ok")]
        assert (now() - began, up.seen[-1].key) == (2, "b")
        up.will(fail(429, retry_after=500))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.achat("Hi", model="r"), 10)


@on_injected_time
async def test_a_breaker_opens_lets_one_probe_through_and_closes():
    async with Upstream(fail(500)) as down, Upstream(says(delay=1)) as up:
        providers = {"down": {"base_url": down.url}}
        client = segue.Client(
            up.config(providers=providers, routes={"r": {"model": "down/m", "fallbacks": ["chat/m"]}})
        )

        async def burst():
            return await asyncio.gather(*(client.achat("Hi", model="r") for _ in range(10)))

        await burst()
        await burst()
        assert (len(down.seen), (await client.ahealth())[0].state) == (10, "half_open")
        await burst()
        assert (len(down.seen), (await client.ahealth())[0].retry_in) == (11, 3)
        down.will(says(delay=1))
        await asyncio.sleep(3)
        assert [reply.model for reply in await burst()].count("down/m") == 1
        assert {reply.model for reply in await burst()} == {"down/m"}


@on_injected_time
async def test_a_cancelled_probe_makes_way_for_another():
    async with Upstream(fail(500), says(delay=100), says()) as up:
        client = segue.Client(up.config(health={"failures": 1}))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.achat("Hi", model="chat/m"), 5)
        began = now()
        await client.achat("Hi", model="chat/m")
        assert now() == began


@on_injected_time
async def test_the_deadline_ends_the_waiting():
    async with Upstream(fail(429, retry_after=4)) as up:
        began = now()
        with pytest.raises(segue.RateLimitError):
            await segue.Client(up.config(retry={"deadline": 10})).achat("Hi", model="chat/m")
    assert (now() - began, len(up.seen)) == (8, 3)


@on_injected_time
async def test_a_fallback_without_a_key_does_not_hide_the_real_error():
    async with Upstream(fail(500, "Down")) as up:
        client = segue.Client(up.config(routes={"r": {"model": "chat/m", "fallbacks": ["deepseek"]}}))
        with pytest.raises(segue.ServerError, match="No key for deepseek"):
            await client.achat("Hi", model="r")


@on_injected_time
async def test_active_checks_find_an_outage_without_a_model_call():
    async with Upstream(fail(503)) as up:
        client = segue.Client(up.config(routes={"r": "chat/m"}))
        await client.runtime.health_checks.check_all()
        assert (await client.ahealth())[0].state == "open"
        up.will(fail(200))
        await client.runtime.health_checks.check_all()
        assert (await client.ahealth())[0].state == "half_open"
    assert {(seen.method, seen.path) for seen in up.seen} == {("GET", "/models")}


def test_active_checks_begin_with_the_first_call(connect, upstream):
    upstream.will(lambda seen: says() if seen.method == "POST" else upstream.left.set() or fail(404))
    connect(upstream.config(health={"check_every": 60})).chat("Hi", model="chat/m")
    assert upstream.left.wait(10)
