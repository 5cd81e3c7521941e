"""Streams that fail, stall, are left or are read slowly."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from tests.gateway.conftest import FORMATS, asking, until
from tests.upstream import HANG, STOP, Response, call, delta, says, sse

ENDS = {"chat": "[DONE]", "responses": "response.completed", "messages": "message_stop", "gemini": "finishReason"}


def events(response):
    return [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: {")]


def opened(gateway, path, body):
    """A bare connection on which a request has been sent."""
    connection, data = socket.create_connection(("127.0.0.1", urlsplit(gateway.url).port)), json.dumps(body).encode()
    connection.sendall(
        f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {len(data)}\r\n\r\n".encode() + data
    )
    return connection


@pytest.mark.parametrize("format", FORMATS)
def test_the_status_waits_for_real_output_on_every_attempt(format, serve, upstream):
    """The gateway does not commit to a 200 while an attempt can still fail before its first output."""
    gateway = serve(
        upstream.config(routes={"r": {"model": "chat/a", "fallbacks": ["claude/b"]}}, retry={"attempts": 2})
    )
    begun = {"type": "message_start", "message": {"content": [], "usage": {"input_tokens": 5}}}
    upstream.will(
        sse(delta(tool_calls=[call("f", '{"a')])), sse(begun, {"type": "error", "error": {"message": "Down"}})
    )
    response = gateway.ask(format, "r", stream=True)
    assert (response.status_code, response.headers["x-segue-attempts"]) == (502, "2")
    assert "Down" in response.json()["error"]["message"]


@pytest.mark.parametrize("said", [{"content": "The total is"}, {"reasoning": "The total is"}])
@pytest.mark.parametrize("format", FORMATS)
def test_a_cut_stream_ends_in_the_formats_error_and_is_not_spliced(format, said, serve, upstream):
    upstream.will(sse(delta(**said)), says("Another answer"))
    response = serve(upstream.config()).ask(format, stream=True)
    last = events(response)[-1]
    assert "ended before" in last.get("response", last)["error"]["message"]
    assert ("The total is" in response.text, ENDS[format] in response.text, len(upstream.seen)) == (True, False, 1)


def test_a_route_may_have_a_broken_stream_continued(serve, upstream):
    gateway = serve(upstream.config(routes={"r": {"model": "chat/m", "params": {"on_break": "continue"}}}))
    upstream.will(sse(delta("The total is")), says("total is 12."))
    assert (
        events(gateway.ask("responses", "r", stream=True))[-1]["response"]["output"][0]["content"][0]["text"]
        == "The total is 12."
    )


@pytest.mark.parametrize("moment", ["before the first byte", "in the stream", "whole"])
@pytest.mark.parametrize("format", FORMATS)
def test_a_caller_that_leaves_cancels_its_call(format, moment, serve, upstream):
    gateway = serve(upstream.config(routes={"r": {"instances": [{"model": "chat/m", "concurrency": 1}]}}))
    upstream.will(
        sse(delta("Once upon a time"), HANG) if moment == "in the stream" else Response([], delay=HANG), says()
    )
    with opened(gateway, *asking(format, "r", moment != "whole")) as connection:
        until(lambda: upstream.seen)
        assert moment != "in the stream" or connection.recv(100)
    assert upstream.left.wait(5)
    assert gateway.ask(model="r").status_code == 200
    first = gateway.segue.records()[0]
    assert (first.outcome, first.cost > 0) == ("cancelled", True)


@pytest.mark.parametrize(("path", "field"), [("/v1/embeddings", "input"), ("/v1/images/generations", "prompt")])
def test_so_does_a_caller_of_embeddings_or_pictures(path, field, gateway, upstream):
    """When the caller disconnects, the gateway closes the upstream request on these routes too."""
    upstream.will(Response([], delay=HANG))
    with opened(gateway, path, {"model": "chat/m", field: "A cat"}):
        until(lambda: upstream.seen)
    assert upstream.left.wait(5)


@pytest.mark.parametrize("format", FORMATS)
def test_a_quiet_stream_gets_heartbeats_and_each_event_at_once(format, serve, upstream):
    """A proxy gets no reason to cut or buffer the stream, and the provider's comments are not relayed as data."""
    gateway = serve(upstream.config(gateway={"heartbeat": 0.02}))
    upstream.will(sse(0.2, b": working\n\n", delta("first"), HANG))
    path, body = asking(format, "chat/m", True)
    with gateway.stream("POST", path, json=body, headers={"accept-encoding": "gzip"}) as response:
        assert (response.headers["x-accel-buffering"], response.headers.get("content-encoding")) == ("no", None)
        pieces, before = response.iter_text(), []
        while "first" not in (piece := next(pieces)):
            before.append(piece)
        assert before and "working" not in "".join([*before, piece])
        assert next(pieces) and next(pieces)


@pytest.mark.parametrize("format", FORMATS)
def test_a_huge_delta_is_sent_in_pieces(format, gateway, upstream):
    upstream.will(sse(delta("海" * 300_000), HANG))
    path, body = asking(format, "chat/m", True)
    with gateway.stream("POST", path, json=body) as response:
        count = 0
        for line in response.iter_lines():
            assert len(line.encode()) < 65_536
            if (count := count + line.count("海")) == 300_000:
                break


def test_a_slow_reader_holds_the_provider_back_and_one_that_never_reads_is_dropped(serve, upstream, monkeypatch):
    monkeypatch.setattr("segue.gateway.inference.stream._UNREAD_TIMEOUT", 0.5)
    gateway, sent = serve(upstream.config(gateway={"heartbeat": 0.1})), []
    chunk = sse(delta("x" * 100_000)).steps[0]
    upstream.will(Response((sent.append(n) or chunk for n in range(2000)), headers=sse().headers))
    with opened(gateway, *asking("chat", "chat/m", True)):
        assert upstream.left.wait(20)
    assert 0 < len(sent) < 500


def test_the_response_cache_and_a_hedge_stream_like_any_reply(serve, upstream):
    gateway = serve(
        upstream.config(response_cache={}, routes={"r": {"instances": ["chat/a", "chat/b"], "hedge": 0.05}})
    )
    upstream.will(Response([], delay=HANG), sse(delta("quick"), STOP))
    for _ in range(2):
        response = gateway.ask("messages", "r", stream=True)
        assert [event["delta"]["text"] for event in events(response) if "text" in event.get("delta", ())] == ["quick"]
        assert response.headers["x-segue-model"] == "chat/b"
    assert len(upstream.seen) == 2


def test_geminis_stream_without_events_is_an_array(gateway):
    body = asking("gemini", "chat/m")[1]
    answer = gateway.post("/v1beta/models/chat/m:streamGenerateContent", json=body).json()
    assert answer[0]["candidates"][0]["content"]["parts"] == [{"text": "ok"}]
