"""Stalls, breaks after output, and hedging, on injected time."""

import asyncio

import pytest

import segue
from segue import Restart, TextDelta
from tests.calls.test_retries import outcomes
from tests.clock import now, on_injected_time
from tests.upstream import HANG, RESET, STOP, Response, Upstream, delta, fail, says, sse

PINGS = [b": ping\n\n", 5] * 200
FALLBACK = {"r": {"model": "chat/m", "fallbacks": ["chat/n"]}}


@on_injected_time
async def test_keep_alives_are_not_progress_and_a_stall_gets_a_new_connection_then_the_fallback():
    async with Upstream(says(delay=1), says(delay=1), sse(delta("a"), *PINGS)) as up:
        client = segue.Client(up.config(routes=FALLBACK, retry={"attempts": 3}))
        await asyncio.gather(*(client.achat("Hi", model="r") for _ in range(2)))
        began = now()
        with pytest.raises(segue.StreamError, match=r"No output came for 90 s.*another model"):
            [event async for event in client.astream("Hi", model="r")]
    assert now() - began == 270
    assert [seen.body["model"] for seen in up.seen[2:]] == ["m", "m", "n"]
    assert up.seen[3].connection == 3


@on_injected_time
async def test_long_thinking_a_slow_consumer_and_the_deadline_cut_no_healthy_stream():
    words = [step for n in range(40) for step in (delta("a" * 100), 40)]
    async with Upstream(sse(*PINGS[:36], *words, STOP)) as up:
        client = segue.Client(up.config(timeouts={"stall": 45}, retry={"deadline": 100}))
        async with client.astream("Hi", model="chat/m") as stream:
            async for _ in stream:
                await asyncio.sleep(500)
    assert (len(stream.reply.text), outcomes(stream.reply)) == (4000, ["ok"])


@on_injected_time
async def test_clocks_are_set_for_each_instance():
    """An instance has its own timeouts, so that one limit need not suit both fast and long-thinking models."""
    async with Upstream(Response([], delay=HANG)) as up:
        routes = {"r": {"instances": [{"model": "chat/m", "timeouts": {"first_output": 7}}]}}
        with pytest.raises(segue.StreamError, match="for 7 s"):
            await segue.Client(up.config(routes=routes, retry={"attempts": 1})).achat("Hi", model="r")


@pytest.mark.parametrize("before", [[delta(role="assistant")], [delta(reasoning_content="hm")]])
@on_injected_time
async def test_a_break_before_any_text_is_retried_unseen_by_a_text_consumer(before):
    async with Upstream(sse(*before, 1, RESET), says()) as up:
        assert [text async for text in segue.Client(up.config()).astream("Hi", model="chat/m").text_stream] == ["ok"]


BREAKS = pytest.mark.parametrize("ending", [[], [1, RESET], [HANG], [{"error": {"message": "Overloaded"}}]])


@BREAKS
@on_injected_time
async def test_an_event_consumer_gets_a_restart_and_a_fresh_answer(ending):
    async with Upstream(sse(delta("Step 1"), *ending), says("Fresh")) as up:
        stream = segue.Client(up.config(routes=FALLBACK)).astream("Hi", model="r")
        events = [event async for event in stream]
    assert [type(event) for event in events] == [TextDelta, Restart, TextDelta]
    assert (stream.reply.text, up.seen[1].body["messages"]) == ("Fresh", up.seen[0].body["messages"])
    assert stream.reply.cost > stream.reply.attempts[1].cost


@BREAKS
@on_injected_time
async def test_a_text_consumer_gets_an_error_with_the_partial_text(ending):
    async with Upstream(sse(delta("Step 1"), *ending), says()) as up:
        with pytest.raises(segue.StreamError) as caught:
            [text async for text in segue.Client(up.config(routes=FALLBACK)).astream("Hi", model="r").text_stream]
    assert (caught.value.partial, len(caught.value.attempts), len(up.seen)) == ("Step 1", 1, 1)


@pytest.mark.parametrize("second", [" three four.", "two three four.", "One and two three four."])
@on_injected_time
async def test_continuing_needs_no_prefill_and_trims_what_is_repeated(second):
    """The fallback of a broken stream is not sent a trailing assistant message, which many models refuse."""
    async with Upstream(sse(delta("One and two")), sse(*map(delta, second), STOP)) as up:
        stream = segue.Client(up.config(routes=FALLBACK)).astream("Hi", model="r", on_break="continue")
        assert "".join([text async for text in stream.text_stream]) == stream.reply.text == "One and two three four."
    assert [message["role"] for message in up.seen[1].body["messages"]] == ["user", "assistant", "user"]


@on_injected_time
async def test_a_failed_continuation_keeps_the_text_and_every_error():
    async with Upstream(sse(delta("One ")), sse(delta("two ")), fail(400, "No")) as up:
        with pytest.raises(segue.StreamError) as caught:
            [_ async for _ in segue.Client(up.config()).astream("Hi", model="chat/m", on_break="continue").text_stream]
    assert (caught.value.partial, outcomes(caught.value)) == ("One two ", ["stream", "stream", "bad_request"])


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("script", "seconds", "expected"),
    [
        ([says("1st", delay=1)], 1, ["ok"]),
        ([says("1st", delay=20), says("2nd", delay=1)], 3, ["hedged", "ok"]),
        ([says("1st", delay=3), says("2nd", delay=9)], 3, ["ok", "hedged"]),
        ([says("1st", delay=5), fail(500)], 5, ["ok", "server"]),
        ([fail(500), says("2nd")], 0, ["server", "ok"]),
        (
            [Response([], 500, delay=3), Response([], 500, delay=2), says("3rd", delay=1)],
            None,
            ["server", "server", "ok"],
        ),
    ],
)
@on_injected_time
async def test_hedging_races_a_second_target_and_books_the_loser(stream, script, seconds, expected):
    async with Upstream(*script) as up:
        client, began = segue.Client(up.config(routes={"r": FALLBACK["r"] | {"hedge": 2}})), now()
        if stream:
            events = client.astream("Hi", model="r")
            assert [text async for text in events.text_stream] == [events.reply.text]
        reply = events.reply if stream else await client.achat("Hi", model="r")
        assert (outcomes(reply), reply.text[0]) == (expected, str(expected.index("ok") + 1))
        assert seconds in (None, now() - began)
        assert all(attempt.cost > 0 for attempt in reply.attempts if attempt.outcome == "hedged")
        await asyncio.sleep(0.1)
        assert (up.busy, [status.in_flight for status in await client.ahealth()]) == (0, [0, 0])
