"""The parsers' short paths, and their steps through a large body, give what the plain way would."""

import json
import random

import msgspec
import pytest

from segue.gateway.formats import large_json
from segue.gateway.formats.body import MAX_DEPTH
from segue.gateway.formats.inbound import CHAT, GEMINI, MESSAGES, RESPONSES

ROLES = ("user", "assistant")
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}}


def parse(inbound, **body):
    return inbound.parse_request(json.dumps({"model": "m", **body}).encode())


def test_the_usual_message_and_tool_have_no_original():
    call = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
    thinking = {"type": "thinking", "thinking": "t", "signature": "s"}
    requests = [
        parse(
            CHAT,
            messages=[{"role": "user", "content": "a"}, {"role": "tool", "tool_call_id": "a", "content": "r"}],
            tools=[{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}],
        ),
        parse(
            MESSAGES,
            messages=[{"role": role, "content": [{"type": "text", "text": "a"}]} for role in ROLES]
            + [{"role": "assistant", "content": [thinking, call]}],
            tools=[{"name": "f", "description": "d", "input_schema": SCHEMA}],
        ),
        parse(RESPONSES, input=[{"role": "user", "content": "a"}]),
        parse(
            GEMINI, contents=[{"role": "model", "parts": [{"text": "a"}, {"functionCall": {"name": "f", "args": {}}}]}]
        ),
    ]
    assert [request.passthrough.originals for request in requests] == [()] * 4


@pytest.mark.parametrize("format", ["chat", "messages", "gemini"])
def test_think_tags_that_a_caller_wrote_reach_a_model_of_its_format(format, gateway, upstream):
    text = "<think>Hm.</think>Yes."
    turns = {"messages": [{"role": role, "content": text} for role in (*ROLES, "user")]}
    if format == "gemini":
        turns = {"contents": [{"role": role, "parts": [{"text": text}]} for role in ("user", "model", "user")]}
    gateway.ask(format, {"messages": "claude/m"}.get(format, f"{format}/m"), **turns)
    assert upstream.seen[0].raw.count(text.encode()) == 3


def test_a_passthrough_cannot_be_changed():
    with pytest.raises(AttributeError):
        parse(CHAT, messages=[]).passthrough.model = "other"


def test_nesting_is_counted_from_each_message():
    def message(levels):
        return {"role": "user", "content": "a", "x": json.loads("[" * (levels - 1) + "1" + "]" * (levels - 1))}

    assert parse(CHAT, messages=[message(MAX_DEPTH)]).messages
    with pytest.raises(RecursionError):
        parse(CHAT, messages=[message(MAX_DEPTH + 1)])


@pytest.mark.parametrize("ascii_only", [False, True])
def test_no_cut_through_a_large_body_changes_it(ascii_only, monkeypatch):
    monkeypatch.setattr(large_json, "STEP_SIZE", 16)
    rng = random.Random(1)
    texts = ["".join(rng.choices('au\\"\n\0é你🙂', k=rng.randrange(60))) for _ in range(300)]
    body = {"a": [{"b": texts, "c": None}, 10**18, []], "d": texts[0]}
    data = json.dumps(body, ensure_ascii=ascii_only, indent=1).encode()
    assert large_json.decode_object(data) == body
    with pytest.raises((msgspec.DecodeError, UnicodeError)):
        large_json.decode_object(b'{"a": "%b\xff%b"}' % (b"x" * 40, b"x" * 40))
