"""Real providers' responses, through a client and a socket, however the bytes are split."""

import base64
import hashlib
import random
import re

import msgspec
import pytest

import segue
from tests.conftest import recordings
from tests.upstream import Response

ERROR_KINDS = {"overloaded": "server"}


def split_randomly(data, rng):
    cuts = sorted(rng.sample(range(len(data)), min(len(data), rng.choice([1, 7, 60]))))
    return [data[start:end] for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def find_strings(value):
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from find_strings(inner)
    elif isinstance(value, str):
        yield value


def find_signatures(message, wanted):
    digests = [hashlib.sha256(s.encode()).hexdigest()[:16] for s in find_strings(msgspec.to_builtins(message.parts))]
    return list(dict.fromkeys(digest for digest in digests if digest in wanted))


def replay(client, record):
    if not record["stream"]:
        return client.chat("Hello", model="recorded/m")
    with client.stream("Hello", model="recorded/m", on_break="fail") as stream:
        events = list(stream)
    reply = stream.reply
    assert "".join(e.text for e in events if isinstance(e, segue.TextDelta)) == reply.text
    assert "".join(e.text for e in events if isinstance(e, segue.ReasoningDelta)) == reply.reasoning
    assert [e for e in events if isinstance(e, segue.ToolCall)] == reply.tool_calls
    return reply


def check_record(client, record):
    expect = record["expect"]
    if "error" in expect:
        with pytest.raises(segue.ProviderError) as caught:
            replay(client, record)
        assert caught.value.attempts[-1].outcome == ERROR_KINDS.get(expect["error"]["kind"], expect["error"]["kind"])
        assert expect["error"]["message"] in caught.value.message
        return
    reply = replay(client, record)
    text = expect["text"]
    reasoning = expect["reasoning"]
    if "think_tags" in expect["tags"]:
        reasoning, text = re.fullmatch(r"\s*<think\w*>(.*?)(?:</think\w*>|\Z)\s*(.*)", text, re.S).groups()
        if "</think" not in expect["text"] and expect["stop"] == "stop":
            text = reasoning.strip()
    assert (reply.text, reply.reasoning) == (text, reasoning)
    assert (reply.stop, reply.raw_stop) == (expect["stop"], expect["raw_stop"] or None)
    assert [(c.name, c.arguments) for c in reply.tool_calls] == [
        (c["name"], c["arguments"]) for c in expect["tool_calls"]
    ]
    for got, wanted in zip(reply.tool_calls, expect["tool_calls"], strict=True):
        assert got.id == wanted["id"] if wanted["id"] else got.id
    if expect["usage"]:
        assert msgspec.structs.asdict(reply.usage) == expect["usage"] | {"estimated": False}
    else:
        assert reply.usage.estimated
    blobs = expect.get("opaque_alt", expect["opaque"])
    assert find_signatures(reply.message, blobs) == blobs


@pytest.mark.parametrize("api", ["openai-chat", "openai-responses", "anthropic-messages", "gemini", "bedrock-converse"])
def test_every_recorded_exchange_gives_what_is_expected(api, upstream):
    rng = random.Random(api)
    records = recordings(api)
    wrong = {}
    vertex = {"like": "vertex", "cloud": {"project": "p"}, "any_model": True}
    for record in records:
        provider = vertex if record["provider"] == "vertex" else {"api": api}
        config = upstream.config(providers={"recorded": provider}, retry={"attempts": 1})
        body = base64.b64decode(record["body"]) if record["body_encoding"] == "base64" else record["body"].encode()
        upstream.will(Response(split_randomly(body, rng), record["status"], record["headers"]))
        with segue.Client(config) as client:
            try:
                check_record(client, record)
            except (AssertionError, segue.Error, pytest.fail.Exception) as problem:
                wrong[record["id"]] = str(problem)[:300]
    assert len(records) > 100
    assert wrong == {}


def test_every_recorded_embedding_gives_what_is_expected(upstream, client):
    records = recordings("embeddings")
    for record in records:
        expect = record["expect"]
        model = "gemini/m" if record["provider"] == "google" else "chat/m"
        upstream.will(Response([record["body"].encode()], record["status"], record["headers"]))
        embeddings = client.embed(["text"] * expect["count"], model=model)
        assert [vector[:4] for vector in embeddings.vectors] == expect["head"]
        assert set(map(len, embeddings.vectors)) == {expect["dimensions"]}
        assert (
            embeddings.usage == segue.Usage(expect["usage"]["input"]) if expect["usage"] else embeddings.usage.estimated
        )
    assert len(records) == 9
