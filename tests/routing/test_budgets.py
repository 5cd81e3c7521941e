"""Spending limits."""

import asyncio
import subprocess
import sys
import time

import pytest

import segue
from segue.routing import budgets
from tests.upstream import HANG, Response, fail, says

PRICES = {"dear": {"price": {"input": 0, "output": 1000}}, "free": {"price": {"input": 0, "output": 0}}, "unpriced": {}}
HALF = {"model": "p/dear", "max_tokens": 500}
"""A call that reserves, and costs, half a dollar."""


@pytest.fixture
def settings(upstream):
    upstream.will(says(usage=(1, 500), delay=0.02))
    return lambda *limits, **more: upstream.config(providers={"p": {"models": PRICES}}, budgets=list(limits), **more)


def answered(client, count, **options):
    return sum(isinstance(r, segue.Reply) for _, r in client.batch(["Hi"] * count, concurrency=count, **HALF | options))


def test_concurrent_calls_do_not_pass_a_budget_which_outlasts_a_restart(connect, settings, store_url):
    config = settings({"usd": 1, "by": "user", "per": "month"}, store=store_url)
    client = connect(config)
    assert [answered(client, 8, user=user) for user in ("ada", "bob")] == [2, 2]
    with pytest.raises(segue.BudgetError, match=r"\$1 a month for user 'ada' is used up"):
        (client if store_url == "memory://" else connect(config)).chat("Hi", user="ada", **HALF)
    assert client.chat("Hi", model="p/free", user="ada").cost == 0


def test_a_call_that_does_not_fit_beside_those_in_flight_waits_for_them(connect, settings, upstream):
    upstream.will(says(usage=(1, 10), delay=0.02))
    assert (answered(connect(settings({"usd": 1.2})), 10), upstream.most_busy) == (10, 2)


def test_failed_and_cancelled_calls_give_their_reservation_back(connect, settings, upstream, store_url):
    client = connect(settings({"usd": 0.6}, store=store_url, retry={"deadline": 5}))
    upstream.will(fail(400), Response([], delay=HANG), says())
    assert answered(client, 1) == 0
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(client.achat("Hi", **HALF), 0.5))
    assert answered(client, 1) == 1


def test_an_unpriced_model_or_a_missing_field_is_refused_with_the_fix(connect, settings, upstream):
    client = connect(
        settings({"usd": 1, "by": "project"}, routes={"r": {"model": "p/unpriced", "fallbacks": ["p/free"]}})
    )
    with pytest.raises(segue.BudgetError, match=r"providers\.p\.models\.unpriced\.price"):
        client.chat("Hi", model="p/unpriced", project="x")
    with pytest.raises(segue.BudgetError, match="Pass project="):
        client.chat("Hi", **HALF)
    assert (client.chat("Hi", model="r", project="x").model, len(upstream.seen)) == ("p/free", 1)


def test_a_used_up_budget_moves_to_its_route_until_a_harder_one_refuses(connect, settings):
    client = connect(settings({"usd": 0.5, "then": "chat/cheap"}, {"usd": 0.5015}))
    replies = [client.chat("Hi", **HALF) for _ in range(3)]
    assert [(r.model, [change.kind for change in r.changes]) for r in replies] == [
        ("p/dear", []),
        *[("chat/cheap", ["budget"])] * 2,
    ]
    assert answered(client, 1) == 0


def test_budgets_by_session_for_one_name_and_by_day(connect, settings, monkeypatch):
    limits = [
        {"usd": 0.5, "by": "session", "optional": True},
        {"usd": 0.5, "by": "user", "only": "ada", "per": "day", "optional": True},
    ]
    client = connect(settings(*limits))
    client.session("a").send("Hi", **HALF)
    with pytest.raises(segue.BudgetError, match="session 'a'"):
        client.session("a").send("Hi", **HALF)
    assert [answered(client, 2, user=user) for user in ("ada", "bob", None)] == [1, 2, 2]
    tomorrow = time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert answered(client, 2, user="ada") == 1


SPENDER = """
import segue, segue.routing.budgets
segue.routing.budgets.RESERVATION_LIFETIME = {hold}
with segue.Client({config!r}) as client:
    print(sum(getattr(r, "cost", 0) for _, r in client.batch(["Hi"] * 50, concurrency=50, **{options!r})))
"""


def spender(config, hold=budgets.RESERVATION_LIFETIME):
    code = SPENDER.format(config=config, options=HALF, hold=hold)
    return subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True)


def test_two_hundred_calls_from_four_processes_spend_a_budget_and_no_more(settings, upstream, shared_store_url):
    upstream.will(lambda _: says(usage=(1, 100 + len(upstream.seen) * 37 % 400), delay=0.02))
    processes = [spender(settings({"usd": 20}, store=shared_store_url)) for _ in range(4)]
    assert 20 <= sum(float(process.communicate()[0]) for process in processes) + 1e-9 < 20.5


def test_a_reservation_is_renewed_while_its_process_lives_and_expires_when_it_dies(
    connect, settings, upstream, shared_store_url
):
    config = settings({"usd": 0.6}, store=shared_store_url)
    upstream.will(Response([], delay=HANG), says())
    with spender(config, hold=1.5) as process:
        while not upstream.seen:
            time.sleep(0.01)
        try:
            with pytest.raises(segue.BudgetError, match="Other calls held"):
                connect(config | {"retry": {"deadline": 2.5}}).chat("Hi", **HALF)
        finally:
            process.kill()
    assert answered(connect(config), 1) == 1
