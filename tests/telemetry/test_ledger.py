"""The ledger, its reports, and the other readers of the record."""

import asyncio
import datetime
import json
import logging
import threading
import time
import traceback

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client.parser import text_string_to_metric_families

import segue
from benchmarks import conversations
from segue import Attempt, Usage
from segue.storage import Query
from segue.storage.ledger.memory import MemoryLedger
from segue.telemetry import record_queue
from tests.memory.test_memories import EMBED
from tests.upstream import KEY, call, fail, says, whole

DAY = 86400
PROMPT = "CANARY-7f3a my secret plan"


def report(client, attempt):
    client.runtime.recorder.report(attempt)


def record(time=DAY * 20_000, model="p/a", **fields):
    return Attempt(time=time, model=model, **{"outcome": "ok"} | fields)


def test_every_store_gives_the_same_exact_report(connect, store_url):
    client = connect(store=store_url)
    for n in range(1, 101):
        report(client, record(latency=n / 10, cost=0.1, user="ada", usage=Usage(10, 2, 5, 1, 1), tags=("a", "b")))
    for odd in ({"outcome": "server"}, {"cost": None}, {"outcome": "cancelled", "usage": Usage(7, estimated=True)}):
        report(client, record(time=DAY * 20_001, model="p/b", user="b\0b\ud800", **odd))
    a, b = client.usage(by="model")
    assert (a.group, a.attempts, a.cost, a.usage, a.cache_hit_rate) == (
        {"model": "p/a"},
        100,
        10,
        Usage(1000, 200, 500, 100, 100),
        0.5,
    )
    assert [a.p50, a.p95, a.p99] == pytest.approx([5, 9.5, 9.9], rel=0.02)
    assert (b.errors, b.unpriced, b.estimated, b.cost) == (1, 1, 1, 0)
    assert [total.group for total in client.usage("day,tags")] == [
        {"day": "2024-10-04", "tags": "a,b"},
        {"day": "2024-10-05", "tags": None},
    ]
    for chosen, count in [
        ({"since": "2024-10-05"}, 3),
        ({"until": datetime.date(2024, 10, 5)}, 100),
        ({"user": "ada"}, 100),
        ({}, 103),
    ]:
        assert [total.attempts for total in client.usage(**chosen)] == [count]
    assert (client.usage(since="7d"), client.usage(user="' OR 1=1 --")) == ([], [])
    assert [found.outcome for found in client.records(5, model="p/b", outcome="server")] == ["server"]
    with pytest.raises(segue.InputError, match="Did you mean model"):
        client.usage(by="modle")


def test_in_memory_the_totals_stay_exact_and_the_size_bounded():
    ledger = MemoryLedger()
    asyncio.run(ledger.write([record(session=str(n), cost=0.001, latency=n) for n in range(30_000)]))
    assert len(ledger.list_entries()) <= ledger.MAX_RECORDS + ledger.MAX_BUCKETS + 1
    assert asyncio.run(ledger.read_totals(Query(0, 1e12, {})))[0].cost == 30


def test_a_slow_or_broken_hook_holds_up_nothing_and_its_queue_is_bounded(client, monkeypatch, caplog):
    monkeypatch.setattr(record_queue, "MAX_QUEUED_RECORDS", 10)
    release, slow, after_broken = threading.Event(), [], []
    client.on_attempt(lambda record: slow.append(record) or release.wait(30))
    client.on_attempt(lambda record: after_broken.append(record) or 1 / 0)
    for _ in range(6):
        assert {client.chat("Hi", model="chat/m").text for _ in range(5)} == {"ok"}
        time.sleep(0.3)
    assert (client.usage()[0].attempts, len(slow)) == (30, 1)
    release.set()
    client.close()
    assert (len(slow) <= 20, len(after_broken)) == (True, 30)
    assert (caplog.text.count("are dropped"), caplog.text.count("ZeroDivisionError")) == (1, 1)


def test_records_wait_for_a_store_that_is_away(connect, upstream, private_redis):
    client = connect(upstream.config(store=private_redis.url))
    private_redis.kill()
    client.chat("Hi", model="chat/m")
    with pytest.raises(segue.StoreError):
        client.usage()
    private_redis.start()
    assert client.usage()[0].attempts == 1


def busy_day(client, upstream):
    """A turn with a tool, a summary, memory and a failover."""

    def answer(seen):
        if seen.body["model"] == "down":
            return fail(500, f"Cannot process '{PROMPT}' with {KEY}")
        if b"long-term notes" in seen.raw:
            return says('{"facts": []}', usage=(333, 7))
        wants = "tools" in seen.body and seen.body["messages"][-1]["role"] == "user"
        return says("", call("note", {"text": PROMPT})) if wants else says(PROMPT, usage=(1234, 56))

    upstream.will(answer)
    session = client.session(
        "s", model="r", user="ada", memory=True, fit_tokens=2000, tools=[segue.tool(name="note")(lambda text: text)]
    )
    session.add(
        [*conversations.chat(1, 60)[0], segue.Message("assistant", "Hi", segue.core.messages.Origin("other", "m"))]
    )
    reply = session.send(PROMPT)
    client.close()
    return reply


@pytest.fixture
def busy(connect, upstream, sqlite_url):
    purposes = EMBED | {"summary": "chat/cheap", "memory": "chat/cheap"}
    return connect(
        upstream.config(
            store=sqlite_url, purposes=purposes, routes={"r": {"model": "chat/down", "fallbacks": ["chat/m"]}}
        )
    )


def test_the_ledgers_total_is_the_sum_of_the_attempts(busy, upstream):
    seen = []
    busy.on_attempt(seen.append)
    reply = busy_day(busy, upstream)
    shares = {total.group["purpose"]: total for total in busy.usage("purpose", user="ada")}
    assert shares.keys() == {"main", "summary", "memory", "embed"}
    assert (shares["main"].cost, shares["main"].errors, shares["memory"].cost) == (reply.cost, 1, 0.000347)
    assert busy.usage()[0].cost == round(sum(attempt.cost for attempt in seen), 12)
    assert sum(attempt.purpose != "embed" for attempt in seen) == len(upstream.seen)


def test_the_metrics_parse_and_count_what_happened(busy, upstream):
    metrics = busy.metrics
    reply = busy_day(busy, upstream)
    samples = [
        sample for family in text_string_to_metric_families(metrics.render().decode()) for sample in family.samples
    ]

    def total(name, **labels):
        return sum(s.value for s in samples if s.name == f"segue_{name}" and labels.items() <= s.labels.items())

    counted = (
        "requests_total",
        "errors_total",
        "retries_total",
        "failovers_total",
        "handoffs_total",
        "latency_seconds_count",
    )
    assert [total(name, purpose="main") for name in counted] == [3, 1, 1, 1, 2, 2]
    assert total("compactions_total") >= 2
    assert total("cost_dollars_total", purpose="main") == pytest.approx(reply.cost)
    assert total("tokens_total", purpose="main", type="output") == 61
    assert {"segue_breaker_state", "segue_queue_depth", "segue_first_output_seconds_bucket"} <= {
        s.name for s in samples
    }
    for n in range(1000):
        report(busy, record(model=f"p/{n}"))
    assert metrics.render().count(b"segue_requests_total{") < 310


@pytest.fixture
def spans(monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", provider.get_tracer)
    return exporter.get_finished_spans


@pytest.mark.parametrize("way", ["send", "stream", "asend"])
def test_spans_nest_under_the_callers(connect, upstream, spans, way):
    client = connect(upstream.config(routes={"r": {"model": "chat/m", "fallbacks": ["chat/n"]}}))
    upstream.will(fail(500), says("", call("ask", {})), says())
    ask = segue.tool(name="ask")(lambda: client.chat("Inner", model="chat/inner").text)
    session = client.agent(name="helper", model="r", tools=[ask], temperature=0).session("s")
    with trace.get_tracer("app").start_as_current_span("request"):
        {
            "send": session.send,
            "stream": lambda text: session.stream(text).reply,
            "asend": lambda text: asyncio.run(session.asend(text)),
        }[way]("Hi")
    names = {span.context.span_id: span.name for span in spans()}
    assert [(span.name, span.parent and names[span.parent.span_id]) for span in spans()] == [
        ("attempt chat/m", "chat r"),
        ("attempt chat/n", "chat r"),
        ("chat r", "invoke_agent helper"),
        ("attempt chat/inner", "chat chat/inner"),
        ("chat chat/inner", "execute_tool ask"),
        ("execute_tool ask", "invoke_agent helper"),
        ("attempt chat/n", "chat r"),
        ("chat r", "invoke_agent helper"),
        ("invoke_agent helper", "request"),
        ("request", None),
    ]
    assert (spans()[0].attributes["error.type"], spans()[0].attributes["server.port"]) == ("server", upstream.port)
    expected = {
        "operation.name": "chat",
        "response.model": "n",
        "usage.input_tokens": 10,
        "conversation.id": "s",
        "request.temperature": 0,
    }
    assert {name: spans()[2].attributes[f"gen_ai.{name}"] for name in expected} == expected
    assert {span.attributes["segue.call_id"] for span in spans()[:3]} == {client.records()[0].call_id}


def test_content_is_traced_only_when_asked_for(client, spans, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    client.chat("Hi", model="chat/m")
    assert json.loads(spans()[-1].attributes["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "Hi"}]}
    ]


def test_a_canary_key_and_prompt_appear_in_no_log_metric_span_record_or_error(busy, upstream, spans, caplog):
    metrics = busy.metrics
    with caplog.at_level(logging.DEBUG, "segue"):
        busy_day(busy, upstream)
        long = f"Please be so kind as to look into {PROMPT} and whatever else may come to light in its course"
        quotes = [
            fail(400, f"Bad: {long[10:80]}..."),
            fail(400, "No user CANARY-7f3a."),
            whole({"detail": [{"input": long}]}, 422),
        ]
        errors = []
        for response in quotes:
            upstream.will(response)
            with pytest.raises(segue.BadRequestError) as caught:
                busy.chat(long, model="chat/m")
            errors += traceback.format_exception(caught.value.with_traceback(None))
        busy.close()
    lines = [json.loads(segue.JsonFormatter().format(entry)) for entry in caplog.records]
    shown = repr([lines, metrics.render(), [span.to_json() for span in spans()], busy.records(), errors])
    assert ("CANARY" in shown, "secret plan" in shown, KEY in shown) == (False, False, False)
    assert "Cannot process '[prompt]' with ***" in shown
    compaction = next(line for line in lines if line.get("event") == "compaction")
    assert compaction["tokens_before"] > 2000 >= compaction["tokens_after"]
    assert {"model", "cost", "usage", "outcome", "user"} <= next(
        line for line in lines if line.get("event") == "attempt"
    ).keys()
    assert logging.getLogger("segue").handlers == []


@pytest.mark.parametrize("where", ["memory", "redis"])
def test_the_response_cache_serves_identical_requests_of_one_user_and_key(connect, upstream, request, where):
    redis = {"redis": request.getfixturevalue("redis_url")} if where == "redis" else {}
    client = connect(
        upstream.config(
            response_cache={"where": where, "ttl": 2},
            routes={"r": {"instances": [{"model": "chat/m", "api_key": "other"}]}},
            **redis,
        )
    )
    asked = {"model": "chat/m", "user": "ada"}
    first, hit = client.chat("Hi", **asked), client.stream("Hi", **asked)
    assert (list(hit.text_stream), hit.reply.cached, hit.reply.cost, first.cached) == (["ok"], True, 0, False)
    others = [
        {"user": "bob"},
        {"key": "k"},
        {"model": "r"},
        {"temperature": 1},
        {"system": "S"},
        {"cache": False},
        {"tools": [segue.Tool("f")]},
    ]
    assert not any(client.chat("Hi", **asked | other).cached for other in others)
    assert [total.attempts for total in client.usage(outcome="cached")] == [1]
    time.sleep(2)
    assert not client.chat("Hi", **asked).cached


def test_a_closed_client_stops_retrying_its_store_and_keeps_the_records(upstream, connect, private_redis, monkeypatch):
    monkeypatch.setattr("segue.telemetry.record_queue._BATCH_SECONDS", 0.005)
    client, before = connect(upstream.config(store=private_redis.url)), set(threading.enumerate())
    private_redis.kill()
    client.chat("Hi", model="chat/m")
    writers = [thread for thread in set(threading.enumerate()) - before if thread.name == "segue-records"]
    client.close()
    for thread in writers:
        thread.join(5)
    assert [thread.is_alive() for thread in writers] == [False]
    private_redis.start()
    assert len(client.records()) == 1
